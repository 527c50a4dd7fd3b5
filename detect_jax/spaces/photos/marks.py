"""Marks that recur in many photos, such as a watermark, a ruler or a date stamp."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.spaces.photos.family import Place, Scale, Wording
from detect_jax.spaces.photos.filters import Image, inpainted, smoothed, to_ycc

_CHROMA = np.array([1.0, 2.0, 2.0], np.float32)  # fine detail in colour is rare, and so telling
_FAINTEST = 0.012  # detail below this is not raised to full strength
_OPAQUE = (0.45, 0.75)  # between these opacities, what lies beneath goes from unmixed to guessed


def detail_of(photo: Image) -> Image:
    """Fine detail at an even strength, so that a mark looks alike on every backdrop."""
    planes = to_ycc(photo) * _CHROMA[: photo.shape[2]]
    for octave in range(max(min(photo.shape[:2]) // 128, 1).bit_length() - 1):
        planes = smoothed(planes, 2**octave)
    step = max(min(photo.shape[:2]) // 128, 1)
    soft = smoothed(planes, step)
    detail = (planes + soft) / 2 - smoothed(soft, 2 * step)
    energy = smoothed(smoothed((detail**2).sum(axis=2, keepdims=True), step), 2 * step)
    return detail / (energy + _FAINTEST**2) ** 0.5


def matches(detail: Image, template: Image) -> Any:
    """[h, w]: how well the template fits with its corner at each pixel. The edges wrap around."""
    fft = detail.__array_namespace__().fft
    spectra = [fft.rfft2(each, axes=(0, 1)) for each in (detail, template)]
    return fft.irfft2((spectra[0] * spectra[1].conj()).sum(axis=2), detail.shape[:2])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Marks:
    """Each is kept at the top left of a canvas as large as a photo, so all have one shape."""

    templates: np.ndarray  # [marks, h, w, c]: its detail, scaled so that a half divides
    opacity: np.ndarray  # [marks, h, w, 1]
    ink: np.ndarray  # [marks, h, w, c]: its colour, times its opacity
    allowed: np.ndarray  # bool [marks, h, w]: where its corner is looked for
    places: np.ndarray  # [marks, places, 2]: where real photos have it

    scale = Scale.PRESENCE

    @property
    def wordings(self) -> tuple[Wording, ...]:
        titles = (f"a recurring mark {self._whereabouts(n)}" for n in range(len(self.ink)))
        return tuple(Wording(title, "no mark", "mark", Place.SUBJECT) for title in titles)

    def measure(self, photo: Image, region: Image) -> jax.Array:
        scores = jax.vmap(matches, (None, 0))(detail_of(photo), self.templates)
        return jnp.where(self.allowed, scores, -1).max(axis=(1, 2))

    def move(self, photo: Image, region: Image, index: jax.Array, amount: jax.Array) -> Image:
        mark = jax.tree.map(lambda each: jnp.asarray(each)[index], self)
        scores = jnp.where(mark.allowed, matches(detail_of(photo), mark.templates), -1)
        found = jnp.stack(jnp.unravel_index(scores.argmax(), scores.shape))
        # The photo's own pixels draw the place, so that it is the same in every batch.
        drawn = mark.places[jnp.round(photo * 255).astype(int).sum() % len(mark.places)]
        corner = jnp.where(amount > 0, drawn, found)
        opacity, ink = (jnp.roll(each, corner, (0, 1)) for each in (mark.opacity, mark.ink))
        unmixed = jnp.clip((photo - ink) / jnp.maximum(1 - opacity, 0.1), 0, 1)
        hole = jnp.interp(opacity, jnp.array(_OPAQUE), jnp.array([0.0, 1.0]))
        # A pixel wider, since resizing leaves each photo's mark a little different.
        bare = inpainted(unmixed, jnp.minimum(hole + 4 * smoothed(hole**2), 1))
        edited = jnp.where(amount > 0, photo * (1 - opacity) + ink, bare)
        return photo + jnp.abs(amount) * (edited - photo)

    def _whereabouts(self, index: int) -> str:
        shape, places = np.array(self.allowed.shape[1:]), self.places[index]
        if (places.std(axis=0) > 0.1 * shape).any():
            return "that moves about"
        centre = np.argwhere(self.opacity[index, ..., 0] > 0).mean(axis=0) + places.mean(axis=0)
        row, column = np.clip(3 * centre // shape, 0, 2).astype(int)
        upright, across = ("upper ", "", "lower ")[row], ("left", "middle", "right")[column]
        return f"in the {upright}{across}"
