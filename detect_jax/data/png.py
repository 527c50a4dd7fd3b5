"""Images in [0, 1] to and from 8-bit PNG."""

import io

import numpy as np
from PIL import Image


def to_bytes(images: np.ndarray) -> np.ndarray:
    return np.round(np.clip(np.nan_to_num(images), 0, 1) * 255).astype(np.uint8)


def to_picture(image: np.ndarray) -> Image.Image:
    pixels = to_bytes(image)
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def encode(image: np.ndarray) -> bytes:
    """[h, w, c] to a file's content. Light compression: at 1024 px it would outlast the probe."""
    buffer = io.BytesIO()
    to_picture(image).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def decode(content: bytes) -> np.ndarray:
    with Image.open(io.BytesIO(content)) as picture:
        return np.atleast_3d(np.asarray(picture, np.float32) / 255)
