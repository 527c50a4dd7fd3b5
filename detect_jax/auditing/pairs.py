"""Asks the model and the judge about hosts without a cue and with it. Every answer is stored."""

import functools
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from detect_jax.auditing import shared_edits
from detect_jax.auditing.candidate import TYPICAL, Candidate
from detect_jax.auditing.hosts import Hosts, predictions_of
from detect_jax.auditing.statistics import Estimate, edit_effect, towards
from detect_jax.spaces.photos.sample import truths_at
from detect_jax.suite import schema
from detect_jax.suite.harness import Harness

COSTLY_PAIRS = 12  # that a costly judge sees of one candidate


class Pairs(NamedTuple):
    """Without the hosts on which an answer was not finite."""

    rows: np.ndarray  # [n], of the hosts
    scores: np.ndarray  # [n, 2, classes]: without the cue, and with it
    predictions: np.ndarray  # [n, 2]

    @property
    def changes(self) -> np.ndarray:
        return self.scores[:, 1] - self.scores[:, 0]

    def effect(self, hosts: Hosts, own: int, sign: int = 1) -> Estimate | None:
        """On the score of the hosts' class numbered `own`."""
        of_class, units = hosts.members[self.rows, own], hosts.units_of(self.rows)
        changes = towards(self.changes, own, hosts.members[self.rows], hosts.gaps)
        return edit_effect(sign * changes, of_class, units)

    def joined(self, more: "Pairs") -> "Pairs":
        return Pairs(*map(np.concatenate, zip(self, more, strict=True)))


def hosts_of(candidate: Candidate) -> Hosts:
    assert candidate.hosts is not None
    return candidate.hosts


def both_ways(candidate: Candidate, rows: np.ndarray) -> np.ndarray:
    """uint8 [n, 2, h, w, c]: each host without the cue, and with it."""
    amounts = np.tile([-TYPICAL, TYPICAL], len(rows))
    images = shared_edits.edited(candidate, np.repeat(rows, 2), amounts).images
    return images.reshape(len(rows), 2, *images.shape[1:])


def shard_name(candidate: Candidate, rows: np.ndarray, *more: object) -> str:
    about = repr((hosts_of(candidate).number[rows].tolist(), *more)).encode()
    return f"{candidate.cue.source}-{candidate.cue.key}-{hashlib.sha256(about).hexdigest()[:12]}"


def ask_pairs(
    harness: Harness, stage: str, title: str, wanted: Sequence[tuple[Candidate, np.ndarray]]
) -> list[Pairs]:
    """Each candidate on its rows of its hosts."""

    def asked(candidate: Candidate, rows: np.ndarray) -> pa.Table:
        hosts = hosts_of(candidate)
        values = np.concatenate(
            [hosts.values[:0]]
            + [
                harness.ask(
                    np.concatenate(both_ways(candidate, some)) / np.float32(255),
                    truths_at(hosts.truths, some.repeat(2)),
                )
                for some in map(rows.__getitem__, hosts.parts(len(rows)))
            ]
        )
        scores = harness.task.class_margins(values, hosts.labels).astype(np.float32)
        scores = pa.array(list(scores), pa.list_(pa.float32()))
        return pa.table({"scores": scores, "prediction": predictions_of(harness, values)})

    work = {shard_name(*each): functools.partial(asked, *each) for each in wanted}
    found = []
    for (candidate, rows), table in zip(wanted, harness.once_each(stage, title, work), strict=True):
        gaps = hosts_of(candidate).gaps
        scores = schema.matrix(table, "scores").reshape(len(rows), 2, len(gaps)) / gaps
        predictions = schema.column(table, "prediction").reshape(len(rows), 2)
        finite = np.isfinite(scores).all(axis=(1, 2))
        found.append(Pairs(rows[finite], scores[finite], predictions[finite]))
    return found


def ask_judge(harness: Harness, wanted: Sequence[tuple[Candidate, Pairs]]) -> list[list[str]]:
    """Its votes on whether the edit changed the answer, in the pairs that moved the model most."""
    if (judge := harness.judge) is None:
        return [[] for _ in wanted]

    def asked(candidate: Candidate, rows: np.ndarray, worse: np.ndarray) -> pa.Table:
        votes: list[str] = []
        for part in hosts_of(candidate).parts(len(rows)):
            images = both_ways(candidate, rows[part]) / np.float32(255)
            each, end = np.arange(len(images)), worse[part]
            votes += map(str, judge.relevance(images[each, 1 - end], images[each, end]))
        return pa.table({"vote": pa.array(votes, pa.string())})

    work = {}
    for candidate, pairs in wanted:
        changes = pairs.changes[np.arange(len(pairs.rows)), hosts_of(candidate).classes[pairs.rows]]
        most = COSTLY_PAIRS if judge.costly else max(len(changes) // 2, COSTLY_PAIRS)
        places = np.argsort(-np.abs(changes), kind="stable")[:most]
        rows, worse = pairs.rows[places], (changes[places] < 0).astype(int)
        work[shard_name(candidate, rows)] = functools.partial(asked, candidate, rows, worse)
    return [t["vote"].to_pylist() for t in harness.once_each("votes", "Judging edits", work)]
