"""The audit from end to end: candidates in, and the record's tables out."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from detect_jax.auditing import image_scores, learned, rules
from detect_jax.auditing.candidate import Candidate, Cue
from detect_jax.auditing.cases import cases_of
from detect_jax.auditing.checks import checks_of
from detect_jax.auditing.collecting import with_sizes
from detect_jax.auditing.confirmation import confirm
from detect_jax.auditing.discovery import discover
from detect_jax.auditing.features import Feature, features_of
from detect_jax.auditing.hosts import UNUSED, Hosts
from detect_jax.auditing.hypothesis import Photos
from detect_jax.auditing.likeness import merged
from detect_jax.auditing.questions import Question, answered
from detect_jax.auditing.record import FEATURES, GATE, QUESTIONS
from detect_jax.auditing.rules import Evidence
from detect_jax.spaces.photos import copies
from detect_jax.spaces.photos.photo_set import PhotoSet, Split
from detect_jax.suite import schema, truths
from detect_jax.suite.corrections import Corrections
from detect_jax.suite.harness import Harness


class Proposed(NamedTuple):
    """What a run's sources give."""

    candidates: Sequence[Candidate]
    photos: Photos | None  # labelled or not
    own_source: str  # that of the run's `cases.parquet`
    missing: Sequence[str] = ()  # sources that could not search, with the mend
    questions: Sequence[Question] = ()
    trusts_judge: bool = True


@dataclasses.dataclass(frozen=True)
class Audited:
    tables: dict[str, pa.Table]
    searched: dict[str, Any]  # for the summary
    features: Sequence[Feature]
    photos: Photos | None

    @property
    def unscored(self) -> int:
        """The photos that the audit did not sample."""
        return sum(len(each.rows) for each in self.photos.dataset.unread) if self.photos else 0

    def with_every_photo(self, harness: Harness) -> "Audited":
        """It changes no verdict, so a long pass need not hold up the finding."""
        if self.photos is None:
            return self
        rest = image_scores.Unsampled(harness, self.photos, self.features, self.tables["gate"])
        others = image_scores.other_scores(rest)
        scores = pa.concat_tables([self.tables["image_scores"], *others])
        rows = [with_sizes(x.row, n, scores) for n, x in enumerate(self.features)]
        tables = {"image_scores": scores, "features": pa.Table.from_pylist(rows, FEATURES)}
        return dataclasses.replace(self, tables=self.tables | tables)


def audit(harness: Harness, proposed: Proposed, settings: Evidence) -> Audited:
    photos, corrections = proposed.photos, Corrections.read(harness.store)
    labelled = photos if photos and photos.hosts.given_labels is not None else None
    asked = {x.cue: x for question in proposed.questions for x in question.candidates or ()}
    own = asked.keys() - {each.cue for each in proposed.candidates}

    def is_wanted(cue: Cue) -> bool:
        marked = corrections.of_source(cue.source, proposed.own_source)
        return cue in asked or not marked.keys().isdisjoint(cue.channels)

    candidates = [*proposed.candidates, *(asked[cue] for cue in asked if cue in own)]
    found = discover(harness, candidates, labelled, settings, is_wanted)
    frozen = merged(found.frozen, labelled, own)
    tested = confirm(harness, frozen, settings, proposed.trusts_judge)
    features = features_of(harness, tested, proposed.own_source)
    answers = [answered(harness, x, features, labelled) for x in proposed.questions if labelled]
    tables = {
        "features": pa.Table.from_pylist([each.row for each in features], FEATURES),
        "questions": pa.Table.from_pylist(answers, QUESTIONS),
        "shortcut_cases": cases_of(harness, features, Split.GATE, settings.swaps),
        "training_cases": cases_of(harness, features, Split.CONFIRM, settings.swaps),
    }
    learned.write(harness.store, features)
    if photos:
        scores = image_scores.sampled_scores(photos, features)
        tables |= {"image_scores": scores, "gate": _gate(photos.dataset)}
    if labelled:
        with_cases = tables["shortcut_cases"]["feature"].to_pylist()
        tables |= checks_of(harness, labelled, features, found.dropped, with_cases)
    if labelled and harness.task.needs_truth and (known := labelled.hosts.truths) is not None:
        rows = np.flatnonzero(labelled.hosts.split > Split.DISCOVER)
        tables["truth"] = truths.table_of(labelled.hosts.number[rows], known[rows])
    searched = _searched(harness, candidates, labelled, found.untested)
    searched["missing"] += proposed.missing
    is_clear = all(each.row["verdict"] in ("relevant", "cleared") for each in features)
    if is_clear and labelled and labelled.names and not settings.unseen:
        hosts = labelled.hosts.reflected or labelled.hosts
        errors = 1 - hosts.correct[hosts.split != UNUSED].mean()
        searched["missing"] += rules.known_by_heart(errors, labelled.names.errors(hosts))
    searched |= {"tested": len(tested), "threshold": settings.min_push}
    return Audited(tables, searched, features, photos)


def _searched(
    harness: Harness, candidates: Sequence[Candidate], photos: Photos | None, untested: int
) -> dict[str, Any]:
    costs = harness.store.read_shards("*", "costs", schema.COSTS)
    lost, asked = (schema.column(costs, name).sum() for name in ("not_finite", "queries"))
    counts, names = collections.Counter(each.cue.family for each in candidates), None
    if photos and (names := photos.names):  # all were tried, and few proposed
        counts["phrase"] = len(names.phrases.all)
        del counts["attribute"]
    confirming = photos and photos.hosts.tally(photos.hosts.split == Split.CONFIRM)["subjects"]
    return {
        "candidates": dict(counts),
        "names_understood": names and bool(names.understood.all()),
        "missing": rules.missing_evidence(confirming, untested, lost / max(asked, 1)),
        "accuracy": _accuracy(photos.dataset, photos.hosts) if photos else [],
    }


def _gate(dataset: PhotoSet) -> pa.Table:
    """By content, so that a repair knows these photos under any name, and their copies too."""
    rows = dataset.split == Split.GATE
    signed = copies.signatures(dataset.pixels[rows])
    return schema.table(GATE, signature=list(signed), radius=dataset.radius[rows])


def _accuracy(dataset: PhotoSet, hosts: Hosts) -> list[dict[str, Any]]:
    """By class: on the data's test split if it has one, since the rest may have been trained on."""
    rows = np.isin(hosts.split, [Split.GATE] if dataset.has_test_split else list(Split))
    return [
        {"label": label} | hosts.tally(own)
        for number, label in enumerate(hosts.labels.tolist())
        if (own := rows & (hosts.classes == number)).any()
    ]
