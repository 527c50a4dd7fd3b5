"""A PyTorch module of any architecture, trained by its own autograd."""

import contextlib
import copy
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from detect_jax.checkpoints import containers, model_folder
from detect_jax.core import files
from detect_jax.core.errors import first_line
from detect_jax.models.weights import Weights
from detect_jax.systems.torch_model import TorchModel
from detect_jax.systems.torch_program import extra_files, load_program
from detect_jax.systems.trainable.base import Cuts, Tail, Untrainable, same_answers

Forward = Callable[[np.ndarray], Any]  # a batch, to the output as a tensor
_MOST_TRIES = 24  # of submodules to cut at


class TorchNetwork(TorchModel):
    """It works on a copy. `source` is the program's file, if it has one."""

    def __init__(self, model: TorchModel, source: Path | None) -> None:
        vars(self).update(vars(model))
        self._original, self._source = self._module, source
        self._module = self._copy()
        named = self._module.named_parameters()
        self._parameters = {name: x for name, x in named if x.is_floating_point()}
        self.trainable = {name: _array(x) for name, x in self._parameters.items()}
        self._loaded: set[str] = set()

    def order(self, inputs: np.ndarray) -> list[str]:
        """From autograd's record, whose steps are numbered as they are made."""
        self._load(self.trainable)
        with self._evaluating(), self._torch.enable_grad():
            waiting = [self._plainly(inputs).grad_fn]
        names = {id(x): name for name, x in self._parameters.items()}
        first_use: dict[str, int] = {}
        seen = set()
        while waiting:
            if (step := waiting.pop()) is None or step in seen:
                continue
            seen.add(step)
            for earlier, _ in step.next_functions:
                waiting.append(earlier)
                if name := names.get(id(getattr(earlier, "variable", None))):
                    first_use[name] = min(step._sequence_nr(), first_use.get(name, 2**64))
        return sorted(first_use, key=lambda name: (first_use[name], -self.trainable[name].ndim))

    def count_outputs(self, inputs: np.ndarray) -> int:
        with self._evaluating(), self._torch.no_grad():
            outputs = self._module(self._tensor(self._batches(inputs)[0]))
        return len(outputs) if isinstance(outputs, tuple | list | Mapping) else 1

    def whole(self, trained: Sequence[str]) -> Tail:
        return self._tail(self._plainly, trained)

    def cut(self, trained: Sequence[Sequence[str]], inputs: np.ndarray, batch_size: int) -> Cuts:
        """Where no submodule will do, as in a program, the features are the inputs."""
        found = [self._neck(names, inputs) for names in trained]

        def features(batch: np.ndarray) -> list[np.ndarray]:
            return self._inputs_of([neck for neck, _ in found], batch)

        pairs = zip(found, trained, strict=True)
        return Cuts(features, [self._tail(forward, names) for (_, forward), names in pairs])

    def write(self, changed: Weights, folder: Path) -> Path:
        self._load(changed)
        for name, original in self._original.named_parameters():
            if name in self._parameters:
                self._parameters[name].requires_grad_(original.requires_grad)
        path = folder / (self._source.name if self._source else "state_dict.pt")
        with files.atomic(path) as scratch, scratch.open("wb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that TorchScript is deprecated
            if self._source is None:
                self._torch.save(self._module.state_dict(), file)
            elif containers.kind_of(self._source) == "torchscript":
                self._torch.jit.save(self._module, file, extra_files(self._source))
            else:
                program = load_program(self._source, "exported")
                for name in changed:
                    program.state_dict[name].data.copy_(self._parameters[name].data)
                extras = {name: x.decode() for name, x in extra_files(self._source).items()}
                self._torch.export.save(program, file, extra_files=extras)
        if self._source:
            model_folder.copy_into(folder, model_folder.configs_beside(self._source).values())
        return path

    def reopened(self, path: Path) -> Any:
        if self._source:
            return path
        (module := self._copy()).load_state_dict(self._torch.load(path, weights_only=True))
        return module

    def _copy(self) -> Any:
        try:
            with self._torch.no_grad(), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return copy.deepcopy(self._original)
        except Exception as error:  # the user's own classes
            raise Untrainable(f"it cannot be copied ({first_line(error)})") from error

    def _load(self, trained: Mapping[str, Any]) -> None:
        """Puts these weights in, with gradients. All others are as they came, and frozen."""
        for name, parameter in self._parameters.items():
            parameter.requires_grad_(name in trained)
            if name in trained or name in self._loaded:
                values = np.array(trained[name] if name in trained else self.trainable[name])
                parameter.data.copy_(self._torch.from_numpy(values))
        self._loaded = set(trained)

    def _batches(self, inputs: np.ndarray) -> np.ndarray:
        """[batches, size, ...], since a program may take only one size."""
        size = (self.shape[0] if self.shape else None) or len(inputs)
        return np.resize(inputs, (-(-len(inputs) // size), size, *inputs.shape[1:]))

    def _plainly(self, inputs: np.ndarray) -> Any:
        outputs = [self._forward(self._tensor(batch)) for batch in self._batches(inputs)]
        return self._torch.cat(outputs)[: len(inputs)]

    def _tail(self, forward: Forward, trained: Sequence[str]) -> Tail:
        def function(parameters: Weights, batch: Any) -> jax.Array:
            recorded = []

            def outputs(parameters: Weights, record: bool = False) -> jax.Array:
                self._load(parameters)
                with self._evaluating(), self._torch.set_grad_enabled(record):
                    recorded.append(forward(np.asarray(batch, np.float32)))
                return jax.numpy.asarray(_array(recorded[-1]))

            def backward(_: None, cotangent: jax.Array) -> tuple[Weights]:
                tensors, y = [self._parameters[name] for name in trained], recorded.pop()
                slopes = self._torch.autograd.grad(
                    y, tensors, y.new_tensor(np.array(cotangent)), materialize_grads=True
                )
                return (jax.device_put(dict(zip(trained, map(_array, slopes), strict=True))),)

            run = jax.custom_vjp(lambda parameters: outputs(parameters))
            run.defvjp(lambda parameters: (outputs(parameters, record=True), None), backward)
            return run(parameters)

        return Tail(
            Partial(function), {name: self.trainable[name] for name in trained}, on_host=True
        )

    def _neck(self, trained: Sequence[str], inputs: np.ndarray) -> tuple[Any, Forward]:
        """The last submodule before the `trained` weights that all of the image passes through.

        Python cannot be entered in the middle. So the model runs on one image, and a hook gives
        that submodule the batch's features instead. Only trying shows where that is the same.
        """

        def forward(neck: Any, shape: tuple[int, ...], rows: np.ndarray) -> Any:
            if neck is None:
                return self._plainly(rows.reshape(-1, *shape))

            def swap(_: Any, given: tuple[Any, ...]) -> tuple[Any, ...]:
                return given[0].new_tensor(rows.reshape(-1, *shape)), *given[1:]

            with neck.register_forward_pre_hook(swap):
                return self._forward(self._tensor(inputs[:1]))

        self._load({})
        with self._evaluating(), self._torch.no_grad():
            expected = _array(self._plainly(inputs))[::-1]
            for neck, shape in self._called_before(trained, inputs)[::-1][:_MOST_TRIES]:
                with contextlib.suppress(Exception):  # whatever the user's code makes of the swap
                    rows = self._inputs_of([neck], inputs)[0][::-1].astype(np.float32)
                    if same_answers(_array(forward(neck, shape, rows)), expected):
                        return neck, functools.partial(forward, neck, shape)
        return None, functools.partial(forward, None, inputs.shape[1:])

    def _called_before(self, trained: Sequence[str], inputs: np.ndarray) -> list[Any]:
        """Submodules and their inputs' shapes, up to the first that has a trained weight itself."""
        if self.shape or isinstance(self._module, self._torch.jit.ScriptModule):
            return []
        with self._watching(list(self._module.modules())[1:], lambda x: x.shape[1:]) as calls:
            self._plainly(inputs[:1])
        first = self._parameters[trained[0]]
        holds = [any(x is first for x in module.parameters()) for module, _ in calls]
        return calls[: len(holds) - holds[::-1].index(True)] if any(holds) else []

    def _inputs_of(self, necks: list[Any], batch: np.ndarray) -> list[np.ndarray]:
        self._load({})
        inner = [neck for neck in necks if neck is not None]
        with self._watching(inner, _array) as calls, self._evaluating(), self._torch.no_grad():
            if inner:
                self._plainly(batch)
        found = dict(calls) | {None: batch}
        return [found[neck].reshape(len(batch), -1).astype(np.float16) for neck in necks]

    @contextlib.contextmanager
    def _watching(self, modules: list[Any], keep: Callable[[Any], Any]) -> Iterator[list[Any]]:
        """Each call of these modules, with what `keep` makes of its first argument."""
        calls = []

        def note(module: Any, given: tuple[Any, ...]) -> None:
            if given and self._torch.is_tensor(given[0]):
                calls.append((module, keep(given[0])))

        with contextlib.ExitStack() as hooks:
            for module in modules:
                if not isinstance(module, self._torch.jit.ScriptModule):
                    hooks.enter_context(module.register_forward_pre_hook(note))
            yield calls


def _array(tensor: Any) -> np.ndarray:
    return tensor.detach().float().cpu().numpy().copy()
