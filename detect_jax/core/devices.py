"""Runs a program on the rows of a batch, dealt out to all of this process's devices."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from detect_jax.core.batches import map_in_batches
from detect_jax.core.jit import tuned_jit

AXIS = "devices"
# From what all rows share, such as weights, and some rows, to a pytree with as many rows.
Program = Callable[..., Any]


def mesh() -> Mesh:
    return Mesh(np.array(jax.local_devices()), (AXIS,))


def count() -> int:
    return jax.local_device_count()


@functools.cache
def has_bfloat16() -> bool:
    """Whether the devices multiply it in hardware."""
    device, cpu = jax.local_devices()[0], Path("/proc/cpuinfo")
    if device.platform == "cpu":
        return cpu.exists() and "avx512_bf16" in cpu.read_text()
    capability = str(getattr(device, "compute_capability", ""))
    return device.platform == "tpu" or capability.partition(".")[0] not in ("", *"34567")


def everywhere(tree: Any) -> Any:
    return jax.device_put(tree, NamedSharding(mesh(), PartitionSpec()) if count() > 1 else None)


def by_row(rows: Any) -> Any:
    """A program that is traced for the whole batch is then divided by the compiler."""
    if count() == 1 or len(rows) % count():
        return rows
    return jax.device_put(rows, NamedSharding(mesh(), PartitionSpec(AXIS)))


def run(program: Program, shared: Any, *rows: Any) -> Any:
    """In full float32. Each device runs the very program that one alone would run on its share."""
    with jax.default_matmul_precision("highest"):
        return _compiled()(program, mesh() if count() > 1 else None, shared, *map(by_row, rows))


def map_rows(program: Program, shared: Any, size: int, *arrays: Any) -> Any:
    """`run`, on `size` rows at a time on each device."""
    # A CPU's cores wait for each other after every operation. A second batch fills those gaps.
    overlaps = jax.default_backend() == "cpu" and count() == 1 and len(arrays[0]) > size
    shared = everywhere(shared)
    streams = 2 if overlaps and not _loops_in_bfloat16(program, shared, size, arrays) else 1
    on_batch = functools.partial(run, program, shared)
    return map_in_batches(on_batch, size * count(), *arrays, streams=streams)


def _loops_in_bfloat16(program: Program, shared: Any, size: int, arrays: Sequence[Any]) -> bool:
    """Such a program has given wrong results when XLA ran it twice at once on a CPU."""

    def within(jaxpr: Jaxpr, is_looped: bool) -> bool:
        for step in jaxpr.eqns:
            if is_looped and any(getattr(x.aval, "dtype", 0) == jnp.bfloat16 for x in step.invars):
                return True
            loops = is_looped or step.primitive.name in ("scan", "while")
            if any(within(inner, loops) for inner in jaxprs_in_params(step.params)):
                return True
        return False

    with jax.default_matmul_precision("highest"):  # the call then finds this trace
        traced = _compiled().trace(program, None, shared, *(np.asarray(x[:size]) for x in arrays))
    return within(traced.jaxpr.jaxpr, False)


def _compiled() -> Any:
    return tuned_jit(_on_each, jax.default_backend(), static_argnums=(0, 1))


def _on_each(program: Program, devices: Mesh | None, shared: Any, *rows: Any) -> Any:
    if devices is None:
        return program(shared, *rows)
    specs = (PartitionSpec(), *[PartitionSpec(AXIS)] * len(rows))
    return jax.shard_map(
        program, mesh=devices, in_specs=specs, out_specs=PartitionSpec(AXIS), check_vma=False
    )(shared, *rows)
