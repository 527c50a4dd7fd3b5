"""ONNX graphs: translated to JAX where that is safe, and else run by onnxruntime."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from jax.tree_util import Partial

from detect_jax.core.errors import InputError, require_choice
from detect_jax.systems import statements
from detect_jax.systems.onnx import ultralytics
from detect_jax.systems.onnx.file import OnnxFile, onnx_fingerprint, read_onnx
from detect_jax.systems.onnx.operators.table import TooLarge, Untranslatable
from detect_jax.systems.onnx.runtime import Runtime
from detect_jax.systems.onnx.translation import distance, least_chance, translated
from detect_jax.systems.preprocess import Preprocess
from detect_jax.systems.system import DevicePart, System

RUNTIMES = ("auto", "jax", "onnxruntime")
# Shares of the largest output. We compute half floats in float32, while onnxruntime rounds them
# by up to 5e-4 in every layer.
TOLERANCE, HALF_FLOAT_TOLERANCE = 1e-3, 1e-2

logger = logging.getLogger(__name__)


def onnx_system(
    path: Path, output: str | None = None, runtime: str = "auto", **options: Any
) -> System:
    require_choice("runtime", runtime, RUNTIMES)
    file = read_onnx(path)
    black_box, data_files = Runtime(file, output), file.data_files
    stated = statements.of_program(path, file.metadata, options)
    preprocess = stated.preprocess(black_box.shape, black_box.dtype, options)
    model = None if runtime == "onnxruntime" else _in_jax(file, black_box, preprocess, runtime)
    tolerance, floor = _tolerance(file), least_chance(file)
    # Rounding to integers can fall either way after a resize.
    tolerance = tolerance if np.dtype(black_box.dtype).kind == "f" else HALF_FLOAT_TOLERANCE

    def second_opinion(inputs: np.ndarray, ours: np.ndarray, read: Any) -> Runtime | None:
        again = Runtime(read_onnx(path), output)  # to keep it would hold the weights twice
        theirs = again(inputs).reshape(ours.shape)
        if (off := distance(read(ours), read(theirs), floor)) <= tolerance:
            return None
        reason = f"on your images its answers in JAX are off by {off:.2g} of the largest"
        return None if _stays_in_jax(path, reason, runtime) else again

    def fingerprint(system: System, image_shape: tuple[int, ...]) -> str:
        return stated.added_to(onnx_fingerprint(path, data_files), options)

    return System(
        DevicePart(model, preprocess),
        black_box if model is None else None,
        fingerprint,
        stated.class_names,
        _box_layout=ultralytics.box_layout(file.metadata),
        _second_opinion=None if model is None else second_opinion,
    )


def _tolerance(file: OnnxFile) -> float:
    return HALF_FLOAT_TOLERANCE if file.has_half_floats else TOLERANCE


def _in_jax(
    file: OnnxFile, black_box: Runtime, preprocess: Preprocess, runtime: str
) -> Partial | None:
    try:
        model, off = translated(file, black_box, preprocess)
    except TooLarge as error:
        raise InputError(
            f"{file.path} is refused, because {error}. If the file is sound, set its runtime "
            "option to onnxruntime."
        ) from error
    except Untranslatable as error:
        if runtime == "jax":
            raise InputError(
                f"{file.path} cannot run in JAX, because {error}. Set its runtime option to "
                "onnxruntime."
            ) from error
        _stays_in_jax(file.path, str(error), runtime)
        return None
    reason = f"its answers in JAX are off by {off:.2g} of the largest"
    return model if off <= _tolerance(file) or _stays_in_jax(file.path, reason, runtime) else None


def _stays_in_jax(path: Path, fault: str, runtime: str) -> bool:
    """Says what comes of a fault of the translation."""
    if runtime == "jax":
        logger.warning("%s runs in JAX as you asked, though %s.", path.name, fault)
    else:
        logger.warning(
            "%s runs in onnxruntime, because %s. There it has no gradients, and a search over all "
            "channels can take 20 times as long.",
            *(path.name, fault),
        )
    return runtime == "jax"
