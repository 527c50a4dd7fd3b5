"""ONNX graphs, run as black boxes by onnxruntime."""

import ast
import os
from pathlib import Path
from typing import Any

import numpy as np

from detect_jax.core.errors import InputError, first_line
from detect_jax.core.files import file_hash
from detect_jax.systems import tensor_input
from detect_jax.systems.system import DevicePart, System

_INPUT_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
}
_VALUES_PER_RUN = 2**21  # bounds the activations that onnxruntime holds


def onnx_system(path: Path, output: str | None = None, **options: Any) -> System:
    model = _OnnxModel(path, output)
    metadata = model.session.get_modelmeta().custom_metadata_map
    if metadata.get("task") == "detect":  # Ultralytics' exports say what they are
        options = {"fit": "letterbox", "antialias": False} | options
    preprocess = tensor_input.preprocess_for(model.input.shape, options.get("layout"), path)
    part = DevicePart(None, preprocess.updated(**options))
    return System(part, model, lambda system, image_shape: file_hash(path), _class_names(metadata))


class _OnnxModel:
    def __init__(self, path: Path, output: str | None) -> None:
        self.path, self.session = path, _open(path)
        inputs = self.session.get_inputs()
        if len(inputs) != 1 or inputs[0].type not in _INPUT_TYPES:
            found = ", ".join(f"{each.name} ({each.type})" for each in inputs)
            raise InputError(f"{path} takes {found}; export it with one float image input.")
        names = [each.name for each in self.session.get_outputs()]
        self.input, self.output = inputs[0], tensor_input.chosen_output(names, output, path)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        most = max(_VALUES_PER_RUN // inputs[0].size, 1)
        return tensor_input.in_batches(self._run, inputs, self.input.shape[0], most)

    def _run(self, inputs: np.ndarray) -> np.ndarray:
        feed = {self.input.name: tensor_input.as_type(inputs, _INPUT_TYPES[self.input.type])}
        try:
            return self.session.run([self.output], feed)[0]
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(
                f"{self.path} declares {self.input.shape} and fails on {list(inputs.shape)}: "
                f"{first_line(error)}. Check its size, channels and layout options."
            ) from error


def _class_names(metadata: dict[str, str]) -> tuple[str, ...]:
    try:
        names = ast.literal_eval(metadata.get("names", "()"))
        return tuple(str(names[index]) for index in range(len(names)))
    except (ValueError, SyntaxError, TypeError, LookupError, RecursionError, MemoryError):
        return ()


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
