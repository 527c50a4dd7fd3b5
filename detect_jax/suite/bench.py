"""What every generator of tests works with, and what it hands back."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from detect_jax.core.batches import images_per_batch, map_in_batches
from detect_jax.core.jit import tuned_jit
from detect_jax.core.store import RunStore
from detect_jax.core.tasks import Reference, Task
from detect_jax.judges.base import Judge
from detect_jax.systems.system import DevicePart, System, device_part
from detect_jax.validators.base import Validator

_MOST_IMAGES = 1024


class Seeds(NamedTuple):
    number: np.ndarray
    images: np.ndarray  # [n, h, w, c], in 8 bits
    values: np.ndarray  # the model's, [n, k]
    before: Reference
    label: np.ndarray  # the data's or the judge's, or NaN

    def rows(self, rows: Any) -> "Seeds":
        return jax.tree.map(lambda column: column[rows], self)

    def generators(self, stream: int = 0) -> list[np.random.Generator]:
        """One for each seed, so that its draws do not depend on which seeds run beside it."""
        return [np.random.default_rng([number, stream]) for number in self.number]


class Found(NamedTuple):
    """The candidates for cases. A seed may have any number of them."""

    row: np.ndarray  # of the seeds
    images: np.ndarray
    evaluations: np.ndarray
    case_columns: Mapping[str, np.ndarray] = {}
    seed_columns: Mapping[str, Any] = {}


class Search(NamedTuple):
    find: Callable[[Seeds], Found]
    seeds_at_once: int
    keeps_label: bool  # whether the method's changes are meant to leave the true label alone
    oracle: str = "misclassification"
    # Whether images, with the model's values on them, are what was sought. By default, flips.
    holds: Callable[[np.ndarray, np.ndarray, Seeds], np.ndarray] | None = None


@dataclasses.dataclass
class Bench:
    """The model under test, with all that a search may consult. Outputs are read by the task."""

    system: System
    task: Task
    store: RunStore
    others: tuple[System, ...] = ()
    judge: Judge | None = None
    validator: Validator | None = None
    validity_weight: float = 0.0
    queries: int = 0

    @property
    def guide(self) -> Validator | None:
        """The validator, if the search is to optimise for it too."""
        return self.validator if self.validity_weight else None

    def ask(self, images: np.ndarray) -> np.ndarray:
        self.queries += len(images)
        return values_of(self.system, images)

    def valid(self, images: np.ndarray) -> np.ndarray:
        return self.validator.accepts(images) if self.validator else np.ones(len(images), bool)

    def invalidity(self, images: np.ndarray) -> np.ndarray:
        """The penalty [n] of joint optimisation for a search without gradients: 0 if valid."""
        if self.guide is None:
            return np.zeros(len(images))
        past = (self.guide.scores(images) - self.guide.threshold) / self.guide.spread
        return self.validity_weight * np.arcsinh(np.maximum(past, 0))

    def flipped(self, images: np.ndarray, values: np.ndarray, seeds: Seeds) -> np.ndarray:
        return self.task.margin(values, seeds.before) < 0

    def alone_flipped(self, images: np.ndarray, values: np.ndarray, seeds: Seeds) -> np.ndarray:
        """Whether the model has left the seed's answer while another, if there is one, has not."""
        flips = self.flipped(images, values, seeds)
        if self.others and flips.any():
            rows = np.flatnonzero(flips)
            theirs = [values_of(other, images[rows]) for other in self.others]
            flips[rows] = self.any_keeps(theirs, seeds.before.rows(rows))
        return flips

    def any_keeps(self, theirs: list[np.ndarray], before: Reference) -> np.ndarray:
        return np.any([self.task.margin(values, before) >= 0 for values in theirs], axis=0)


def values_of(system: System, images: np.ndarray) -> np.ndarray:
    """As `system(images)`, in batches that are large enough for a whole population."""
    if not system.traceable:
        return system(images)
    part, run = device_part(system), tuned_jit(_run, jax.default_backend())
    size = images_per_batch(max(images.shape[1:3], part.preprocess.size or (1, 1)), _MOST_IMAGES)
    return map_in_batches(lambda batch: run(part, batch), size, images.astype(np.float32))


def _run(part: DevicePart, images: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return part(images)
