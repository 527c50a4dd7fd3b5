"""The Prober answers tables of edits. It alone owns batching, caching, devices and counting."""

import functools
import itertools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from detect_jax.core.batches import one_ahead, pad_rows, slices
from detect_jax.core.errors import InputError, require_choice, require_positive
from detect_jax.core.progress import Advance, ignore_progress
from detect_jax.engine import budget, programs, tables
from detect_jax.engine.precision import PRECISIONS, Precision
from detect_jax.engine.seed_memory import SeedMemory
from detect_jax.spaces.base import EditSpace
from detect_jax.spaces.edits import Edits, checked, no_edits, select
from detect_jax.spaces.generator import Generator, LatentSpace
from detect_jax.systems.system import DevicePart, System, device_part, finish_on_host, pull_back

_BATCHES_PER_CALL = 16
_RESULT_BYTES_PER_CALL = 2**23

logger = logging.getLogger(__name__)

Parts = Iterator[tuple[np.ndarray, np.ndarray]]


class Prober:
    """Evaluates edits of style channels as batched, fixed-shape XLA programs.

    Args:
        generator: Or any other edit space. Its weights are read once, here.
        system: The model under test. `render` needs none.
        fast: False renders every image whole, as the reference for the fast path.
        batch_size: Edits per batch on each device. By default it follows from the memory budget.
        memory_gb: What the engine may use on each device, besides the weights.
        devices: Where to run. By default, on all of this process's devices.

    Attributes:
        queries: How many images the system has been asked about, gradients included.

    Example:
        >>> generator = dj.load_generator("G.pkl")
        >>> prober = dj.Prober(generator, dj.load_system("M.onnx"))
        >>> prober.queries
        0
    """

    def __init__(
        self,
        generator: Generator | EditSpace,
        system: System | None = None,
        *,
        fast: bool = True,
        batch_size: int | None = None,
        memory_gb: float | None = None,
        devices: Sequence[jax.Device] | None = None,
    ) -> None:
        if not (system is None or isinstance(system, System)):
            raise InputError("The Prober takes a System; wrap the model with load_system.")
        for name, value in (("batch_size", batch_size), ("memory_gb", memory_gb)):
            require_positive(name, 1 if value is None else value)
        self.generator, self.queries = generator, 0
        devices = devices or jax.local_devices()
        platform = self._platform = devices[0].platform
        self._programs = programs.programs_for(platform)
        self._mesh = Mesh(np.array(devices), (programs.DEVICE_AXIS,))
        everywhere = self._everywhere = NamedSharding(self._mesh, PartitionSpec())
        space = LatentSpace(generator) if isinstance(generator, Generator) else generator
        self._fast, self._image_shape, self._footprint = fast, space.image_shape, space.footprint
        self._image_size = math.prod(space.image_shape)
        self._colour_only = space.channels.by_channel("colour_only")
        self._renderer = jax.device_put(space.renderer(platform, fast), everywhere)
        self._new_memory = functools.partial(
            SeedMemory, self._renderer, sharding=everywhere, platform=platform
        )
        limit = memory_gb * budget.GIGABYTE if memory_gb else budget.default_budget(devices[0])
        self._budget, self._given_batch = int(limit), batch_size
        self._take(system)

    def _take(self, system: System | None) -> None:
        """Puts the model on the devices, and sizes the batches for it."""
        part = device_part(system, self._image_shape) if system else None
        self.system, self._model = system, jax.device_put(part, self._everywhere)
        activations = budget.activation_bytes(self._model, self._image_shape)
        sizes = budget.choose_sizes(self._footprint, activations, self._budget, self._platform)
        self._batch = self._given_batch or sizes.batch
        self._gradient_batch = min(self._batch, sizes.gradient_batch)
        self._memory = self._new_memory(sizes.seeds, sizes.gradient_batch)
        if self._model is not None:
            image = jax.ShapeDtypeStruct((1, *self._image_shape), np.float32)
            self._result_size = jax.eval_shape(DevicePart.__call__, self._model, image).size
        vars(self).pop("_output_count", None)

    def evaluate(
        self,
        styles: ArrayLike,
        edits: Edits | None = None,
        *,
        precision: str = "float32",
        eight_bit: bool = False,
        progress: Advance = ignore_progress,
    ) -> np.ndarray:
        """The system's outputs [edits, outputs] on edited images.

        Args:
            styles: [seeds, channels].
            edits: Without them, each seed is evaluated as it is.
            precision: "float32", "mixed" (an edit's change in bfloat16) or "bfloat16".
            eight_bit: Rounds the images as a PNG file would.
            progress: Called with the number of edits done since its last call.

        Example:
            >>> generator = dj.load_generator("G.pkl")
            >>> prober = dj.Prober(generator, dj.load_system("M.onnx"))
            >>> styles = generator.styles(np.random.randn(2, generator.z_dim))
            >>> edits = dj.Edits(seed=[0, 0, 1], channel=[5, 7, 5], delta=[10, -10, 10])
            >>> len(prober.evaluate(styles, edits)), prober.queries
            (3, 3)
        """
        system = self._required_system()

        def finish(results: np.ndarray) -> np.ndarray:
            outputs = finish_on_host(system, results)
            self.queries += len(outputs)
            progress(len(outputs))
            return outputs

        options = (self._model, self._result_size, self._precision(precision), eight_bit)
        return self._probe(styles, edits, finish, *options)

    def render(self, styles: ArrayLike, edits: Edits | None = None) -> np.ndarray:
        """Edited images [edits, h, w, c] in [0, 1]; without edits, the seeds' own images.

        Example:
            >>> generator = dj.load_generator("G.pkl")
            >>> styles = generator.styles(np.random.randn(2, generator.z_dim))
            >>> sweep = dj.Edits(seed=[0] * 5, channel=[7] * 5, delta=np.linspace(-10, 10, 5))
            >>> len(dj.Prober(generator).render(styles, sweep))
            5
        """
        options = (None, self._image_size, PRECISIONS["float32"], False)
        return self._probe(styles, edits, lambda images: images, *options)

    def gradient(
        self,
        styles: ArrayLike,
        output: ArrayLike = 0,
        *,
        rival: ArrayLike | None = None,
        precision: str = "float32",
        progress: Advance = ignore_progress,
    ) -> np.ndarray:
        """The gradient [n, channels] of one output by styles [n, channels].

        Args:
            output: The index of the output, for all rows or for each [n].
            rival: That of another output, which is subtracted from it.

        Example:
            >>> generator = dj.load_generator("G.pkl")
            >>> prober = dj.Prober(generator, dj.load_system("M.onnx"))
            >>> styles = generator.styles(np.random.randn(2, generator.z_dim))
            >>> prober.gradient(styles, output=0).shape == styles.shape
            True
        """
        system = self._required_system()
        if not system.has_gradients:
            raise InputError("This model is a black box without gradients; use finite differences.")
        rows, bits = self._checked_styles(styles), self._precision(precision)
        index = np.full((len(rows), 2), -1, np.int32)
        index[:, 0], index[:, 1] = output, -1 if rival is None else rival
        given = index[:, : 1 + (rival is not None)]
        if ((given < 0) | (given >= self._output_count)).any():
            raise InputError(f"The model's outputs are numbered 0 to {self._output_count - 1}.")
        gradients = np.empty_like(rows)
        parts = self._fused_gradients if system.traceable else self._chained_gradients
        for done, values in self._halving(
            len(rows), lambda left: parts(rows[left], index[left], bits)
        ):
            gradients[done] = values
            self.queries += len(done)
            progress(len(done))
        return gradients

    @functools.cached_property
    def _output_count(self) -> int:
        system = self._required_system()
        return (
            self._result_size if system.traceable else math.prod(self._no_results(False).shape[1:])
        )

    def _fused_gradients(self, styles: np.ndarray, output: np.ndarray, bits: Precision) -> Parts:
        def launch(table: tables.Table) -> jax.Array:
            columns = (styles[table.rows], output[table.rows])
            return self._programs.gradient(
                self._renderer, self._model, columns, table.counts, bits, self._mesh
            )

        calls = self._tables([np.arange(len(styles))], self._gradient_batch, styles.shape[1])
        return tables.pipelined(calls, launch)

    def _chained_gradients(self, styles: np.ndarray, output: np.ndarray, bits: Precision) -> Parts:
        """While the host differentiates one batch, the device renders the next."""
        size = self._gradient_batch * self._mesh.size
        by_row = NamedSharding(self._mesh, PartitionSpec(programs.DEVICE_AXIS))

        def placed(rows: np.ndarray) -> jax.Array:
            return jax.device_put(pad_rows(rows, size), by_row)

        def rendered(part: slice) -> tuple[np.ndarray, jax.Array, Any]:
            batch = (self._renderer, self._model, placed(styles[part]), bits)
            return np.arange(part.start, part.stop), *self._programs.forward(*batch)

        def chained(rows: np.ndarray, inputs: jax.Array, saved: Any) -> tuple[np.ndarray, Any]:
            real = np.asarray(inputs)[: len(rows)]
            cotangent = pull_back(self._required_system(), real, output[rows])
            return rows, self._programs.backward(saved, placed(cotangent))

        batches = one_ahead(map(rendered, slices(len(styles), size)))
        for rows, gradients in one_ahead(itertools.starmap(chained, batches)):
            yield rows, np.asarray(gradients)[: len(rows)]

    def _probe(
        self,
        styles: ArrayLike,
        edits: Edits | None,
        finish: Callable[[np.ndarray], np.ndarray],
        *options: Any,
    ) -> np.ndarray:
        styles = self._checked_styles(styles)
        shape = (len(styles), len(self._colour_only))
        edits = checked(no_edits(*shape) if edits is None else edits, *shape)
        if not len(edits.seed):
            return self._no_results(options[0] is None)

        def parts(left: np.ndarray) -> Parts:
            for rows, result in self._run(styles, select(edits, left), *options):
                yield rows, finish(result)

        return tables.in_row_order(self._halving(len(edits.seed), parts), len(edits.seed))

    def _halving(self, count: int, parts: Callable[[np.ndarray], Parts]) -> Parts:
        """Runs `parts` on all rows, and on those left with half the batch if memory runs out."""
        waiting = np.ones(count, bool)
        while len(left := np.flatnonzero(waiting)):
            try:
                for rows, values in parts(left):
                    waiting[left[rows]] = False
                    yield left[rows], values
            except (MemoryError, jax.errors.JaxRuntimeError) as error:
                if not budget.is_out_of_memory(error):
                    raise
                if self._batch == self._memory.capacity == 1:
                    raise InputError(
                        "One image at a time does not fit in the device's memory. Use a larger "
                        "device or engine.precision=bfloat16; the same command then resumes."
                    ) from error
                self._halve()

    def _halve(self) -> None:
        sizes = (self._batch, self._gradient_batch, self._memory.capacity)
        self._batch, self._gradient_batch, seeds = (max(size // 2, 1) for size in sizes)
        self._memory = self._new_memory(seeds, self._gradient_batch)
        logger.warning("Out of memory; going on with batches of %d.", self._batch)

    def _run(
        self,
        styles: np.ndarray,
        edits: Edits,
        model: DevicePart | None,
        result_size: int,
        precision: Precision,
        eight_bit: bool,
    ) -> Parts:
        seeds, seed_of_row = np.unique(edits.seed, return_inverse=True)
        slots = np.zeros(len(styles), np.int32)

        def calls() -> Iterator[tables.Table]:
            for held in slices(len(seeds), self._memory.capacity):
                slots[seeds[held]] = self._memory.hold(styles[seeds[held]])
                rows = np.flatnonzero((seed_of_row >= held.start) & (seed_of_row < held.stop))
                # A batch runs from its earliest layer on, so like layers go together.
                rows = rows[np.argsort(edits.channel[rows], kind="stable")]
                colour_only = self._colour_only[edits.channel[rows]]
                yield from self._tables(
                    [rows[~colour_only], rows[colour_only]], self._batch, result_size
                )

        def launch(table: tables.Table) -> jax.Array:
            batch = select(edits, table.rows)
            shared = (self._renderer, model, self._memory.values, np.bool_(eight_bit))
            columns = batch._replace(seed=slots[batch.seed])
            return self._programs.probe(*shared, columns, table.counts, precision, self._mesh)

        return tables.pipelined(calls(), launch)

    def _tables(
        self, groups: list[np.ndarray], batch: int, row_size: int
    ) -> Iterator[tables.Table]:
        fitting = math.ceil(_RESULT_BYTES_PER_CALL / (4 * batch * row_size))
        return tables.tables(groups, batch, min(fitting, _BATCHES_PER_CALL), self._mesh.size)

    def _no_results(self, as_images: bool) -> np.ndarray:
        images = np.zeros((0, *self._image_shape), np.float32)
        return images if as_images else self._required_system()(images)

    def _precision(self, name: str) -> Precision:
        require_choice("precision", name, PRECISIONS)
        # The plain path is the reference, and rounding a whole image would drown a small step.
        return PRECISIONS[name if self._fast else "float32"]

    def _required_system(self) -> System:
        if self.system is None:
            raise InputError("This Prober has no model; make it with Prober(generator, system).")
        return self.system

    def _checked_styles(self, styles: ArrayLike) -> np.ndarray:
        rows = np.asarray(styles, np.float32)
        if rows.shape[1:] != (channels := len(self._colour_only) + self._footprint.attached,):
            raise InputError(
                f"Styles have shape {rows.shape}; this generator takes [n, {channels}]."
            )
        return rows


def seeds_at_once(prober: Prober) -> int:
    """Work on this many seeds at a time, and their features are computed only once."""
    return prober._memory.capacity


def edits_at_once(prober: Prober) -> int:
    """Fewer edits than this take as long."""
    return prober._batch * prober._mesh.size


def replace_system(prober: Prober, system: System) -> None:
    """For a run that learns from rendered samples how its model's outputs are to be read."""
    prober._take(system)
