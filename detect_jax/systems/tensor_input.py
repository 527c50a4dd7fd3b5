"""What ONNX graphs and served models share: an input whose shape is declared."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from detect_jax.core import guesses
from detect_jax.core.batches import map_in_batches, slices
from detect_jax.core.errors import InputError
from detect_jax.systems.preprocess import Preprocess


def preprocess_for(
    shape: Sequence[Any], layout: str | None, model: object, dtype: Any = np.float32
) -> Preprocess:
    if layout == "raw":
        return Preprocess(layout="raw")
    if len(shape) != 4:
        raise InputError(
            f"{model} takes shape {shape}; export it with a 4-D image input. For inputs that are "
            "not images, set the model's layout option to raw."
        )
    first, middle, last = map(fixed, shape[1:])
    if layout is None:
        if (first in (1, 3)) == (last in (1, 3)):
            raise InputError(
                f"The input {shape} of {model} does not show where its channels are; set the "
                "model's layout option to NCHW or NHWC."
            )
        layout = "NCHW" if first in (1, 3) else "NHWC"
    channels, height, width = (first, middle, last) if layout == "NCHW" else (last, first, middle)
    steps = Preprocess(channels, (height, width) if height and width else None, layout=layout)
    if np.dtype(dtype) == np.int8:
        guesses.note(
            f"{model} takes signed bytes, and gets pixels from -128 to 127. If it was quantised "
            "otherwise, set its mean and std options."
        )
        return steps.updated(mean=128 / 255, std=1 / 255)
    is_wide_integer = np.dtype(dtype).kind in "iu" and np.dtype(dtype) != np.uint8
    return steps.updated(std=1 / 255) if is_wide_integer else steps


def in_batches(
    run: Callable[[np.ndarray], np.ndarray], inputs: np.ndarray, declared: Any, most: int
) -> np.ndarray:
    """Runs on the `declared` batch size if that is a number, and else on at most `most` rows."""
    if size := fixed(declared):
        return map_in_batches(run, size, inputs)
    return np.concatenate([run(inputs[rows]) for rows in slices(len(inputs), most)])


def as_type(inputs: np.ndarray, dtype: Any) -> np.ndarray:
    """Floats are rounded for an integer input. Unsigned bytes take them as shares of 255."""
    if np.dtype(dtype).kind in "iu" and inputs.dtype.kind == "f":
        scaled, bounds = inputs * (255 if np.dtype(dtype) == np.uint8 else 1), np.iinfo(dtype)
        inputs = np.clip(np.round(np.nan_to_num(scaled)), bounds.min, bounds.max)
    return np.ascontiguousarray(inputs, dtype)


def chosen_output(names: Sequence[str], wanted: str | None, model: object) -> str:
    """By name or number. Of several, the one called logits needs no naming."""
    if wanted is None and (len(names) == 1 or "logits" in names):
        return "logits" if "logits" in names else names[0]
    if wanted in names:
        return str(wanted)
    if str(wanted).isdecimal() and int(str(wanted)) < len(names):
        return names[int(str(wanted))]
    raise InputError(
        f"{model} has the outputs {', '.join(names)}; name the one to test in system.output "
        "(for a judge, judge.output; for load_system, output)."
    )


def fixed(dimension: Any) -> int | None:
    return dimension if isinstance(dimension, int) and dimension > 0 else None
