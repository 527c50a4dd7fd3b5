"""A subject is a data set with its network. A setting is a subject under one shift."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import stats

from detect_jax.core.tasks import Task
from detect_jax.data.dataset import fixed_order
from detect_jax.models.stack import StackSpec
from detect_jax.selection.retraining import Examples
from detect_jax.selection.study import attacks
from detect_jax.systems.system import System

SHIFTS = ("original", "corrupted", "adversarial", "label", "natural", "temporal")
TEST_POOLS = 4  # how many pools' worth of test data a subject needs at most
_LABEL_SKEW = 20


class SampleSizes(NamedTuple):
    training: int
    pool: int


@dataclasses.dataclass(frozen=True)
class Subject:
    """
    Attributes:
        test: In random order.
        corrupted: Gives the inputs of these rows of `test`, damaged.
        attack: With its size.
        foreign: For the natural and temporal shifts that it has, their data in random order.
    """

    task: Task
    network: StackSpec
    epochs: int
    training: Examples
    test: Examples
    corrupted: Callable[[np.ndarray, np.random.Generator], np.ndarray]
    attack: tuple[attacks.Attack, float]
    foreign: Mapping[str, Examples]


class Setting(NamedTuple):
    """The inputs that pools are drawn from."""

    examples: Examples
    shifted: np.ndarray  # bool [n]

    def pool_rows(self, size: int, random: np.random.Generator) -> np.ndarray:
        """Half and half. A fifth of each kind is always left out, so that repeats differ."""
        kinds = [np.flatnonzero(self.shifted == flag) for flag in (False, True)]
        half = min(size // 2, *(len(rows) * 4 // 5 for rows in kinds))
        halves = [random.choice(rows, half, replace=False) for rows in kinds]
        return random.permutation(np.concatenate(halves))


def setting_of(
    subject: Subject, system: System, shift: str, size: int, random: np.random.Generator
) -> Setting:
    """Up to `size` test inputs as they are, and as many others shifted: none appears twice."""
    count = len(subject.test.labels)
    kept = min(size, count // 2)
    spare = np.arange(kept, count)
    others = subject.test.rows(spare[:size])
    if shift == "corrupted":
        others = others._replace(inputs=subject.corrupted(spare[:size], random))
    elif shift == "adversarial":
        attack, strength = subject.attack
        others = attacks.attacked_in_thirds(attack, system, others, strength, random)
    elif shift == "label":
        skewed = skewed_rows(subject.test.labels[spare], min(size, len(spare) * 2 // 5), random)
        others = subject.test.rows(spare[skewed])
    elif shift != "original":
        others = subject.foreign[shift].rows(slice(size))
    examples = subject.test.rows(slice(kept)).joined(others)
    return Setting(examples, np.arange(len(examples.labels)) >= kept)


def skewed_rows(labels: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Rows that favour the rarest class, or the sharpest turn, twenty to one."""
    if labels.dtype.kind == "f":
        rank = stats.rankdata(np.abs(labels))
    else:
        _, place, counts = np.unique(labels, return_inverse=True, return_counts=True)
        rank = stats.rankdata(-counts, method="ordinal")[place]
    weights = _LABEL_SKEW ** (rank / max(np.ptp(rank), 1))
    return random.choice(len(labels), count, replace=False, p=weights / weights.sum())


def sample_of(examples: Examples, count: int) -> Examples:
    """At most `count`, in a random order that never changes."""
    return examples.rows(fixed_order(len(examples.labels))[:count])
