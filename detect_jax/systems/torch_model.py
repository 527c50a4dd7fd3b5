"""PyTorch modules, called on the host between XLA programs, with their own autograd."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from detect_jax.core.errors import InputError, first_line
from detect_jax.systems import statements, tensor_input, torch_libraries, torch_program
from detect_jax.systems.answers import host_system
from detect_jax.systems.onnx import ultralytics
from detect_jax.systems.preprocess import Preprocess
from detect_jax.systems.system import System, misfit

_MOST_BOXES = 300
_VALUES_PER_RUN = {"cpu": 2**20, "elsewhere": 2**24}  # bounds the activations that PyTorch holds


def share_the_gpu() -> None:
    """Left alone, JAX takes most of a GPU's memory as it starts. Later this has no effect."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def is_torch_module(model: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module | torch.export.ExportedProgram)


def program_system(
    path: Path, kind: str, checks: bool, output: str | None = None, **options: Any
) -> System:
    """A file of the container kind "torchscript" or "exported"."""
    program = torch_program.load_program(path, kind)
    metadata = ultralytics.as_metadata(torch_program.extra_files(path).get("config.txt", b""))
    stated, model = (
        statements.of_program(path, metadata, options),
        _checked(program, checks, output),
    )
    preprocess = stated.preprocess(model.shape or None, model.takes, options)
    system = host_system(model, preprocess, stated.class_names)
    return dataclasses.replace(system, _box_layout=ultralytics.box_layout(metadata))


def _checked(module: Any, checks: bool, output: str | None) -> "TorchModel":
    share_the_gpu()
    if checks:
        torch_program.require_no_dropout(module)
    return TorchModel(module, output)


def torch_system(module: Any, checks: bool, output: str | None = None, **options: Any) -> System:
    model = _checked(module, checks, output)
    preprocess = Preprocess(channels=3, layout="NCHW")
    if model.shape:
        layout = options.get("layout")
        preprocess = tensor_input.preprocess_for(model.shape, layout, "The program", model.takes)
    stated, class_names = torch_libraries.described(module, options)
    return host_system(model, preprocess.updated(**stated | options), class_names)


class TorchModel:
    def __init__(self, module: Any, output: str | None) -> None:
        self._torch, self._output = sys.modules["torch"], output
        self.shape: list[Any] = []
        self.takes = np.dtype(np.float32)  # or the integers that a program declares
        module = torch_program.on_own_gpu(module)
        if isinstance(module, self._torch.export.ExportedProgram):
            name = module.graph_signature.user_inputs[0]
            sample = next(node for node in module.graph.nodes if node.name == name).meta["val"]
            self.shape = [size if isinstance(size, int) else None for size in sample.shape]
            if not sample.is_floating_point():
                self.takes = np.dtype(str(sample.dtype).removeprefix("torch."))
            module = module.module()
        self._module = module
        weight = next(module.parameters(), self._torch.zeros(()))
        self._device = weight.device
        self._dtype = weight.dtype if weight.is_floating_point() else self._torch.float32

    def weights(self) -> list[np.ndarray]:
        """The bytes of every parameter and buffer, quantised ones too."""
        state = [*self._module.state_dict().values(), *self._module.buffers()]
        tensors = filter(self._torch.is_tensor, jax.tree.leaves(state))
        plain = (x.dequantize() if x.is_quantized else x.detach().to_dense() for x in tensors)
        return [x.cpu().flatten().contiguous().view(self._torch.uint8).numpy() for x in plain]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        def run(batch: np.ndarray) -> np.ndarray:
            with self._evaluating(), self._torch.no_grad():
                return self._forward(self._tensor(batch)).cpu().numpy()

        return self._in_batches(run, inputs)

    def pull_back(
        self, inputs: np.ndarray, cotangent_of: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """The gradient by `inputs`. `cotangent_of` takes row numbers and those rows' outputs."""

        def run(rows: np.ndarray) -> np.ndarray:
            with self._evaluating(), self._torch.enable_grad():
                x = self._tensor(inputs[rows])
                # A copy, since a module may write to its input, and autograd's leaf forbids that.
                y = self._forward(x.requires_grad_(x.is_floating_point()).clone())
                cotangent = cotangent_of(rows, y.detach().cpu().numpy())
                try:
                    (slope,) = self._torch.autograd.grad(y, x, y.new_tensor(cotangent))
                except RuntimeError as error:
                    raise InputError(
                        f"PyTorch cannot differentiate the model ({first_line(error)}). "
                        "Set screening.method=finite_difference."
                    ) from error
                return slope.float().cpu().numpy()

        return self._in_batches(run, np.arange(len(inputs)), inputs[0].size)

    def _in_batches(self, run: Any, rows: np.ndarray, size: int | None = None) -> np.ndarray:
        values = _VALUES_PER_RUN.get(self._device.type, _VALUES_PER_RUN["elsewhere"])
        most = max(values // (size or rows[0].size), 1)
        return tensor_input.in_batches(run, rows, self.shape[0] if self.shape else None, most)

    def _tensor(self, array: np.ndarray) -> Any:
        if self.takes.kind in "iu":
            array = tensor_input.as_type(array, self.takes)
        dtype = self._dtype if array.dtype.kind == "f" else None
        return self._torch.tensor(array, dtype=dtype, device=self._device)

    def _forward(self, x: Any) -> Any:
        try:
            outputs = self._module(x)
        except (RuntimeError, AssertionError, ValueError) as error:
            if isinstance(error, self._torch.OutOfMemoryError):
                raise MemoryError(first_line(error)) from error
            raise misfit(tuple(x.shape), error) from error
        # torchvision's detectors return a dict for each image; scripted, after a dict of losses.
        for each in (outputs, *(outputs[-1:] if isinstance(outputs, tuple) else ())):
            if isinstance(each, list) and each and isinstance(each[0], Mapping):
                return self._torch.stack([self._box_table(found) for found in each])
        if isinstance(outputs, tuple | list):
            outputs = {str(index): value for index, value in enumerate(outputs)}
        if isinstance(outputs, Mapping):
            tensors = [name for name, value in outputs.items() if self._torch.is_tensor(value)]
            outputs = outputs[tensor_input.chosen_output(tensors, self._output, "The model")]
        if not self._torch.is_tensor(outputs):
            raise InputError(
                f"The model returns a {type(outputs).__name__}. Wrap it in a module that returns "
                "one tensor, with a row for each image."
            )
        return outputs.float()

    def _box_table(self, found: Mapping[str, Any]) -> Any:
        """One image's detections in the end-to-end layout, the surest first."""
        if missing := {"boxes", "scores", "labels"} - found.keys():
            raise InputError(
                f"The model returns a dict for each image, without {', '.join(sorted(missing))}. "
                "Return boxes, scores and labels as torchvision's detectors do, or one tensor."
            )
        columns = [found[name].float() for name in ("boxes", "scores", "labels")]
        rows = self._torch.column_stack(columns)[columns[1].argsort(descending=True)[:_MOST_BOXES]]
        return self._torch.nn.functional.pad(rows, (0, 0, 0, _MOST_BOXES - len(rows)))

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        """Turns off dropout, and the TF32 that would drown a small step, for one call."""
        training = [each for each in self._module.modules() if getattr(each, "training", False)]
        try:
            for each in training:
                each.training = False
            with _full_precision(self._torch.backends):
                yield
        finally:
            for each in training:
                each.training = True


@contextlib.contextmanager
def _full_precision(backends: Any) -> Iterator[None]:
    """Once `fp32_precision` is set anywhere, PyTorch refuses to read the older switches."""
    exact: str | bool
    if hasattr(backends, "fp32_precision"):
        cudnn, cpu, name, exact = backends.cudnn, backends.mkldnn, "fp32_precision", "ieee"
        switches = [backends.cuda.matmul, cudnn.conv, cudnn.rnn, cpu.matmul, cpu.conv, cpu.rnn]
    else:
        switches, name, exact = [backends.cuda.matmul, backends.cudnn], "allow_tf32", False
    before = [(each, getattr(each, name)) for each in switches]
    rounding = [(each, value) for each, value in before if value not in (exact, "none")]
    try:
        for each, _ in rounding:
            setattr(each, name, exact)
        yield
    finally:
        for each, value in rounding:
            if name == "fp32_precision":
                each.fp32_precision = "none"  # the value may have been inherited
            if getattr(each, name) != value:
                setattr(each, name, value)
