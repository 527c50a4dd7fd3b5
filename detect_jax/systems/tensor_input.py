"""What ONNX graphs and served models share: an input whose shape is declared."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from detect_jax.core.batches import map_in_batches, slices
from detect_jax.core.errors import InputError
from detect_jax.systems.preprocess import Preprocess


def preprocess_for(shape: Sequence[Any], layout: str | None, model: object) -> Preprocess:
    if layout == "raw":
        return Preprocess(layout="raw")
    if len(shape) != 4:
        raise InputError(
            f"{model} takes shape {shape}; export it with a 4-D image input. For inputs that are "
            "not images, set the model's layout option to raw."
        )
    first, middle, last = map(_fixed, shape[1:])
    if layout is None:
        if (first in (1, 3)) == (last in (1, 3)):
            raise InputError(
                f"The input {shape} of {model} does not show where its channels are; set the "
                "model's layout option to NCHW or NHWC."
            )
        layout = "NCHW" if first in (1, 3) else "NHWC"
    channels, height, width = (first, middle, last) if layout == "NCHW" else (last, first, middle)
    return Preprocess(channels, (height, width) if height and width else None, layout=layout)


def in_batches(
    run: Callable[[np.ndarray], np.ndarray], inputs: np.ndarray, declared: Any, most: int
) -> np.ndarray:
    """Runs on the `declared` batch size if that is a number, and else on at most `most` rows."""
    if fixed := _fixed(declared):
        return map_in_batches(run, fixed, inputs)
    return np.concatenate([run(inputs[rows]) for rows in slices(len(inputs), most)])


def as_type(inputs: np.ndarray, dtype: Any) -> np.ndarray:
    """A model that takes bytes gets images as 0 to 255."""
    if dtype == np.uint8 and inputs.dtype.kind == "f":
        inputs = np.clip(np.round(inputs * 255), 0, 255)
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
        f"{model} has the outputs {', '.join(names)}; name the one to test in the model's output "
        "option."
    )


def _fixed(dimension: Any) -> int | None:
    return dimension if isinstance(dimension, int) and dimension > 0 else None
