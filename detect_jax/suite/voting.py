"""Verdicts on channels by majority vote over seeds (DETECT, 4.4), and R_relevance (5.2)."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from detect_jax.judges.base import Vote
from detect_jax.suite.schema import cases_of, column

_RESAMPLES = 1000


class Ballots(NamedTuple):
    """Who voted how on each influential channel."""

    channels: np.ndarray  # [channels], rising
    relevant: sparse.csr_array  # [channels, seeds]
    irrelevant: sparse.csr_array


def ballots(cases: pa.Table, seeds: np.ndarray) -> Ballots:
    """Collects the votes of confidence cases. `seeds` are the tested seed numbers, rising."""
    cases = cases_of(cases, "confidence")
    channels, row = np.unique(column(cases, "channel"), return_inverse=True)
    voter, vote = np.searchsorted(seeds, column(cases, "seed")), column(cases, "vote")

    def votes_for(answer: Vote) -> sparse.csr_array:
        cast = (vote == answer.value).astype(int)
        return sparse.csr_array((cast, (row, voter)), shape=(len(channels), len(seeds)))

    return Ballots(channels, votes_for(Vote.RELEVANT), votes_for(Vote.IRRELEVANT))


def verdicts(votes: Ballots, min_votes: int) -> dict[int, str]:
    """A tie, or too few votes, leaves a channel unknown."""
    ayes, noes = votes.relevant.sum(axis=1), votes.irrelevant.sum(axis=1)
    lead = np.where(ayes + noes >= min_votes, ayes - noes, 0)
    names = np.select([lead > 0, lead < 0], ["relevant", "spurious"], "unknown")
    return dict(zip(votes.channels.tolist(), names.tolist(), strict=True))


def r_relevance(verdict: dict[int, str]) -> float | None:
    """The relevant share of the influential channels that have a verdict."""
    decided = [name for name in verdict.values() if name != "unknown"]
    return decided.count("relevant") / len(decided) if decided else None


def bootstrap_interval(votes: Ballots, min_votes: int) -> tuple[float, float] | None:
    """A 95% interval for R_relevance, from voting again with the seeds resampled.

    The channels with enough votes stay those of the real run: a seed that is drawn twice must
    not second its own vote.
    """
    enough = np.flatnonzero((votes.relevant + votes.irrelevant).sum(axis=1) >= min_votes)
    leads, seeds = (votes.relevant - votes.irrelevant)[enough], votes.relevant.shape[1]
    random, shares = np.random.default_rng(0), []
    for _ in range(_RESAMPLES if len(enough) else 0):
        lead = leads @ np.bincount(random.integers(seeds, size=seeds), minlength=seeds)
        if lead.any():
            shares.append(np.sum(lead > 0) / np.count_nonzero(lead))
    if not shares:
        return None
    low, high = np.percentile(shares, (2.5, 97.5))
    return float(low), float(high)
