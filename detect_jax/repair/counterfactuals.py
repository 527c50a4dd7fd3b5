"""Which of a suite's cases repair a model, and which are held out to test it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detect_jax.core.errors import InputError
from detect_jax.data import png
from detect_jax.spaces.photos.reading import Fit, Shape
from detect_jax.suite.schema import column
from detect_jax.suite.stored import Suite

_IS_SWAP = (pc.field("oracle") == "confidence") & (pc.field("verdict") == "spurious")


class Counterfactuals(NamedTuple):
    training: pa.Table
    validation: pa.Table  # decides when to stop, or which recipe to take
    test: pa.Table

    @property
    def counts(self) -> dict[str, int]:
        return {name: len(part) for name, part in self._asdict().items()}


def usable(suite: Suite) -> pa.Table:
    """The paper's: spurious cases, and those at a boundary."""
    return suite.cases.filter((pc.field("oracle") != "confidence") | _IS_SWAP)


def split_by_seed(
    cases: pa.Table, held_out: float, seed: int, needed: bool = True
) -> Counterfactuals:
    """A seed's cases are near copies of each other, so they stay together.

    Args:
        needed: If not, too few seeds all go into training.
    """
    seeds = np.random.default_rng(seed).permutation(np.unique(column(cases, "seed")))
    if len(seeds) < 3:
        if not needed:
            return Counterfactuals(cases, cases[:0], cases[:0])
        raise InputError(
            f"The suite has spurious or boundary cases from {len(seeds)} seeds, and a repair needs "
            "3. Make it with more seeds."
        )
    test = int(np.clip(round(held_out * len(seeds)), 1, len(seeds) - 2))
    parts = np.split(seeds, [test, test + max((len(seeds) - test) // 8, 1)])
    return Counterfactuals(*(cases.filter(pc.field("seed").isin(part)) for part in parts[::-1]))


def read_cases(
    suite: Suite, cases: pa.Table, name: str, rows: tuple[int, int] | None, fit: Fit, shape: Shape
) -> np.ndarray:
    """The uint8 images of the column `name`. `rows` are kept: photos lack a generator's bars."""
    paths = suite.paths(cases, name)
    return np.stack([fit(png.read_bytes(path)[slice(*rows or (None,))], shape) for path in paths])
