"""What the stages of a run share."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import pyarrow as pa

from detect_jax.core.store import RunStore
from detect_jax.core.tasks import Reference, Task
from detect_jax.engine.prober import Prober
from detect_jax.judges.base import Judge
from detect_jax.methods.detect.settings import DetectSettings
from detect_jax.spaces.base import EditSpace
from detect_jax.suite import schema


class Seeds(NamedTuple):
    """The seeds of one shard. An edit's `seed` is a row here, not a seed number."""

    number: np.ndarray
    styles: np.ndarray
    images: np.ndarray  # as saved, in 8 bits
    before: Reference
    margin: np.ndarray
    prediction: np.ndarray
    label: np.ndarray  # the judge's, or NaN

    def rows(self, rows: np.ndarray) -> "Seeds":
        return jax.tree.map(lambda column: column[rows], self)


@dataclasses.dataclass
class Context:
    space: EditSpace
    prober: Prober  # its system's outputs are already read by the task
    task: Task
    judge: Judge | None
    settings: DetectSettings
    store: RunStore
    is_valid: Callable[[np.ndarray], np.ndarray] | None = None  # a validator, on images
    costs: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    _not_finite: int = 0

    @functools.cached_property
    def units(self) -> np.ndarray:
        """[channels]: the raw size of a step of one."""
        if self.settings.units == "std":
            return self.space.deviations()
        return np.ones(self.space.channels.channels, np.float32)

    def ask(self, images: np.ndarray) -> np.ndarray:
        """The model's values on finished images, in float32 and outside the fast path."""
        assert self.prober.system is not None
        self.prober.queries += len(images)
        return self.counted(self.prober.system(images))

    def counted(self, values: np.ndarray) -> np.ndarray:
        """Notes how many rows hold NaN."""
        self._not_finite += int(np.isnan(values).any(axis=1).sum())
        return values

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started, queries, self._not_finite = time.perf_counter(), self.prober.queries, 0
        yield
        self.costs.append(
            {
                "stage": name,
                "queries": self.prober.queries - queries,
                "seconds": time.perf_counter() - started,
                "not_finite": self._not_finite,
            }
        )

    def commit(self, stage: str, name: str, tables: dict[str, pa.Table]) -> None:
        """Stores a shard, with what it cost."""
        costs = pa.Table.from_pylist(self.costs, schema.COSTS)
        self.store.write_shard(stage, name, {**tables, "costs": costs})
        self.costs.clear()


def original_path(seed: int) -> str:
    return f"images/{seed:06d}/original.png"
