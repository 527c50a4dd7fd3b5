"""Tests each frozen candidate once, on the `confirm` split."""

import dataclasses
from typing import NamedTuple

from detect_jax.audit import rules
from detect_jax.audit.hypothesis import Hypothesis
from detect_jax.audit.pairs import ask_judge, ask_pairs, hosts_of
from detect_jax.audit.rules import Effect, Evidence
from detect_jax.spaces.photos.family import Place
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.suite.harness import Harness

LOOKS = (1 / 4, 1)  # shares of evidence.swaps. An edit's interval pays for both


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
    for stop in (max(round(share * settings.swaps), 4) for share in LOOKS):
        wanted = []
        for each in map(found.__getitem__, waiting):
            hosts = hosts_of(each.candidate)
            wanted.append(
                (each.candidate, hosts.rows(Split.CONFIRM, each.favoured(hosts))[start:stop])
            )
        answers = ask_pairs(harness, "confirmation", "Testing candidates", wanted)
        for at, more in zip(waiting, answers, strict=True):
            pairs = earlier.joined(more) if (earlier := found[at].pairs) else more
            found[at] = dataclasses.replace(found[at], pairs=pairs)
        start = stop
        waiting = [
            at
            for at in waiting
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
    return [
        Tested(x, x.effect(Split.CONFIRM, risks[at]), reliance(at), x.relevance(Split.CONFIRM))
        for at, x in enumerate(found)
    ]
