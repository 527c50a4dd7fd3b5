"""Turns tested candidates into features: one row for each cue, with its figures and pictures."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detect_jax.auditing import naming, pictures, record
from detect_jax.auditing.confirmation import Tested
from detect_jax.auditing.hypothesis import Hypothesis
from detect_jax.auditing.pairs import hosts_of
from detect_jax.auditing.record import VERDICTS, Row
from detect_jax.auditing.rules import SPREADS
from detect_jax.judges.base import Vote
from detect_jax.suite.corrections import Corrections
from detect_jax.suite.harness import Harness

_PICTURED = 3  # of the features that are relevant, and of those that are cleared


class Feature(NamedTuple):
    row: Row
    members: Sequence[Tested]

    @property
    def lead(self) -> Hypothesis:
        """Gives its name, pictures and image score."""
        return self.members[0].hypothesis


def features_of(harness: Harness, tested: Sequence[Tested], own_source: str) -> list[Feature]:
    """In the record's order, with a reviewer's verdicts."""
    corrections, found = Corrections.read(harness.store), []
    for members in _by_cue(tested):
        first, cues = members[0], [each.hypothesis.candidate.cue for each in members]
        cues = [cue for cue in cues if cue.source == cues[0].source]
        row: Row = _figures(first, harness) | {
            "channels": [channel for cue in cues for channel in cue.channels],
            "names": [name for cue in cues for name in (*cue.names, *cue.members)],
        }
        said = corrections.of_source(row["source"], own_source)
        found.append(Feature(row | {"verdict": record.reviewed(row, said)}, members))
    # The sort is stable, so cues stay in the order that discovery gave them, the shown ones first.
    found.sort(
        key=lambda each: (VERDICTS.index(each.row["verdict"]), each.row["reliance"] == "open")
    )
    ranks = {verdict: itertools.count(1) for verdict in VERDICTS}
    for feature in found:
        row, lead, rank = feature.row, feature.lead, next(ranks[feature.row["verdict"]])
        is_open = {row["verdict"], row["run_verdict"]} & {"spurious", "unknown"}
        is_pictured = bool(is_open) or rank <= _PICTURED or row["verdict"] != row["run_verdict"]
        wording = naming.worded(harness, lead, is_pictured, bool(is_open))
        row |= wording.columns(lead.sign)
        row["groups"] = pictures.groups(harness, lead, wording, is_pictured)
        row["counter_examples"] = pictures.counter_examples(harness, lead) if is_open else []
        if is_pictured:
            row |= pictures.shown(harness, lead, wording, f"features/{row['verdict']}-{rank}")
    return [Feature(record.whole(row), members) for row, members in found]


def _by_cue(tested: Sequence[Tested]) -> list[list[Tested]]:
    """A cue that one of its candidates shows is not left open, or excused, by another."""
    found: list[list[Tested]] = []
    for _, same in itertools.groupby(tested, lambda each: each.hypothesis.cue_number):
        members = list(same)
        spurious, unknown, *rest = ([x for x in members if x.verdict == v] for v in VERDICTS)
        groups = [spurious + unknown + rest[0], rest[1]] if spurious else [unknown, *rest]
        found += filter(None, groups)
    return found


def _figures(each: Tested, harness: Harness) -> Row:
    lead, (edited, observed, spread) = each.hypothesis, each.effect
    cue, size = lead.candidate.cue, edited or observed
    row = {
        "run_verdict": each.verdict,
        "source": cue.source,
        "place": str(lead.place),
        "favours": lead.label if harness.task.classifies or lead.photos else None,
        "reliance": each.reliance,
        "relevance": each.relevance,
        "effect": size.value if size else None,
        "edited": edited and edited._asdict(),
        "observed": observed and observed._asdict(),
        "observed_threshold": SPREADS * spread if observed else None,
        "reflected": lead.is_reflected,
        **{f"votes_{vote}": lead.votes.count(vote) for vote in Vote},
        **dict.fromkeys(("tested", "seeds", "flipped_seeds"), 0),
    }
    if lead.pairs is None:
        return row
    hosts, rows = hosts_of(lead.candidate), lead.pairs.rows
    known = hosts.labels[hosts.classes] if hosts.given_labels is None else hosts.given_labels
    labels, against = known[rows], lead.ends_against()
    agreeing, swapped = (
        lead.pairs.predictions[np.arange(len(rows)), x] for x in (1 - against, against)
    )
    scores = lead.own_scores()
    return row | {
        "tested": len(rows),
        "seeds": int(np.sum(scores[:, 1] < scores[:, 0] / 2)),
        "flipped_seeds": int(np.sum(~harness.task.agrees(agreeing, swapped))),
        "correct_agreeing": int(np.sum(harness.task.agrees(agreeing, labels))),
        "correct_swapped": int(np.sum(harness.task.agrees(swapped, labels))),
    }
