"""Ranks candidates on the `discover` split, and freezes those that are to be tested."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from detect_jax.auditing import rules
from detect_jax.auditing.candidate import Candidate, Cue
from detect_jax.auditing.following import with_following
from detect_jax.auditing.hypothesis import Hypothesis, Photos
from detect_jax.auditing.pairs import Pairs, ask_pairs, hosts_of
from detect_jax.auditing.rules import Evidence
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.suite.harness import Harness

LOOKS = (8, 24)  # hosts, after each of which a candidate may be dropped
SHOWN_ANYWAY = 3  # relevant candidates, and weak ones: the report shows what an all-clear means


class Discovery(NamedTuple):
    frozen: list[Hypothesis]  # those first that tell most of the model's answers
    untested: int  # beyond evidence.suspects
    dropped: list[Hypothesis]  # too weak to test


def discover(
    harness: Harness,
    candidates: Sequence[Candidate],
    photos: Photos | None,
    settings: Evidence,
    is_marked: Callable[[Cue], bool] = lambda _: False,
) -> Discovery:
    """A candidate that the user asks about, or has marked, is frozen however weak it is."""
    likely = [Hypothesis.of(each, photos, number) for number, each in enumerate(candidates)]
    weak: list[Hypothesis] = []
    for start, stop in zip((0, *LOOKS), (*LOOKS, None), strict=True):
        likely.sort(key=lambda each: -each.size(Split.DISCOVER))
        dropped = [each for each in likely if is_weak(each, settings.min_push)]
        likely, weak = [each for each in likely if each not in dropped], dropped + weak
        if stop:
            likely = _tried(harness, likely, slice(start, stop))
    likely = sorted(map(with_following, likely), key=Hypothesis.closeness, reverse=True)
    # A judge has yet to vote, and may disagree with the labels.
    parts = (
        [] if harness.judge else [x for x in likely if x.relevance(Split.DISCOVER) == "relevant"]
    )
    suspects = [each for each in likely if each not in parts]
    tested = suspects[: settings.suspects]
    shown = parts[:SHOWN_ANYWAY] + weak[: max(SHOWN_ANYWAY - len(tested), 0)]
    shown += [x for x in likely + weak if is_marked(x.candidate.cue) and x not in tested + shown]
    frozen = [dataclasses.replace(each, pairs=None) for each in tested + shown]
    return Discovery(frozen, len(suspects) - len(tested), [x for x in weak if x not in shown])


def is_weak(each: Hypothesis, threshold: float) -> bool:
    """Until its edit has been tried, its direction is a guess, and all classes are asked."""
    if each.candidate.cue.is_real and not each.pairs:  # photos alone may be known by heart
        return False
    ways = [each] if each.pairs else each.alternatives()
    return all(way.reliance(Split.DISCOVER, rules.RISK, threshold) == "cleared" for way in ways)


def _tried(harness: Harness, hypotheses: list[Hypothesis], part: slice) -> list[Hypothesis]:
    """With their edits on more hosts, and turned to the class that those favour."""
    edits = [each for each in hypotheses if each.candidate.hosts]
    wanted = [(each.candidate, _more_hosts(each, part)) for each in edits]
    answers = ask_pairs(harness, "discovery", "Trying candidates", wanted)
    tried = {each: _with_pairs(each, pairs) for each, pairs in zip(edits, answers, strict=True)}
    return [tried.get(each, each) for each in hypotheses]


def _more_hosts(each: Hypothesis, part: slice) -> np.ndarray:
    rows = hosts_of(each.candidate).rows(Split.DISCOVER, each.favoured(hosts_of(each.candidate)))
    return rows[~np.isin(rows, each.pairs.rows if each.pairs else [])][: part.stop - part.start]


def _with_pairs(each: Hypothesis, more: Pairs) -> Hypothesis:
    pairs, hosts = each.pairs.joined(more) if each.pairs else more, hosts_of(each.candidate)
    effects = [pairs.effect(hosts, number) for number in range(len(hosts.labels))]
    values = np.array([effect.value if effect else 0.0 for effect in effects])
    return dataclasses.replace(each, pairs=pairs).towards(hosts, values)
