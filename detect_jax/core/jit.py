"""Compiles programs with the XLA options that suit each backend."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

_CPU_OPTIONS: dict[str, Any] = {
    # Keeps optimization barriers until fusion. Without them a cheap pass is fused across a
    # reshape, and its loop is no longer vectorised.
    "xla_disable_hlo_passes": "cse_barrier_expander",
    # Left alone, YNNPACK pulls whole convolutions into a later reduction and runs them far slower.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_cpu_prefer_vector_width": 512,
}


@functools.cache
def tuned_jit(program: Callable[..., Any], platform: str, **jit_options: Any) -> Callable[..., Any]:
    return jax.jit(program, compiler_options=_options(platform), **jit_options)


@functools.cache
def _options(platform: str) -> dict[str, Any] | None:
    if platform != "cpu":
        return None
    # These are XLA's debug options, so a release may drop one. That must cost speed only.
    return {name: value for name, value in _CPU_OPTIONS.items() if _accepted(name, value)}


def _accepted(name: str, value: Any) -> bool:
    def trial(x: jax.Array) -> jax.Array:
        return jax.lax.optimization_barrier(x + 1) * 2

    try:
        one = jax.device_put(np.float32(1), jax.local_devices(backend="cpu")[0])
        jax.jit(trial, compiler_options={name: value})(one)
    except jax.errors.JaxRuntimeError:
        return False
    return True
