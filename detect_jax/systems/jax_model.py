"""JAX functions and NNX modules, fused into the engine's programs; and other Python functions."""

import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax.tree_util import Partial

from detect_jax.models.weights import fingerprint
from detect_jax.systems.preprocess import Preprocess
from detect_jax.systems.system import DevicePart, System, call_module, host_system, misfit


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
    if weights := jax.tree.leaves(part):
        return fingerprint(weights)
    # A function that closes over its weights shows them, and itself, only in its trace.
    traced = jax.make_jaxpr(part)(jax.ShapeDtypeStruct((1, *image_shape), np.float32))
    return fingerprint(traced.consts, re.sub(r"0x[0-9a-f]+", "", str(traced.jaxpr)))
