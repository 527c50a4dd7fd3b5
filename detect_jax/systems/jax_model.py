"""JAX functions and NNX modules: fused into the engine's programs, with gradients."""

import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax.tree_util import Partial

from detect_jax.models.weights import fingerprint
from detect_jax.systems.preprocess import Preprocess
from detect_jax.systems.system import DevicePart, System, call_module


def jax_system(model: Callable[..., Any], **options: Any) -> System:
    if isinstance(model, nnx.Module):
        module = nnx.clone(model)
        module.eval()  # dropout and batch statistics would make a probe depend on its batch
        model = Partial(call_module, *nnx.split(module))
    elif not isinstance(model, Partial):
        model = Partial(model)
    part = DevicePart(model, Preprocess().updated(**options))
    return System(part, None, lambda image_shape: _fingerprint(part, image_shape))


def _fingerprint(part: DevicePart, image_shape: tuple[int, ...]) -> str:
    if weights := jax.tree.leaves(part):
        return fingerprint(weights)
    # A function that closes over its weights shows them, and itself, only in its trace.
    traced = jax.make_jaxpr(part)(jax.ShapeDtypeStruct((1, *image_shape), np.float32))
    return fingerprint(traced.consts, re.sub(r"0x[0-9a-f]+", "", str(traced.jaxpr)))
