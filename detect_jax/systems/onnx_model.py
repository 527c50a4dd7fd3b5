"""ONNX graphs, run as black boxes by onnxruntime."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from detect_jax.batches import map_in_batches, slices
from detect_jax.errors import InputError, first_line
from detect_jax.files import file_hash
from detect_jax.systems.preprocess import Preprocess
from detect_jax.systems.system import DevicePart, System

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": float}
_VALUES_PER_RUN = 2**21  # bounds the activations that onnxruntime holds


def onnx_system(path: Path, output: str | None = None, **options: Any) -> System:
    model = _OnnxModel(path, output)
    preprocess = _preprocess_for(model.input.shape, options.get("layout"), path).updated(**options)
    return System(DevicePart(None, preprocess), model, lambda image_shape: file_hash(path))


class _OnnxModel:
    def __init__(self, path: Path, output: str | None) -> None:
        self.path, self.session = path, _open(path)
        inputs, outputs = self.session.get_inputs(), self.session.get_outputs()
        if len(inputs) != 1 or inputs[0].type not in _INPUT_TYPES:
            found = ", ".join(f"{each.name} ({each.type})" for each in inputs)
            raise InputError(f"{path} takes {found}; export it with one float image input.")
        names = [each.name for each in outputs]
        if output not in names and (output is not None or len(names) > 1):
            raise InputError(
                f"{path} has the outputs {', '.join(names)}; name the one to test in the "
                "model's output option."
            )
        self.input, self.output = inputs[0], output or names[0]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        if fixed_batch := _fixed(self.input.shape[0]):
            return map_in_batches(self._run, fixed_batch, inputs)
        size = max(_VALUES_PER_RUN // inputs[0].size, 1)
        return np.concatenate([self._run(inputs[rows]) for rows in slices(len(inputs), size)])

    def _run(self, inputs: np.ndarray) -> np.ndarray:
        feed = {self.input.name: np.ascontiguousarray(inputs, _INPUT_TYPES[self.input.type])}
        try:
            return self.session.run([self.output], feed)[0]
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(
                f"{self.path} declares {self.input.shape} and fails on {list(inputs.shape)}: "
                f"{first_line(error)}. Check its size, channels and layout options."
            ) from error


def _open(path: Path) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Idle threads that spin would take the cores that XLA renders the next batch on.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers: list[Any] = ["CPUExecutionProvider"]
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"use_tf32": 0}))
    try:
        return onnxruntime.InferenceSession(path, options, providers=providers)
    except Exception as error:
        raise InputError(
            f"onnxruntime cannot load {path}: {first_line(error)}. Export or download it again."
        ) from error


def _fixed(dimension: Any) -> int | None:
    return dimension if isinstance(dimension, int) and dimension > 0 else None


def _preprocess_for(shape: list[Any], layout: str | None, path: Path) -> Preprocess:
    if layout == "raw":
        return Preprocess(layout="raw")
    if len(shape) != 4:
        raise InputError(
            f"{path} takes shape {shape}; export it with a 4-D image input. For inputs that are "
            "not images, set the model's layout option to raw."
        )
    first, middle, last = map(_fixed, shape[1:])
    if layout is None:
        if (first in (1, 3)) == (last in (1, 3)):
            raise InputError(
                f"The input {shape} of {path} does not show where its channels are; set the "
                "model's layout option to NCHW or NHWC."
            )
        layout = "NCHW" if first in (1, 3) else "NHWC"
    channels, height, width = (first, middle, last) if layout == "NCHW" else (last, first, middle)
    return Preprocess(channels, (height, width) if height and width else None, layout=layout)
