"""The protocol of a test generator that searches from each seed, and the loop that runs one.

Such a method gives a `Search`. All that follows a proposal is done here, the same for all, and
tests/suite/test_contract.py holds every registered generator to it.
"""

import collections
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detect_jax.core import older_runs
from detect_jax.core.progress import Advance
from detect_jax.core.store import RunStore
from detect_jax.suite import schema
from detect_jax.suite.cases import Oracle, record, with_errors
from detect_jax.suite.corrections import Corrections
from detect_jax.suite.harness import Harness, Shard
from detect_jax.suite.schema import column
from detect_jax.suite.seeds import STATUSES, Seeds, labels_by_seed, prepare_seeds, seed_table
from detect_jax.suite.summary import case_figures, run_figures

# Seed numbers to their images [n, h, w, c] in [0, 1] and labels [n], NaN where unknown.
SeedReader = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_STAGE = "search"


class Proposals(NamedTuple):
    """Images that may be cases. A seed may have any number of them."""

    row: np.ndarray  # [n], of the seeds
    images: np.ndarray  # [n, h, w, c] in [0, 1]
    evaluations: np.ndarray  # [n]: the queries spent on each
    case_columns: Mapping[str, np.ndarray] = {}  # the method's own, [n] each
    seed_columns: Mapping[str, Any] = {}  # and [seeds] each


class Search(NamedTuple):
    """`find` is given only tested seeds. It counts its queries on the harness and saves nothing."""

    find: Callable[[Seeds], Proposals]
    seeds_at_once: int
    keeps_label: bool  # whether the method's changes are meant to leave the true label alone
    oracle: str = "misclassification"
    holds: Oracle | None = None  # checked on the saved files; by default, that the model flips


def stored_seeds(store: RunStore) -> pa.Table:
    return store.read_shards(_STAGE, "seeds", schema.SEEDS)


def stored_cases(store: RunStore) -> pa.Table:
    """As the search left them, before any review."""
    return store.read_shards(_STAGE, "cases", schema.CASES)


def generate(
    harness: Harness, search: Search, read: SeedReader, numbers: np.ndarray
) -> dict[str, Any]:
    """Tests the seeds that the store lacks, writes both tables, and returns their summary."""

    def shard(numbers: np.ndarray, _: Advance) -> Shard:
        with harness.stage(_STAGE):
            everyone, status = prepare_seeds(harness, numbers, *read(numbers), skip_wrong=True)
            seeds, cases = seed_table(everyone, status), schema.CASES.empty_table()
            if (tested := status == "tested").any():
                found = search.find(everyone.rows(tested))
                if len(found.row):
                    cases = _cases(harness, search, everyone.rows(tested), found)
                places = pa.array(np.cumsum(tested) - 1, mask=~tested)
                for name, own in found.seed_columns.items():
                    seeds = seeds.append_column(name, pa.array(own, from_pandas=True).take(places))
        return f"{numbers[0]:06d}", {"seeds": seeds, "cases": cases}

    store, wanted = harness.store, pc.field("seed").isin(numbers)
    waiting = numbers[~np.isin(numbers, column(stored_seeds(store), "seed"))]
    if len(waiting) and store.is_older():  # it was stopped while it was being extended
        raise older_runs.unfinished(store)
    harness.in_shards(_STAGE, "Searching from seeds", waiting, search.seeds_at_once, shard)
    seeds = stored_seeds(store).filter(wanted).sort_by("seed")
    cases = stored_cases(store).filter(wanted).sort_by("seed")
    if corrections := Corrections.read(store):
        cases = schema.with_columns(cases, judge_label=column(cases, "label"))
        cases = with_errors(corrections.applied(cases, labels_by_seed(seeds)), harness.task)
    store.write_table("seeds", seeds)
    store.write_table("cases", cases)

    costs = store.read_shards(_STAGE, "costs", schema.COSTS)
    # A flip is no fault if the image is an artefact, or if its label shows the new answer right.
    flips = [row for row in cases.to_pylist() if row["flipped"] and row["valid"] is not False]
    return {
        **run_figures(seeds, STATUSES, cases, costs),
        **case_figures(cases),
        "faulty_seeds": len({row["seed"] for row in flips if row["wrong"] is not False}),
        "seconds": round(float(column(costs, "seconds").sum()), 3),
        **({"corrections": len(corrections)} if corrections else {}),
    }


def _cases(harness: Harness, search: Search, seeds: Seeds, found: Proposals) -> pa.Table:
    """The proposals whose files satisfy the oracle, labelled."""
    turns: dict[int, Any] = collections.defaultdict(itertools.count)
    cases, rows, images = record(
        harness,
        seeds.rows(found.row),
        found.images,
        search.holds or harness.flipped,
        lambda row: f"case_{next(turns[found.row[row]])}",
        oracle=search.oracle,
        evaluations=found.evaluations + 1,
    )
    valid = np.array([each is not False for each in cases["valid"].to_pylist()], bool)
    label = np.where(valid & search.keeps_label, seeds.label[found.row[rows]], np.nan)
    if harness.judge and valid.any():
        label[valid] = harness.judge.label(images[valid])
    cases = with_errors(schema.with_columns(cases, label=label), harness.task)
    for name, own in found.case_columns.items():
        cases = cases.append_column(name, pa.array(own[rows], from_pandas=True))
    return cases
