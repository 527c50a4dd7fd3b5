"""Tests each frozen candidate once, on the `confirm` split."""

import dataclasses
from typing import NamedTuple

import numpy as np

from detect_jax.auditing import rules
from detect_jax.auditing.hypothesis import Hypothesis
from detect_jax.auditing.pairs import ask_judge, ask_pairs, hosts_of
from detect_jax.auditing.rules import Effect, Evidence
from detect_jax.core.batches import slices
from detect_jax.spaces.photos.family import Place
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.suite.harness import Harness

LOOKS = (1 / 4, 1, 2)  # times evidence.swaps
_EARLY = 1 / 4  # of an edit's risk, spent on each look but the last that its hosts allow
_MORE_VOTES = 3  # rounds


class Tested(NamedTuple):
    hypothesis: Hypothesis
    effect: Effect
    reliance: str
    relevance: str

    @property
    def verdict(self) -> str:
        return rules.verdict(self.reliance, self.relevance)


def confirm(
    harness: Harness, frozen: list[Hypothesis], settings: Evidence, trusts_judge: bool = True
) -> list[Tested]:
    """A candidate stops at the first look that settles it."""
    risks, found, start = rules.shares_of_risk([x.cue_number for x in frozen]), list(frozen), 0

    def reliance(at: int) -> str:
        return found[at].reliance(Split.CONFIRM, risks[at], settings.min_push)

    waiting = [at for at, each in enumerate(found) if each.candidate.hosts]
    stops = [max(round(share * settings.swaps), 4) for share in LOOKS]
    rows = {at: _hosts(found[at])[: stops[-1]] for at in waiting}
    for look, stop in enumerate(stops):
        wanted = [(found[at].candidate, rows[at][start:stop]) for at in waiting]
        answers = ask_pairs(harness, "confirmation", "Testing candidates", wanted)
        for at, more in zip(waiting, answers, strict=True):
            pairs = earlier.joined(more) if (earlier := found[at].pairs) else more
            share = _EARLY if len(rows[at]) > stop else 1 - look * _EARLY
            found[at] = dataclasses.replace(found[at], pairs=pairs, look=share)
        start = stop
        waiting = [
            at
            for at in waiting
            if len(rows[at]) > stop
            if reliance(at) == "open" and found[at].relevance(Split.CONFIRM) != "relevant"
        ]

    # A judge that failed its check may still say that a change of light leaves a label alone.
    voted = {
        at: (each.candidate, each.pairs)
        for at, each in enumerate(found)
        if each.pairs and reliance(at) != "cleared"
        if trusts_judge or each.place in (Place.IMAGE, Place.SURROUNDINGS)
    }
    for at, votes in zip(voted, ask_judge(harness, list(voted.values())), strict=True):
        found[at] = dataclasses.replace(found[at], votes=tuple(votes))
    for at in voted:
        if reliance(at) == "shown":
            found[at] = _with_more_votes(harness, found[at], stops[0])
    return [
        Tested(x, x.effect(Split.CONFIRM, risks[at]), reliance(at), x.relevance(Split.CONFIRM))
        for at, x in enumerate(found)
    ]


def _with_more_votes(harness: Harness, each: Hypothesis, size: int) -> Hypothesis:
    """While they are split. On fresh hosts, since the pairs passed over show little of the edit."""
    assert each.pairs is not None
    fresh = (rows := _hosts(each))[~np.isin(rows, each.pairs.rows)][: _MORE_VOTES * size]
    for part in slices(len(fresh), size):
        if each.relevance(Split.CONFIRM) != "open" or not rules.are_split(each.votes):
            break
        wanted = [(each.candidate, fresh[part])]
        (pairs,) = ask_pairs(harness, "confirmation", "Testing candidates", wanted)
        (votes,) = ask_judge(harness, [(each.candidate, pairs)])
        each = dataclasses.replace(each, votes=(*each.votes, *votes))
    return each


def _hosts(each: Hypothesis) -> np.ndarray:
    hosts = hosts_of(each.candidate)
    return hosts.rows(Split.CONFIRM, each.favoured(hosts))
