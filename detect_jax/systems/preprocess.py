"""From NHWC images in [0, 1] to what a model takes."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.core.errors import InputError, require_choice, suggestion
from detect_jax.systems.resize import FITS, KERNELS, fitted

LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, as Pillow and torchvision


@dataclasses.dataclass(frozen=True)
class Preprocess:
    """None keeps the image as it is."""

    channels: int | None = None
    size: tuple[int, int] | None = None
    resize: str = "bilinear"
    antialias: bool = True
    bgr: bool = False
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    layout: str = "NHWC"  # or NCHW; "raw" hands inputs of any shape and type on untouched
    rows: tuple[int, int] | None = None  # before all else: the first row kept, and the last + 1
    fit: str = "stretch"  # how an image of another shape gets to `size`
    crop: float = 1.0  # the share of the shorter side that a crop keeps
    # How its loader decodes a file. These two do nothing to arrays that are given to the model.
    alpha: str = "drop"  # or the colour that shows through transparent pixels
    exif: bool = True  # whether a photo is turned upright

    def updated(self, **options: Any) -> "Preprocess":
        """A checked copy with the user's options. None leaves a field alone."""
        known = [field.name for field in dataclasses.fields(self)]
        options = {name: value for name, value in options.items() if value is not None}
        for name in options.keys() - set(known):
            raise InputError(
                f"{name!r} is not an option of a model; use {', '.join(known)}."
                + suggestion(name, known)
            )
        if "size" in options:
            size = _numbers("size", options["size"], (1, 2))
            if min(size) < 1 or any(side % 1 for side in size):
                raise InputError(f"size is {options['size']}; give pixels: 224 or (224, 320).")
            options["size"] = (int(size[0]), int(size[-1]))
        if "rows" in options:
            first, end = options["rows"] = tuple(map(int, _numbers("rows", options["rows"], (2,))))
            if not 0 <= first < end:
                raise InputError(f"rows is {options['rows']}; give a range such as (64, 448).")
        for name in {"mean", "std"} & options.keys():
            options[name] = _numbers(name, options[name], (1, 3))
        result = dataclasses.replace(self, **options)
        require_choice("resize", result.resize, KERNELS)
        require_choice("layout", result.layout, ("NHWC", "NCHW", "raw"))
        require_choice("fit", result.fit, FITS)
        require_choice("alpha", result.alpha, ("drop", "white", "black"))
        if not 0 < result.crop <= 1:
            raise InputError(f"crop is {result.crop}; give a share above 0 and up to 1.")
        if 0 in result.std:
            raise InputError("std holds a zero; give the deviation to divide by, or 1.")
        return result

    def __call__(self, images: jax.Array) -> jax.Array:
        """[n, h, w, c] in [0, 1] to the model's input."""
        if self.layout == "raw":
            return images
        if self.rows is not None:
            if self.rows[1] > images.shape[1]:
                raise InputError(f"rows is {self.rows}, but the images have {images.shape[1]}.")
            images = images[:, slice(*self.rows)]
        if self.size is not None:
            images = fitted(images, self.size, self.fit, self.crop, self.resize, self.antialias)
        images = with_channels(images, self.channels or images.shape[-1])
        if self.bgr:
            images = images[..., ::-1]
        images = (images - jnp.asarray(self.mean)) / jnp.asarray(self.std)
        return images.transpose(0, 3, 1, 2) if self.layout == "NCHW" else images


def with_channels(images: jax.Array, channels: int) -> jax.Array:
    have = images.shape[-1]
    if have == channels:
        return images
    if have == 1:
        return jnp.repeat(images, channels, axis=-1)
    if (have, channels) == (3, 1):
        return jnp.sum(images * jnp.asarray(LUMA), axis=-1, keepdims=True)
    raise InputError(
        f"The images have {have} channels and the model takes {channels}. Give NHWC images, and "
        "check the model's layout option."
    )


def _numbers(name: str, value: Any, lengths: tuple[int, ...]) -> tuple[float, ...]:
    try:
        numbers = tuple(np.ravel(np.asarray(value, float)).tolist())
    except (TypeError, ValueError):
        numbers = ()
    if len(numbers) not in lengths or not np.isfinite(numbers).all():
        counts = " or ".join(map(str, lengths))
        raise InputError(f"{name} is {value!r}; give {counts} numbers, with commas between.")
    return numbers
