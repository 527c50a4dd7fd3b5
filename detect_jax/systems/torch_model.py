"""PyTorch modules, called on the host between XLA programs, with their own autograd."""

import contextlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from detect_jax.checkpoints import containers, exported_program
from detect_jax.core.errors import InputError, first_line
from detect_jax.core.extras import import_extra
from detect_jax.systems import tensor_input
from detect_jax.systems.preprocess import Preprocess
from detect_jax.systems.system import System, host_system, misfit

_VALUES_PER_RUN = {"cpu": 2**20, "elsewhere": 2**24}  # bounds the activations that PyTorch holds


def share_the_gpu() -> None:
    """Left alone, JAX takes most of a GPU's memory as it starts. Later this has no effect."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def is_torch_module(model: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module | torch.export.ExportedProgram)


def load_program(path: Path, kind: str) -> Any:
    """A file of the container kind "torchscript" or "exported"."""
    torch = import_extra("torch", "torch", "A TorchScript or exported model")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with containers.reading(path, "model"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if kind == "exported":
            exported_program.require_inert(path)
        try:
            with path.open("rb") as file:
                if kind == "exported":
                    return torch.export.load(file)
                return torch.jit.load(file, map_location=device)
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"{first_line(error)}; save it again with this PyTorch") from error


def torch_system(module: Any, output: str | None = None, **options: Any) -> System:
    share_the_gpu()
    model = _TorchModel(module, output)
    preprocess = Preprocess(channels=3, layout="NCHW")
    if model.shape:
        preprocess = tensor_input.preprocess_for(model.shape, options.get("layout"), "The program")
    return host_system(model, preprocess.updated(**options), model.class_names)


class _TorchModel:
    def __init__(self, module: Any, output: str | None) -> None:
        self._torch, self._output = sys.modules["torch"], output
        self.shape: list[Any] = []
        if isinstance(module, self._torch.export.ExportedProgram):
            name = module.graph_signature.user_inputs[0]
            sizes = next(node for node in module.graph.nodes if node.name == name).meta["val"].shape
            self.shape = [size if isinstance(size, int) else None for size in sizes]
            module = module.module()
        self._module = module
        weight = next(module.parameters(), self._torch.zeros(()))
        self._device = weight.device
        self._dtype = weight.dtype if weight.is_floating_point() else self._torch.float32
        labels = getattr(getattr(module, "config", None), "id2label", None) or {}
        self.class_names = tuple(str(labels[index]) for index in sorted(labels))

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
                x = self._tensor(inputs[rows]).requires_grad_()
                y = self._forward(x)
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
        dtype = self._dtype if array.dtype.kind == "f" else None
        return self._torch.tensor(array, dtype=dtype, device=self._device)

    def _forward(self, x: Any) -> Any:
        try:
            outputs = self._module(x)
        except (RuntimeError, AssertionError, ValueError) as error:
            if isinstance(error, self._torch.OutOfMemoryError):
                raise MemoryError(first_line(error)) from error
            raise misfit(tuple(x.shape), error) from error
        if isinstance(outputs, tuple | list):
            outputs = {str(index): value for index, value in enumerate(outputs)}
        if isinstance(outputs, Mapping):
            tensors = [name for name, value in outputs.items() if self._torch.is_tensor(value)]
            outputs = outputs[tensor_input.chosen_output(tensors, self._output, "The model")]
        return outputs.float()

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        """Turns off dropout, and the TF32 that would drown a small step, for one call."""
        backends = self._torch.backends
        switches = [(each, "training") for each in self._module.modules()]
        switches += [(backends.cudnn, "allow_tf32"), (backends.cuda.matmul, "allow_tf32")]
        were_on = [switch for switch in switches if getattr(*switch, False)]
        try:
            for switch in were_on:
                setattr(*switch, False)
            yield
        finally:
            for switch in were_on:
                setattr(*switch, True)
