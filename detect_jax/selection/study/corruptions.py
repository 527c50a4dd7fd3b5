"""Damage of the kinds that sensors, typists and feature extractors do. Labels stay true."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

Random = np.random.Generator
Corruption = Callable[[np.ndarray, Random], np.ndarray]  # of one image [h, w, c] in [0, 1]


def _noise(image: np.ndarray, random: Random) -> np.ndarray:
    return image + random.normal(0, 0.2, image.shape)


def _impulses(image: np.ndarray, random: Random) -> np.ndarray:
    hit, value = random.random((2, *image.shape[:2], 1))
    return np.where(hit < 0.1, value > 0.5, image)


def _blur(image: np.ndarray, random: Random) -> np.ndarray:
    return ndimage.gaussian_filter(image, len(image) * random.uniform(0.04, 0.08), axes=(0, 1))


def _brightness(image: np.ndarray, random: Random) -> np.ndarray:
    return image + random.uniform(0.2, 0.5)


def _contrast(image: np.ndarray, random: Random) -> np.ndarray:
    return image.mean() + (image - image.mean()) * random.uniform(0.2, 0.5)


def _occlusion(image: np.ndarray, random: Random) -> np.ndarray:
    side, covered = len(image) // 3, image.copy()
    top, left = random.integers(np.array(image.shape[:2]) - side + 1)
    covered[top : top + side, left : left + side] = random.random()
    return covered


def _rotation(image: np.ndarray, random: Random) -> np.ndarray:
    angle = random.choice([-1, 1]) * random.uniform(15, 35)
    return ndimage.rotate(image, angle, reshape=False, order=1)


def _translation(image: np.ndarray, random: Random) -> np.ndarray:
    return ndimage.shift(image, (*random.uniform(-0.15, 0.15, 2) * len(image), 0), order=1)


IN_PLACE = (_noise, _impulses, _blur, _brightness, _contrast, _occlusion)
MOVING = (_rotation, _translation)  # these would change a steering angle


def corrupted_images(images: np.ndarray, kinds: Sequence[Corruption], random: Random) -> np.ndarray:
    """Each of [n, h, w, c] gets one of the kinds."""
    damaged = [kinds[int(random.integers(len(kinds)))](image, random) for image in images]
    return np.clip(damaged, 0, 1).astype(np.float32)


def corrupted_flags(flags: np.ndarray, random: Random) -> np.ndarray:
    """Each row of [n, flags] loses a fifth of its flags, and gains about as many false ones."""
    density = flags.mean(axis=1, keepdims=True)
    chance = np.where(flags > 0, 0.2, 0.2 * density / np.maximum(1 - density, 1e-6))
    return np.where(random.random(flags.shape) < chance, 1 - flags, flags)


def mistyped(text: str, random: Random) -> str:
    """Two words in five get a letter dropped, doubled, or swapped with the next."""
    words = text.split()
    for index, (hit, place, kind) in enumerate(random.random((len(words), 3))):
        if hit < 0.4 and len(word := words[index]) > 1:
            at = int(place * (len(word) - 1))
            a, b = word[at], word[at + 1]
            words[index] = word[:at] + (b, a + a + b, b + a)[int(kind * 3)] + word[at + 2 :]
    return " ".join(words)
