"""DETECT from seeds to cases (paper, Fig. 3), in shards that a later run picks up."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detect_jax.core.progress import Advance
from detect_jax.engine.prober import seeds_at_once
from detect_jax.methods.detect import boundary, mining
from detect_jax.methods.detect.context import Context
from detect_jax.methods.detect.screening import lowest_of_each
from detect_jax.methods.detect.shortlist import SENSITIVITIES, Shortlist, shortlist
from detect_jax.suite import judging, schema, voting
from detect_jax.suite.cases import with_errors
from detect_jax.suite.corrections import Corrections
from detect_jax.suite.harness import Shard
from detect_jax.suite.schema import column
from detect_jax.suite.seeds import labels_by_seed

_QUERIES_PER_SHARD = 20_000  # bounds what a stop can lose


class Results(NamedTuple):
    seeds: pa.Table
    cases: pa.Table
    attempts: pa.Table
    candidates: pa.Table
    votes: voting.Ballots
    verdicts: dict[int, str]
    voted: dict[int, str]  # the verdicts of the votes alone, which R_relevance counts
    waiting: int  # candidates, or seeds, that are still to be mined


def detect(context: Context, numbers: np.ndarray, finding_only: bool = False) -> Results:
    """Tests the seeds `numbers` (rising), doing only the work that the store lacks.

    With `finding_only`, mining waits if the finding does not rest on it.
    """

    def stored(stage: str, name: str, columns: pa.Schema) -> pa.Table:
        table = context.store.read_shards(stage, name, columns)
        return table.filter(pc.field("seed").isin(numbers))

    done = column(stored("mining", "seeds", schema.SEEDS), "seed")
    for some, channels in _rounds(context, numbers):
        _mine(context, np.setdiff1d(some, done), channels)
    seeds = stored("mining", "seeds", schema.SEEDS).sort_by("seed")
    waiting = stored("mining", "waiting", schema.CANDIDATES)
    waiting = waiting.filter(~_among(waiting, stored("mining", "candidates", schema.CANDIDATES)))
    if len(waiting) and not finding_only:
        _mine_waiting(context, seeds, waiting)
        waiting = waiting.slice(0, 0)
    labels = labels_by_seed(seeds)
    asking = (labels, context.space.image_shape, context.settings.min_votes)
    tested = column(seeds.filter(pc.field("status") == "tested"), "seed")
    mined, corrections = stored("mining", "cases", schema.CASES), Corrections.read(context.store)
    known = judging.judgements(context, mined, *asking)
    mined = judging.with_votes(mined, known)
    judged = voting.verdicts(voting.ballots(mined, tested), context.settings.min_votes)
    voted = _corrected(judged, corrections)
    if context.decided is not None:
        judged = dict.fromkeys(judged, "unknown") | context.decided
    verdicts = _corrected(judged, corrections)

    candidates = stored("mining", "candidates", schema.CANDIDATES)
    if context.is_sparing:  # in one order, whichever of them are mined
        candidates = pa.concat_tables([candidates, waiting])
        candidates = candidates.take(np.argsort(_pairs(candidates)))
    wanted = _worth_exploring(context, candidates, verdicts)
    tried = stored("boundary", "attempts", schema.ATTEMPTS)
    _explore(context, seeds, wanted.filter(~_among(wanted, tried)))
    # More seeds can overturn a verdict, which leaves stored cases that are no longer wanted.
    attempts = stored("boundary", "attempts", schema.ATTEMPTS)
    explored = stored("boundary", "cases", schema.CASES)
    explored = explored.filter(_among(explored, wanted))
    known |= judging.judgements(context, explored, *asking)

    cases = judging.with_verdicts(pa.concat_tables([mined, explored]), known, judged, labels)
    if context.labels is not None:
        cases = judging.with_seed_labels(cases, labels)
    cases = with_errors(corrections.applied(cases, labels), context.task)
    return Results(
        seeds,
        cases.sort_by([(key, "ascending") for key in ("seed", "oracle", "channel")]),
        attempts.filter(_among(attempts, wanted)),
        candidates,
        voting.ballots(cases, tested),
        verdicts,
        voted,
        len(waiting),
    )


def _corrected(verdicts: dict[int, str], corrections: Corrections) -> dict[int, str]:
    return verdicts | {c: name for c, name in corrections.verdicts.items() if c in verdicts}


def _worth_exploring(context: Context, candidates: pa.Table, verdicts: dict[int, str]) -> pa.Table:
    """The relevant channels. Without verdicts (DETECT*), every candidate.

    Labelled photos make few channels relevant, so there the spurious ones are explored too.
    """
    settings = context.settings
    if not settings.uses("misclassification"):
        return candidates.slice(0, 0)
    if (context.judge or context.labels is not None) and settings.uses("confidence"):
        kinds = ("relevant",) if context.labels is None else ("relevant", "spurious")
        channels = [channel for channel, verdict in verdicts.items() if verdict in kinds]
        candidates = candidates.filter(np.isin(column(candidates, "channel"), channels))
    if not context.is_sparing:
        return candidates
    seed, margin = column(candidates, "seed"), column(candidates, "margin")
    nearest = lowest_of_each(seed, margin, settings.boundary.per_seed)
    return candidates.filter(nearest & ~np.isnan(margin))


def _rounds(context: Context, numbers: np.ndarray) -> Iterator[tuple[np.ndarray, Shortlist | None]]:
    """Seeds with the channels to screen on them. A round is planned once the last is stored."""
    if not context.shortlists:
        yield numbers, None
        return
    start = 0
    while start < len(numbers):
        earlier = context.store.read_shards("mining", "sensitivities", SENSITIVITIES)
        earlier = earlier.filter(np.isin(column(earlier, "seed"), numbers[:start])).sort_by("seed")
        channels = shortlist(earlier, mining.screened_channels(context))
        yield numbers[start : start + channels.seeds], channels
        start += channels.seeds


def _mine(context: Context, numbers: np.ndarray, channels: Shortlist | None) -> None:
    def shard(some: np.ndarray, advance: Advance) -> Shard:
        return f"{some[0]:06d}-{some[-1]:06d}", mining.mine_shard(context, some, advance, channels)

    title = "Screening seeds" if context.is_sparing else "Screening and mining seeds"
    title += f" on {channels.kept.sum():,} channels" if channels else ""
    context.in_shards("mining", title, numbers, _shard_size(context, channels), shard)


def _mine_waiting(context: Context, seeds: pa.Table, waiting: pa.Table) -> None:
    def shard(some: np.ndarray, advance: Advance) -> Shard:
        inside = pc.field("seed").isin(some)
        tables = mining.mine_waiting(context, seeds.filter(inside), waiting.filter(inside), advance)
        return f"{some[0]:06d}-{some[-1]:06d}-cases", tables

    numbers = np.unique(column(waiting, "seed"))
    context.in_shards("mining", "Mining seeds", numbers, _shard_size(context), shard)


def _explore(context: Context, seeds: pa.Table, wanted: pa.Table) -> None:
    def shard(some: np.ndarray, _: Advance) -> Shard:
        inside = pc.field("seed").isin(some)
        candidates = wanted.filter(inside)
        tables = boundary.explore_shard(context, seeds.filter(inside), candidates)
        # The same seeds come back with other channels when a run is extended.
        tag = hashlib.sha256(_pairs(candidates).tobytes()).hexdigest()[:8]
        return f"{some[0]:06d}-{some[-1]:06d}-{tag}", tables

    numbers, size = np.unique(column(wanted, "seed")), _shard_size(context)
    context.in_shards("boundary", "Finding boundaries of seeds", numbers, size, shard)


def _shard_size(context: Context, channels: Shortlist | None = None) -> int:
    bounded = max(_QUERIES_PER_SHARD // (mining.queries_per_seed(context, channels) or 1), 1)
    return min(seeds_at_once(context.prober), bounded)


def _pairs(table: pa.Table) -> np.ndarray:
    return column(table, "seed") << 24 | column(table, "channel")


def _among(table: pa.Table, others: pa.Table) -> np.ndarray:
    return np.isin(_pairs(table), _pairs(others))
