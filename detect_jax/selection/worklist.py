"""The inputs to label, and what their labels say about the whole pool."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from detect_jax.selection import estimates
from detect_jax.selection.catalogue import METRICS
from detect_jax.selection.estimates import Estimate
from detect_jax.selection.pool import Pool


class Worklist(NamedTuple):
    """All [budget], in the order of rank. The field names are stored."""

    row: np.ndarray  # in the pool
    chosen_by: np.ndarray  # the metric, or "random" for those that are there for the estimate
    chance: np.ndarray  # NaN unless the metric draws with unequal chances

    def table(self) -> pa.Table:
        return pa.table({name: pa.array(x, from_pandas=True) for name, x in self._asdict().items()})

    @classmethod
    def from_table(cls, table: pa.Table) -> "Worklist":
        return cls(*(table[name].to_numpy(zero_copy_only=False) for name in cls._fields))


def choose(
    metric: str, pool: Pool, reference: Pool, budget: int, random_share: float, seed: int
) -> Worklist:
    """The metric's choices, and then a share of the budget drawn evenly from the others."""
    random = np.random.default_rng(seed)
    extra = 0 if metric == "random" else min(round(random_share * budget), budget - 1)
    choice = METRICS[metric].select(random, pool, reference, budget - extra)
    drawn = random.choice(np.delete(np.arange(len(pool)), choice.indices), extra, replace=False)
    chances = np.full(budget, np.nan)
    chances[: budget - extra] = np.nan if choice.chances is None else choice.chances
    chosen_by = np.repeat([metric, "random"], [budget - extra, extra])
    return Worklist(np.concatenate([choice.indices, drawn]), chosen_by, chances)


def estimate(work: Worklist, labelled: np.ndarray, wrong: np.ndarray, pool: int) -> dict[str, Any]:
    """The pool's accuracy and the `basis` of its interval, from flags [budget] of the worklist."""
    metric = work.chosen_by[0]
    drawn = (work.chosen_by == "random") & (metric != "random")
    faults, count = int(wrong.sum()), int(labelled.sum())
    # The estimator of unequal chances needs the draws in an unbroken run from the first.
    run = int(np.cumprod(labelled & np.isfinite(work.chance)).sum())
    if (drawn & labelled).any():
        basis, known = "random part", int((~drawn).sum())
        rest = estimates.from_even_sample(wrong[drawn & labelled], pool - known)
        seen, open_ = int(wrong[~drawn].sum()), int((~labelled & ~drawn).sum())
        likely = seen * known / max(known - open_, 1)
        found = estimates.with_known_part(rest, known, (likely, seen + open_, seen), pool)
    elif run:
        basis = "weighted"
        found = estimates.from_uneven_sample(wrong[:run], work.chance[:run], pool)
    elif METRICS[metric].representative and np.isnan(work.chance).all():
        basis = "random" if metric == "random" else "as if random"
        found = estimates.from_even_sample(wrong[labelled], pool)
    else:
        basis, found = "bounds", Estimate(1 - faults / count, 0, 1)
    # Whatever the sample suggests, the labels themselves are certain.
    certain = np.clip(found, (count - faults) / pool, 1 - faults / pool)
    return {**Estimate(*certain.tolist())._asdict(), "basis": basis}
