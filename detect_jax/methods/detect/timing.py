"""Times the kinds of work that a run is made of, on a few items each."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from detect_jax.core.batches import images_per_batch, slices
from detect_jax.engine.prober import edits_at_once
from detect_jax.methods.detect import mining
from detect_jax.methods.detect.context import Context
from detect_jax.spaces.edits import Edits
from detect_jax.suite.seeds import Seeds
from detect_jax.systems.system import device_part

_LONG_ENOUGH = 0.5  # seconds of timing
_PIXELS_AT_ONCE = 2**22


class Stopwatch:
    """Counts what a run pays once, such as loading and tracing, apart from what is timed."""

    def __init__(self) -> None:
        self._started, self._left_out = time.perf_counter(), 0.0
        self.lap = 0.0

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started - self._left_out

    @contextlib.contextmanager
    def without_compilation(self) -> Iterator[None]:
        """The run will find these programs in the cache."""

        def listen(event: str, duration_secs: float, **details: Any) -> None:
            if event.endswith("backend_compile_duration"):
                self._left_out += duration_secs

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """The time spent inside does not count, and is kept as the `lap`."""
        started = self.seconds
        yield
        self.lap = self.seconds - started
        self._left_out += self.lap

    def each(self, work: Callable[[int], Any], most: int, batch: int = 1) -> float:
        """The seconds for one item, where `work` does as many as it is told.

        Fewer than a `batch` would be timed with its padding.
        """
        work(1)  # traces
        count = min(max(batch, 2), most)
        while True:
            with self.aside():
                work(count)
            if self.lap > _LONG_ENOUGH or count == most:
                return self.lap / count
            count = min(count * (4 if self.lap < _LONG_ENOUGH / 2 else 2), most)


class Rates(NamedTuple):
    """Seconds for one of each."""

    probe: float  # an edit, put to the model inside the engine
    case: float  # an edit, rendered, put to the model as its file, measured and stored
    answer: float  # of the model, to an image
    vote: float  # of a judge that is not costly


def rates(context: Context, seeds: Seeds, watch: Stopwatch) -> Rates:
    """Cases are written to the context's store."""
    screened, random = np.flatnonzero(mining.screened_channels(context)), np.random.default_rng(0)
    judge, precision = context.judge, context.settings.precision

    def edits(count: int) -> Edits:
        channels = screened[np.linspace(0, len(screened) - 1, count + 2).astype(int)[1:-1]]
        return Edits(np.zeros(count, int), channels, random.normal(size=count).astype(np.float32))

    def probes(count: int) -> None:
        context.prober.evaluate(seeds.styles, edits(count), precision=precision)

    def cases(count: int) -> None:
        spent = np.zeros(count, int)
        context.record_edits(seeds, edits(count), "confidence", _always, spent)

    def unseen(count: int) -> np.ndarray:
        """A judge's answers are remembered, so no image may come twice."""
        return seeds.images[:1] * random.uniform(0.9, 1, (count, 1, 1, 1)).astype(np.float32)

    few, batch = min(_most_timed(context), 128), batch_of(context)
    voting = judge.label if judge and not judge.costly else None
    return Rates(
        watch.each(probes, _most_timed(context), batch),
        watch.each(cases, few, batch),
        watch.each(lambda count: context.ask(unseen(count)), few, batch),
        watch.each(lambda count: voting(unseen(count)), few, batch) if voting else 0.0,
    )


def batch_of(context: Context) -> int:
    """The larger of the engine's batch and the model's own."""
    sides = device_part(context.system).preprocess.size or (1, 1)
    own = images_per_batch(max(context.space.image_shape[:2], sides), most=32)
    return max(edits_at_once(context.prober), own)


def _most_timed(context: Context) -> int:
    """A served model may charge for every query."""
    return 512 if context.system.traceable else 32


def seconds_to_draw(context: Context, watch: Stopwatch) -> float:
    """A whole image of a fresh seed."""

    def draw(count: int) -> None:
        height, width, _ = context.space.image_shape
        for part in slices(count, max(_PIXELS_AT_ONCE // (height * width), 1)):
            context.as_saved(context.space.styles(count + np.arange(count)[part]))

    return watch.each(draw, 128, edits_at_once(context.prober))


def _always(images: np.ndarray, *answers: Any) -> np.ndarray:
    return np.ones(len(images), bool)
