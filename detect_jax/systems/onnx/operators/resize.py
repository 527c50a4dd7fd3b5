"""Resizing, one axis at a time: by index for the nearest pixel, and else by a matrix."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from detect_jax.systems.onnx.operators.channels_last import held, held_axis, like
from detect_jax.systems.onnx.operators.table import (
    Array,
    integers,
    operator,
    require,
    require_room,
)

# Where output pixels `at` lie among `old` input pixels, of which `scale` makes `new`.
_PLACES: dict[str, Callable[[np.ndarray, float, int, int], np.ndarray]] = {
    "half_pixel": lambda at, scale, old, new: (at + 0.5) / scale - 0.5,
    "half_pixel_symmetric": lambda at, scale, old, new: (
        (at + 0.5 - new / 2) / scale + old / 2 - 0.5
    ),
    "pytorch_half_pixel": lambda at, scale, old, new: ((at + 0.5) / scale - 0.5) * (new > 1),
    "align_corners": lambda at, scale, old, new: at * (old - 1) / max(new - 1, 1),
    "asymmetric": lambda at, scale, old, new: at / scale,
    "tf_half_pixel_for_nn": lambda at, scale, old, new: (at + 0.5) / scale,
}
_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda place: np.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: np.floor(place + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_BEFORE_OPSET_11 = "unstated"  # onnxruntime then rounds up to shrink, and down to enlarge


@operator("Resize", static=(1, 2, 3), layout="any")
def resize(x: Any, *inputs: Array, opset: int, **attributes: Any) -> Any:
    return upsample(x, *inputs, **attributes) if opset < 11 else _resized(x, *inputs, **attributes)


@operator("Upsample", static=(1,), layout="any")
def upsample(x: Any, scales: Any, mode: str = "nearest") -> Any:
    rules = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": _BEFORE_OPSET_11}
    return _resized(x, None, np.asarray(scales), None, mode=mode, **rules)  # type: ignore[arg-type]


def _resized(
    x: Any,
    roi: Array = None,
    scales: Array = None,
    sizes: Array = None,
    *,
    axes: Any = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    antialias: int = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
) -> Any:
    require(
        coordinate_transformation_mode in _PLACES, f"Resize by {coordinate_transformation_mode}"
    )
    require(keep_aspect_ratio_policy == "stretch", "Resize that keeps the aspect ratio")
    axes, array = integers(axes) or range(x.ndim), held(x)
    sides = np.array([x.shape[axis] for axis in axes])
    if sizes is not None and sizes.size:
        scales = sizes / sides
    else:  # in float32, as onnxruntime rounds it
        sizes = scales.astype(np.float32) * sides.astype(np.float32)
    filters: dict[str, tuple[Callable[..., np.ndarray], int]] = {
        "linear": (_triangle, 1),
        "cubic": (functools.partial(_cubic, cubic_coeff_a), 2),
    }
    for axis, old, new, scale in zip(axes, sides, integers(sizes), scales.tolist(), strict=True):
        if scale == 1:
            continue
        require_room([new, old + 4, 4])
        places = _PLACES[coordinate_transformation_mode](np.arange(new), scale, old, new)
        if mode == "nearest":
            if nearest_mode == _BEFORE_OPSET_11:
                places = np.arange(new, dtype=np.float32) / np.float32(scale)
                nearest = np.ceil(places) if scale < 1 else np.floor(places)
            else:
                nearest = _ROUNDINGS[nearest_mode](places.round(6))
            index = np.clip(nearest, 0, old - 1).astype(np.int32)
            array = _picked(array, index, held_axis(x, axis))
        else:
            stretch = max(1 / scale, 1) if antialias else 1
            matrix = _weights(places, old, *filters[mode], stretch, exclude_outside)
            mixed = jnp.tensordot(matrix.astype(array.dtype), array, (1, held_axis(x, axis)))
            array = jnp.moveaxis(mixed, 0, held_axis(x, axis))
    return like(x, array)


def _picked(x: Array, index: np.ndarray, axis: int) -> Array:
    times = len(index) // x.shape[axis]
    if np.array_equal(index, np.arange(x.shape[axis]).repeat(times)):
        return jnp.repeat(x, times, axis)  # a broadcast, whose gradient is no scatter
    return jnp.take(x, index, axis)


def _triangle(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - distance, 0)


def _cubic(a: float, distance: np.ndarray) -> np.ndarray:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, far * (distance < 2))


def _weights(
    places: np.ndarray,
    side: int,
    kernel: Callable[[np.ndarray], np.ndarray],
    radius: int,
    stretch: float,
    exclude_outside: int,
) -> np.ndarray:
    """[new, old]. Beyond the edge, the last pixel repeats unless it is excluded."""
    margin = int(radius * stretch) + 1
    require_room([len(places) + 1, side + 2 * margin, 4])
    weights = kernel(np.abs(np.arange(-margin, side + margin) - places[:, None]) / stretch)
    inside = weights[:, margin:-margin].copy()
    if not exclude_outside:
        inside[:, 0] += weights[:, :margin].sum(axis=1)
        inside[:, -1] += weights[:, -margin:].sum(axis=1)
    return inside / inside.sum(axis=1, keepdims=True)
