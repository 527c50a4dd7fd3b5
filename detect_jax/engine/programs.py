"""The engine's compiled programs. Each loops over a fixed-shape table of batches.

The loop's length is an argument, so a half-empty table costs half, and one program serves every
number of edits. Looping inside XLA also reuses scratch memory, which a CPU would otherwise have
to map afresh for every batch.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from detect_jax.core.jit import tuned_jit
from detect_jax.engine.precision import Precision
from detect_jax.spaces.base import Renderer, to_unit_range
from detect_jax.spaces.edits import Edits
from detect_jax.systems.system import DevicePart

DEVICE_AXIS = "devices"


class Programs(NamedTuple):
    remember: Callable[..., Any]
    probe: Callable[..., jax.Array]
    gradient: Callable[..., jax.Array]
    forward: Callable[..., tuple[jax.Array, Any]]
    backward: Callable[..., jax.Array]


def programs_for(platform: str) -> Programs:
    """The functions below, jitted. Every Prober shares them, and so their compilations."""
    static = ("precision", "mesh")
    return Programs(
        tuned_jit(remember, platform, donate_argnames="memory"),
        tuned_jit(probe, platform, static_argnames=static),
        tuned_jit(gradient, platform, static_argnames=static),
        tuned_jit(forward, platform, static_argnames="precision"),
        tuned_jit(backward, platform),
    )


def _loop(step: Callable[[Any], Any], table: Any, count: jax.Array, results: Any = None) -> Any:
    """Runs `step` on the table's first `count` batches, and lays their results end to end."""
    # Jitting lets the shape query and the loop share one trace.
    step = jax.jit(step)
    if results is None:
        batches = len(jax.tree.leaves(table)[0])
        shapes = jax.eval_shape(step, jax.tree.map(lambda column: column[0], table))
        results = jax.tree.map(
            lambda s: jnp.zeros((batches * len(s), *s.shape[1:]), s.dtype), shapes
        )

    def body(index: jax.Array, results: Any) -> Any:
        def place(whole: jax.Array, part: jax.Array) -> jax.Array:
            return lax.dynamic_update_slice_in_dim(whole, part, index * len(part), axis=0)

        return jax.tree.map(place, results, step(jax.tree.map(lambda column: column[index], table)))

    return lax.fori_loop(0, count, body, results)


def _on_each_device(
    step: Callable[[Any, Any], Any], shared: Any, table: Any, counts: jax.Array, mesh: Mesh
) -> Any:
    """Runs `_loop` on every device, over its own run of the table's batches."""

    def local(shared: Any, table: Any, counts: jax.Array) -> Any:
        return _loop(functools.partial(step, shared), table, counts[0])

    if mesh.size == 1:
        return local(shared, table, counts)
    split = PartitionSpec(DEVICE_AXIS)
    specs = (PartitionSpec(), split, split)
    return jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)(
        shared, table, counts
    )


def remember(renderer: Renderer, table: jax.Array, count: jax.Array, memory: Any) -> Any:
    """Styles [batches, batch, channels] to what the renderer keeps of them, in `memory`."""
    with jax.default_matmul_precision("highest"):
        return _loop(renderer.remember, table, count, memory)


def probe(
    renderer: Renderer,
    system: DevicePart | None,
    memory: Any,
    eight_bit: jax.Array,
    table: Edits,
    counts: jax.Array,
    precision: Precision,
    mesh: Mesh,
) -> jax.Array:
    """Edits [batches, batch] to the system's results, or to images when there is no system."""

    def step(shared: Any, edits: Edits) -> jax.Array:
        renderer, system, memory, eight_bit = shared
        with jax.default_matmul_precision(precision.generator_matmul):
            images = to_unit_range(renderer.edit(memory, edits, precision.generator_dtype))
        images = jnp.where(eight_bit, jnp.round(images * 255) / 255, images)
        return images if system is None else precision.run(system, images)

    return _on_each_device(step, (renderer, system, memory, eight_bit), table, counts, mesh)


def gradient(
    renderer: Renderer,
    system: DevicePart,
    table: tuple[jax.Array, jax.Array],
    counts: jax.Array,
    precision: Precision,
    mesh: Mesh,
) -> jax.Array:
    """Styles [batches, batch, channels] to the gradients of an output's lead over a rival.

    The table has their indices [batches, batch, 2], with -1 where there is no rival.
    """

    def step(shared: Any, batch: tuple[jax.Array, jax.Array]) -> jax.Array:
        (renderer, system), (styles, output) = shared, batch

        def total(styles: jax.Array) -> jax.Array:
            with jax.default_matmul_precision(precision.generator_matmul):
                images = to_unit_range(renderer.synthesize(styles, precision.generator_dtype))
            outputs = precision.run(system, images).reshape(len(styles), -1)
            own, rival = jnp.take_along_axis(outputs, output, axis=1).T
            return (own - jnp.where(output[:, 1] < 0, 0, rival)).sum()

        return jax.grad(total)(styles)

    return _on_each_device(step, (renderer, system), table, counts, mesh)


def forward(
    renderer: Renderer, system: DevicePart, styles: jax.Array, precision: Precision
) -> tuple[jax.Array, Any]:
    """Styles to the inputs of a model on the host, and what `backward` needs to go on from it."""

    def inputs(styles: jax.Array) -> jax.Array:
        with jax.default_matmul_precision(precision.generator_matmul):
            images = to_unit_range(renderer.synthesize(styles, precision.generator_dtype))
        return precision.run(system, images)

    return jax.vjp(inputs, styles)


def backward(saved: Any, cotangent: jax.Array) -> jax.Array:
    """The host model's gradient by its inputs to the gradient by the styles."""
    return saved(cotangent)[0]
