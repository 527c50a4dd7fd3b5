"""Images in [0, 1] to and from 8-bit PNG."""

import hashlib
import io
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from detect_jax.core.errors import InputError
from detect_jax.data import pictures


def to_bytes(images: np.ndarray) -> np.ndarray:
    return _levels(images).astype(np.uint8)


def as_saved(images: np.ndarray) -> np.ndarray:
    """The pixels that anyone will read from the images' files."""
    levels = _levels(images).astype(np.float32, copy=False)
    return np.divide(levels, 255, out=levels)


def _levels(images: np.ndarray) -> np.ndarray:
    """Whole numbers up to 255, with 0 for NaN. In place: at 1024 px, fresh memory costs most."""
    levels = np.fmax(images, 0.0)
    np.minimum(levels, 1, out=levels)
    levels *= 255
    return np.rint(levels, out=levels)


def pixel_hash(image: np.ndarray) -> bytes:
    """Equal for two images whose files would be."""
    return hashlib.sha256(str(image.shape).encode() + to_bytes(image).tobytes()).digest()


def to_picture(image: np.ndarray) -> Image.Image:
    pixels = to_bytes(image)
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def encode(image: np.ndarray) -> bytes:
    """[h, w, c] to a file's content. Light compression: at 1024 px it would outlast the probe."""
    buffer = io.BytesIO()
    to_picture(image).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def read(path: Path) -> np.ndarray:
    """One of a run's stored images, as [h, w, c] in [0, 1]."""
    return read_bytes(path) / np.float32(255)


def read_bytes(path: Path) -> np.ndarray:
    """As uint8. A run's own image is never skipped."""
    try:
        return pictures.read(path)
    except (OSError, InputError) as error:
        raise InputError(
            f"The image {path} is missing or damaged. Restore it, or run again in a new --workdir."
        ) from error


def read_all(paths: Sequence[Path]) -> np.ndarray:
    """[n, h, w, c]. A file that is named twice is read once."""
    images = {path: read(path) for path in dict.fromkeys(paths)}
    return np.stack([images[path] for path in paths])


def encode_all(images: Iterable[np.ndarray]) -> list[bytes]:
    with ThreadPoolExecutor() as pool:  # zlib releases the interpreter's lock
        return list(pool.map(encode, images))
