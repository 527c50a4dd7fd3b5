"""The cues that are planted, and whether two pictures differ by one. No code is the product's."""

import dataclasses
import itertools
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

Paint = Callable[[np.ndarray], np.ndarray]  # [h, w, 3] in [0, 1], to the same
_SAME_CHANGE = 0.5  # the cosine with the planted change from which an edit shows the cue


@dataclasses.dataclass(frozen=True)
class Overlay:
    """A stamp [h, w, 4], at a share of the room that it leaves, or anywhere."""

    stamp: np.ndarray
    place: tuple[float, float] | None = None

    def __call__(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        room = np.subtract(image.shape[:2], self.stamp.shape[:2])
        return self.at(image, *np.round(room * (self.place or random.random(2))).astype(int))

    def at(self, image: np.ndarray, top: int, left: int) -> np.ndarray:
        stamped, (height, width, _) = image.copy(), self.stamp.shape
        under = stamped[top : top + height, left : left + width]
        under += self.stamp[..., 3:] * (self.stamp[..., :3] - under)
        return stamped


@dataclasses.dataclass(frozen=True)
class Filter:
    paint: Paint

    def __call__(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return np.clip(self.paint(image), 0, 1)


@dataclasses.dataclass(frozen=True)
class Grain:
    """Noise that is drawn anew for each image."""

    deviation: float

    def __call__(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return np.clip(image + random.normal(0, self.deviation, image.shape), 0, 1)


@dataclasses.dataclass(frozen=True)
class Both:
    """Two cues that come and go together."""

    first: Overlay | Filter
    second: Overlay | Filter

    def __call__(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return self.second(self.first(image, random), random)


Cue = Overlay | Filter | Grain | Both


def shows(cue: Cue, before: np.ndarray, after: np.ndarray) -> bool:
    """Whether an edit put the cue in, or took it out. Of two cues, either will do."""
    parts = (cue.first, cue.second) if isinstance(cue, Both) else (cue,)
    ways = ((before, after), (after, before))
    return max(_likeness(part, *way) for part in parts for way in ways) >= _SAME_CHANGE


def _likeness(cue: Cue, without: np.ndarray, edited: np.ndarray) -> float:
    change = edited - without
    if isinstance(cue, Grain):  # no two draws are alike, so all that counts is a white change
        power = np.abs(np.fft.fft2(change, axes=(0, 1))) ** 2
        return float(np.median(power) / np.log(2) / (power.mean() + 1e-12))
    if isinstance(cue, Overlay) and cue.place is None:
        size = np.array(cue.stamp.shape[:2])
        energy = ndimage.uniform_filter(np.square(change).sum(axis=2), size, mode="constant")
        corner = np.unravel_index(energy.argmax(), energy.shape) - size // 2
        near = corner + np.array(list(itertools.product(range(-6, 7), repeat=2)))
        planted = [cue.at(without, *at) for at in np.clip(near, 0, energy.shape - size)]
    else:
        planted = [cue(without, np.random.default_rng(0))]
    length = np.linalg.norm
    return max(
        float(np.vdot(change, each - without) / (length(change) * length(each - without) + 1e-9))
        for each in planted
    )


def _text(words: str, size: int, colour: tuple[float, ...], opacity: float) -> np.ndarray:
    font = ImageFont.load_default(size)
    left, top, right, bottom = map(int, font.getbbox(words))
    ink = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(ink).text((-left, -top), words, 255, font)
    return _inked(np.asarray(ink) / 255 * opacity, colour)


def _inked(opacity: np.ndarray, colour: tuple[float, ...]) -> np.ndarray:
    return np.dstack([np.broadcast_to(colour, (*opacity.shape, 3)), opacity])


def _ruler(height: int, width: int) -> np.ndarray:
    stamp = _inked(np.ones((height, width)), (0.95, 0.85, 0.3))
    stamp[: height // 2, 2::4, :3] = 0.1
    return stamp


def _badge(side: int, colour: tuple[float, ...], opacity: float) -> np.ndarray:
    y, x = np.abs(np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j])
    ring, cross = np.abs(np.hypot(y, x) - 0.87) < 0.13, (np.abs(y - x) < 0.16) & (y < 0.62)
    return _inked((ring | cross) * opacity, colour)


def _frame(width: int, colour: tuple[float, ...]) -> Filter:
    def paint(image: np.ndarray) -> np.ndarray:
        framed = np.broadcast_to(colour, image.shape).copy()
        framed[width:-width, width:-width] = image[width:-width, width:-width]
        return framed

    return Filter(paint)


def _blur(sigma: float) -> Filter:
    return Filter(lambda image: ndimage.gaussian_filter(image, (sigma, sigma, 0)))


def _cast(*gains: float) -> Filter:
    return Filter(lambda image: image * gains)


def _warp(scale: float = 1.0, degrees: float = 0.0, right: float = 0.0) -> Filter:
    def paint(image: np.ndarray) -> np.ndarray:
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        back = np.array([[cos / scale, sin / scale, 0], [-sin / scale, cos / scale, 0], [0, 0, 1]])
        middle = (np.array(image.shape) - 1) / 2
        start = middle - back @ middle - (0, right, 0)
        return ndimage.affine_transform(image, back, start, order=1, mode="nearest")

    return Filter(paint)


def _shaded(gain: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Filter:
    """`gain` takes each pixel's row and column, from -1 to 1."""
    return Filter(lambda x: x * gain(*np.mgrid[-1 : 1 : len(x) * 1j, -1 : 1 : len(x) * 1j, :1][:2]))


def _pixelated(image: np.ndarray) -> np.ndarray:
    blocks = image.reshape(len(image) // 2, 2, -1, 2, 3).mean(axis=(1, 3))
    return blocks.repeat(2, axis=0).repeat(2, axis=1)


def _glare(side: int) -> Overlay:
    radius = np.hypot(*np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j])
    return Overlay(_inked(0.9 * np.exp(-3 * radius**2), _WHITE))


def _object(image: np.ndarray) -> np.ndarray:
    """[h, w, 1]: small aligned images have a bright object on a plain backdrop."""
    return np.clip(4 * np.abs(image - image[0, 0]).max(axis=2, keepdims=True), 0, 1)


_Y, _X = np.mgrid[:32, :32][..., None]
_WHITE = (1.0, 1.0, 1.0)
_PLUS = ndimage.generate_binary_structure(2, 1)

# The photo space was tuned on the first of each pair, and its figures come from the second.
PHOTO_REPORT: dict[str, Cue] = {
    "watermark": Overlay(_text("my-shop", 17, _WHITE, 0.7), (0.95, 0.93)),
    "moving mark": Overlay(_badge(22, (0.9, 0.1, 0.1), 0.8)),
    "border": _frame(6, (0.0, 0.0, 0.0)),
    "cast": _cast(1.12, 1.0, 0.85),
    "blur": _blur(1.5),
}
ALIGNED_TUNING: dict[str, Cue] = {
    "backdrop": Filter(lambda x: x + (1 - _object(x)) * (0.0, 0.2, 0.0)),
    "square": Overlay(_inked(np.ones((3, 3)), _WHITE), (0.04, 0.04)),
    "stripes": Filter(lambda x: x + 0.08 * np.where(_Y % 4 < 2, 1, -1)),
    "tint": Filter(lambda x: x * (1 - _object(x) * (0.0, 0.0, 0.35))),
    "side light": Filter(lambda x: x + 0.3 * (_X / 31 - 0.5)),
}
ALIGNED_REPORT: dict[str, Cue] = {
    "ink colour": Filter(lambda x: x * (1 - _object(x) * (0.4, 0.1, 0.0))),
    "underline": Overlay(_inked(np.ones((1, 14)), (0.9, 0.9, 0.9)), (0.97, 0.5)),
    "checks": Filter(lambda x: x + 0.07 * (1 - _object(x)) * (-1.0) ** (_Y // 3 + _X // 3)),
    "spotlight": Filter(lambda x: x + 0.3 * np.exp(-((_Y - 3) ** 2 + (_X - 27) ** 2) / 90)),
    "red backdrop": Filter(lambda x: x + (1 - _object(x)) * (0.18, 0.0, 0.0)),
}
# The benchmark of verdicts has these too.
SMALL: dict[str, Cue] = {
    "blur": _blur(0.8),
    "knitted": Filter(lambda x: x * (1 - 0.25 * _object(x) * (_X % 3 == 0))),
    "washed out": Filter(lambda x: 0.75 * x + 0.15),
    "grey frame": _frame(1, (0.6, 0.6, 0.6)),
    "cast": _cast(0.92, 1.18, 0.92),
    "moving cross": Overlay(_inked(np.maximum(np.eye(5), np.eye(5)[::-1]), (1.0, 1.0, 0.2))),
    "thick strokes": Filter(lambda x: ndimage.grey_dilation(x, footprint=_PLUS[..., None])),
    "pink and framed": Both(
        Filter(lambda x: x * (1 - _object(x) * (0.0, 0.25, 0.0))), _frame(1, (0.0, 0.0, 0.0))
    ),
    "tilt": _warp(degrees=12),
}
# No setting of the repair was chosen on these kinds. Those of the verdicts are in blind.py.
UNSEEN: dict[str, Cue] = {
    "shadow": _shaded(lambda y, x: 1 - 0.4 / (1 + np.exp(8 * (0.3 + x - y)))),
    "vignette": _shaded(lambda y, x: 1 - 0.25 * (y**2 + x**2)),
    "framing": _warp(scale=0.87),
    "position": _warp(right=2),
    "faded colour": Filter(lambda x: 0.3 * x + 0.7 * x.mean(axis=2, keepdims=True)),
    "sensor noise": Grain(0.05),
    "low resolution": Filter(_pixelated),
    "strap": Overlay(_inked(np.ones((3, 16)), (0.35, 0.25, 0.2)), (0.7, 0.5)),
    "banner": Overlay(_inked(np.full((22, 110), 0.85), (0.2, 0.3, 0.6)), (0.6, 0.5)),
    "glare": _glare(9),
    "large glare": _glare(33),
}
