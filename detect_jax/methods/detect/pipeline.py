"""DETECT from seeds to cases (paper, Fig. 3), in shards that a later run picks up."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detect_jax.core import hosts
from detect_jax.core.batches import slices
from detect_jax.core.progress import progress_bar
from detect_jax.core.tasks import Task
from detect_jax.engine.prober import seeds_at_once
from detect_jax.methods.detect import boundary, judging, mining, voting
from detect_jax.methods.detect.context import Context
from detect_jax.suite import schema
from detect_jax.suite.corrections import Corrections
from detect_jax.suite.schema import column

_QUERIES_PER_SHARD = 20_000  # bounds what a stop can lose


class Results(NamedTuple):
    seeds: pa.Table
    cases: pa.Table
    attempts: pa.Table
    costs: pa.Table
    votes: voting.Ballots
    verdicts: dict[int, str]
    corrections: int


def detect(context: Context, numbers: np.ndarray) -> Results:
    """Tests the seeds `numbers` (rising), doing only the work that the store lacks."""

    def stored(stage: str, name: str, columns: pa.Schema) -> pa.Table:
        table = context.store.read_shards(stage, name, columns)
        return table.filter(pc.field("seed").isin(numbers))

    _mine(context, numbers, done=column(stored("mining", "seeds", schema.SEEDS), "seed"))
    seeds = stored("mining", "seeds", schema.SEEDS).sort_by("seed")
    labels = dict(zip(column(seeds, "seed").tolist(), column(seeds, "label"), strict=True))
    tested = column(seeds.filter(pc.field("status") == "tested"), "seed")
    mined, corrections = stored("mining", "cases", schema.CASES), Corrections.read(context.store)
    known = judging.judgements(context, mined, labels)
    mined = judging.with_votes(mined, known)
    judged = voting.verdicts(voting.ballots(mined, tested), context.settings.min_votes)
    verdicts = judged | {c: name for c, name in corrections.verdicts.items() if c in judged}

    wanted = _worth_exploring(context, stored("mining", "candidates", schema.CANDIDATES), verdicts)
    done = stored("boundary", "attempts", schema.ATTEMPTS)
    _explore(context, seeds, wanted.filter(~_among(wanted, done)))
    # More seeds can overturn a verdict, which leaves stored cases that are no longer wanted.
    attempts = stored("boundary", "attempts", schema.ATTEMPTS)
    explored = stored("boundary", "cases", schema.CASES)
    explored = explored.filter(_among(explored, wanted))
    known |= judging.judgements(context, explored, labels)

    cases = judging.with_verdicts(pa.concat_tables([mined, explored]), known, judged, labels)
    cases = _with_errors(corrections.applied(cases, labels), context.task)
    return Results(
        seeds,
        cases.sort_by([(key, "ascending") for key in ("seed", "oracle", "channel")]),
        attempts.filter(_among(attempts, wanted)),
        context.store.read_shards("*", "costs", schema.COSTS),
        voting.ballots(cases, tested),
        verdicts,
        len(corrections),
    )


def _with_errors(cases: pa.Table, task: Task) -> pa.Table:
    label = column(cases, "label")
    wrong = ~task.agrees(column(cases, "prediction_after"), label)
    return schema.with_columns(cases, wrong=np.ma.masked_array(wrong, np.isnan(label)).tolist())


def _mine(context: Context, numbers: np.ndarray, done: np.ndarray) -> None:
    shards = _my_shards(context, np.setdiff1d(numbers, done))
    with progress_bar("Screening and mining seeds", sum(map(len, shards))) as advance:
        for shard in shards:
            tables = mining.mine_shard(context, shard, advance)
            context.commit("mining", f"{shard[0]:06d}-{shard[-1]:06d}", tables)
    hosts.wait_for_all("mining")


def _worth_exploring(context: Context, candidates: pa.Table, verdicts: dict[int, str]) -> pa.Table:
    """The relevant channels. Without verdicts (DETECT*), every candidate."""
    settings = context.settings
    if not settings.uses("misclassification"):
        return candidates.slice(0, 0)
    if context.judge is None or not settings.uses("confidence"):
        return candidates
    relevant = [channel for channel, verdict in verdicts.items() if verdict == "relevant"]
    return candidates.filter(np.isin(column(candidates, "channel"), relevant))


def _explore(context: Context, seeds: pa.Table, wanted: pa.Table) -> None:
    shards = _my_shards(context, np.unique(column(wanted, "seed")))
    with progress_bar("Finding boundaries of seeds", sum(map(len, shards))) as advance:
        for shard in shards:
            inside = pc.field("seed").isin(shard)
            candidates = wanted.filter(inside)
            tables = boundary.explore_shard(context, seeds.filter(inside), candidates)
            # The same seeds come back with other channels when a run is extended.
            tag = hashlib.sha256(_pairs(candidates).tobytes()).hexdigest()[:8]
            context.commit("boundary", f"{shard[0]:06d}-{shard[-1]:06d}-{tag}", tables)
            advance(len(shard))
    hosts.wait_for_all("boundary")


def _my_shards(context: Context, numbers: np.ndarray) -> Sequence[np.ndarray]:
    # Every host must have read the store before any of them adds to it.
    hosts.wait_for_all("planning")
    mine = hosts.my_share(numbers)
    bounded = max(_QUERIES_PER_SHARD // mining.queries_per_seed(context), 1)
    return [mine[part] for part in slices(len(mine), min(seeds_at_once(context.prober), bounded))]


def _pairs(table: pa.Table) -> np.ndarray:
    return column(table, "seed") << 24 | column(table, "channel")


def _among(table: pa.Table, others: pa.Table) -> np.ndarray:
    return np.isin(_pairs(table), _pairs(others))
