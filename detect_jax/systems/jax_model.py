"""JAX functions and NNX modules, fused into the engine's programs; and other Python functions."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax.tree_util import Partial

from detect_jax.models.weights import fingerprint, trace_fingerprint
from detect_jax.systems.answers import answers_fingerprint, fixed_inputs, host_system
from detect_jax.systems.preprocess import Preprocess
from detect_jax.systems.system import DevicePart, System, call_module, misfit

_PLAIN = int | float | str | tuple
_FLAX_SETTINGS = ("strides", "padding", "kernel_dilation", "epsilon", "num_heads", "num_groups")


def jax_system(
    model: Callable[..., Any], class_names: tuple[str, ...] = (), **options: Any
) -> System:
    preprocess = Preprocess().updated(**options)
    if isinstance(model, nnx.Module):
        module = nnx.clone(model)
        module.eval()  # dropout and batch statistics would make a probe depend on its batch
        model = Partial(call_module, *nnx.split(module))
    if isinstance(model, Partial):
        return System(DevicePart(model, preprocess), None, _fingerprint, class_names)
    # Only a trace at the real size shows whether JAX can follow a bare function.
    black_box = host_system(_PythonModel(model), preprocess, class_names)
    part = DevicePart(Partial(model), preprocess)
    return System(part, None, _fingerprint, class_names, _if_untraceable=black_box)


class _PythonModel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, inputs: np.ndarray) -> Any:
        try:
            outputs = self._function(np.array(inputs))  # a copy, which it may write to
        except (TypeError, ValueError) as error:
            raise misfit(inputs.shape, error) from error
        return outputs if isinstance(outputs, dict) else np.asarray(outputs)


def _fingerprint(system: System, image_shape: tuple[int, ...]) -> str:
    part = system._device
    if not (weights := jax.tree.leaves(part)):
        # A function that closes over its weights shows them, and itself, only in its trace.
        sample = fixed_inputs(system, image_shape)[:1]
        traced = jax.make_jaxpr(part)(sample)
        return trace_fingerprint(traced)
    numbers = fingerprint(weights)
    if (module := part.module) is None:
        return answers_fingerprint(system, image_shape, numbers)
    settings = f"{numbers} {_changed_fields(part.preprocess)} {_settings_of(module)}"
    return fingerprint((), settings)


def _settings_of(module: nnx.Module) -> Any:
    """What decides its answers beside the weights, without what changes with Flax's version."""
    if dataclasses.is_dataclass(spec := getattr(module, "spec", None)):
        return _changed_fields(spec)
    return [
        (path, name, getattr(value, "__name__", value))
        for path, layer in nnx.iter_modules(module)
        for name, value in sorted(vars(layer).items())
        if name in _FLAX_SETTINGS or not type(layer).__module__.startswith("flax.")
        if isinstance(value, _PLAIN) or (callable(value) and hasattr(value, "__name__"))
        if not (name.startswith("_") or " at 0x" in repr(getattr(value, "__name__", value)))
    ]


def _changed_fields(settings: Any) -> dict[str, Any]:
    """A field that a later release adds, with a default that changes nothing, changes no hash."""
    values = {field: getattr(settings, field.name) for field in dataclasses.fields(settings)}
    return {field.name: value for field, value in values.items() if value != field.default}
