"""What cameras, lights and file formats do to a photo."""

import dataclasses
import io
from collections.abc import Callable
from typing import Any

import einops
import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image as pillow
from PIL.JpegImagePlugin import JpegImageFile
from scipy import fft

from detect_jax.spaces.photos.family import Scale, Wording
from detect_jax.spaces.photos.filters import (
    Image,
    blurred,
    coordinates,
    from_ycc,
    luma,
    mean_over,
    smoothed,
    to_ycc,
)

_BLOCK = 8  # JPEG's
_QUANTUM = 1 / 255


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Operator:
    """A family of one channel, which learns nothing."""

    wording: Wording
    measured: Callable[[Image, Image], Any]  # a photo and a region
    moved: Callable[[Image, Image, jax.Array], Image]  # and an amount from -1 to 1

    scale = Scale.CURVED

    @property
    def wordings(self) -> tuple[Wording, ...]:
        return (self.wording,)

    def measure(self, photo: Image, region: Image) -> jax.Array:
        return jnp.reshape(self.measured(photo, region), 1)

    def move(self, photo: Image, region: Image, index: jax.Array, amount: jax.Array) -> Image:
        return self.moved(photo, region, amount)


@jax.tree_util.register_static
class Casts:
    """The colour of the light, along four axes of log gains."""

    scale = Scale.CURVED
    wordings = tuple(
        Wording(f"the colour cast ({low} or {high})", low, high)
        for low, high in (
            ("cool", "warm"),
            ("magenta", "green"),
            ("cyan", "red"),
            ("blue", "yellow"),
        )
    )
    _AXES = np.array([(1, 0, -1), (-0.6, 1.2, -0.6), (1.2, -0.6, -0.6), (0.6, 0.6, -1.2)], "f")

    def measure(self, photo: Image, region: Image) -> jax.Array:
        # Bright, dull surfaces show the light's colour best.
        brightness = photo.min(axis=2, keepdims=True) + 0.05
        light = mean_over(photo, region * (brightness / brightness.max()) ** 6 * 1e3)
        return self._AXES @ jnp.log(light + _QUANTUM)

    def move(self, photo: Image, region: Image, index: jax.Array, amount: jax.Array) -> Image:
        return photo * jnp.exp(0.5 * amount * jnp.asarray(self._AXES)[index])


def _saturation(photo: Image, region: Image) -> Any:
    return mean_over(jnp.ptp(photo, axis=2, keepdims=True) / (luma(photo) + 0.1), region) ** 0.5


def _saturated(photo: Image, region: Image, amount: jax.Array) -> Image:
    return photo + amount * (photo - luma(photo))


def _brightness(photo: Image, region: Image) -> Any:
    return mean_over(luma(photo), region)


def _brightened(photo: Image, region: Image, amount: jax.Array) -> Image:
    return photo * 3**amount


def _contrast(photo: Image, region: Image) -> Any:
    return _log_energy(luma(photo) - _brightness(photo, region), region)


def _contrasted(photo: Image, region: Image, amount: jax.Array) -> Image:
    return photo + (3**amount - 1) * (photo - mean_over(photo, region))


def _blur(photo: Image, region: Image) -> Any:
    """Coarse detail against fine, which says little of how much the photo has of either."""
    soft = smoothed(grey := luma(photo))
    return _log_energy(soft - smoothed(soft, 2), region) - _log_energy(grey - soft, region)


def _softened(photo: Image, region: Image, amount: jax.Array) -> Image:
    widest = max(min(photo.shape[:2]) / 50, 1.5)
    # Below half a pixel a Gaussian does next to nothing, so the blur is faded in instead.
    soft = blurred(photo, jnp.where(amount > 0, 0.5 + amount * (widest - 0.5), widest / 2.5))
    return photo + jnp.where(amount > 0, jnp.minimum(8 * amount, 1), 6 * amount) * (soft - photo)


def _noise(photo: Image, region: Image) -> Any:
    """The fine detail of the flattest places, which a harmonic mean picks out."""
    return -jnp.log(mean_over(1 / (_fine_energy(photo) + _QUANTUM**2), region))


def _noised(photo: Image, region: Image, amount: jax.Array) -> Image:
    grain = np.random.default_rng(0).standard_normal(photo.shape, np.float32)
    # Lee's filter (1980) smooths where the detail is weak enough to be noise.
    weak = 1 / (1 + _fine_energy(photo) / (4 * jnp.exp(_noise(photo, region))))
    return photo + amount * jnp.where(amount > 0, 0.15 * grain, weak * (photo - smoothed(photo)))


def _fine_energy(photo: Image) -> Image:
    return smoothed(jnp.square(photo - smoothed(photo)).mean(axis=2, keepdims=True))


def _blockiness(photo: Image, region: Image) -> Any:
    """The steps between pixels on JPEG's grid, wherever a crop left it, against all steps."""

    def along(axis: int) -> jax.Array:
        steps = jnp.minimum(jnp.abs(jnp.diff(luma(photo), axis=axis)), 0.05)
        lines = (steps * jnp.delete(region, 0, axis)).mean(axis=(1 - axis, 2)) + 1e-4
        phases = jnp.stack([lines[phase::_BLOCK].mean() for phase in range(_BLOCK)])
        return jnp.log(phases.max() / phases.mean())

    return along(0) + along(1)


def _compressed(photo: Image, region: Image, amount: jax.Array) -> Image:
    height, width, planes = photo.shape
    padded = jnp.pad(photo, ((0, -height % _BLOCK), (0, -width % _BLOCK), (0, 0)), mode="edge")
    blocks = einops.rearrange(to_ycc(padded), "(h y) (w x) c -> h w c (y x)", y=_BLOCK, x=_BLOCK)
    cosines = fft.dct(np.eye(_BLOCK, dtype=np.float32), axis=0, norm="ortho")
    basis, grey = np.kron(cosines, cosines), np.array([[128 * _QUANTUM], [0], [0]])[:planes]
    # An amount of 1 is JPEG's quality 10.
    quanta = 5 * _jpeg_tables()[:planes] * jnp.maximum(amount, 1e-6)
    coefficients = (blocks - grey) @ basis.T
    lost = (jnp.round(coefficients / quanta) * quanta - coefficients) @ basis
    lost = einops.rearrange(lost, "h w c (y x) -> (h y) (w x) c", y=_BLOCK)[:height, :width]
    on_seam = [(np.arange(side) + 1) % _BLOCK < 2 for side in (height, width)]
    seams = np.logical_or.outer(*on_seam)[..., None]
    return photo + jnp.where(amount > 0, from_ycc(lost), amount * seams * (photo - smoothed(photo)))


def _jpeg_tables() -> np.ndarray:
    """[3, 64]: the standard's steps for each plane, which Pillow writes at quality 50."""
    pillow.new("RGB", (_BLOCK, _BLOCK)).save(file := io.BytesIO(), "JPEG", quality=50)
    tables = JpegImageFile(io.BytesIO(file.getvalue())).quantization
    return np.array([tables[0], tables[1], tables[1]]) * _QUANTUM


def _vignette(photo: Image, region: Image) -> Any:
    """The middles of the sides against the corners, since the object fills the centre."""
    y, x = coordinates(photo)
    rim, corners = np.maximum(np.abs(y), np.abs(x)) > 0.8, np.hypot(y, x) > 1.15
    logarithm = jnp.log(luma(photo) + 0.05)
    return mean_over(logarithm, rim & ~corners) - mean_over(logarithm, corners)


def _vignetted(photo: Image, region: Image, amount: jax.Array) -> Image:
    y, x = coordinates(photo)
    return photo * jnp.exp(-0.9 * amount * (y**2 + x**2) ** 1.5)


def _log_energy(values: Image, region: Image) -> Any:
    return jnp.log(mean_over(jnp.square(values), region) + (_QUANTUM / 8) ** 2)


VIGNETTE = Operator(Wording("vignetting", "bright corners", "dark corners"), _vignette, _vignetted)
_SATURATION = Operator(Wording("saturation", "dull", "vivid"), _saturation, _saturated)
_COLOUR = (Casts(), _SATURATION)
_TONE = (
    Operator(Wording("brightness", "dark", "bright"), _brightness, _brightened),
    Operator(Wording("contrast", "flat", "contrasty"), _contrast, _contrasted),
    Operator(Wording("blur", "sharp", "blurred"), _blur, _softened),
    Operator(Wording("noise", "smooth", "noisy"), _noise, _noised),
    Operator(Wording("JPEG compression", "clean", "blocky"), _blockiness, _compressed),
)


def regional_operators(planes: int) -> tuple[Casts | Operator, ...]:
    """Those that make sense on the whole photo, and on its backdrop alone."""
    return (*_COLOUR, *_TONE) if planes == 3 else _TONE
