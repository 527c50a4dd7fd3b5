"""The audit from end to end: candidates in, and the record's tables out."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from detect_jax.audit import rules
from detect_jax.audit.candidate import Candidate, Cue
from detect_jax.audit.cases import cases_of
from detect_jax.audit.confirmation import confirm
from detect_jax.audit.discovery import discover
from detect_jax.audit.features import Feature, features_of
from detect_jax.audit.hosts import Hosts
from detect_jax.audit.hypothesis import Photos
from detect_jax.audit.likeness import merged
from detect_jax.audit.record import FEATURES, GATE, hashes_of
from detect_jax.audit.rules import Evidence
from detect_jax.spaces.photos import copies
from detect_jax.spaces.photos.photo_set import PhotoSet, Split
from detect_jax.suite import schema
from detect_jax.suite.corrections import Corrections
from detect_jax.suite.harness import Harness


class Proposed(NamedTuple):
    """What a run's sources give."""

    candidates: Sequence[Candidate]
    photos: Photos | None  # labelled or not
    own_source: str  # that of the run's `cases.parquet`
    missing: Sequence[str] = ()  # sources that could not search, with the mend
    trusts_judge: bool = True


class Audited(NamedTuple):
    tables: dict[str, pa.Table]
    searched: dict[str, Any]  # for the summary


def audit(harness: Harness, proposed: Proposed, settings: Evidence) -> Audited:
    photos = proposed.photos
    labelled = photos if photos and photos.hosts.given_labels is not None else None
    corrections = Corrections.read(harness.store)

    def is_marked(cue: Cue) -> bool:
        return (
            not corrections.of_source(cue.source, proposed.own_source)
            .keys()
            .isdisjoint(cue.channels)
        )

    found = discover(harness, proposed.candidates, labelled, settings, is_marked)
    tested = confirm(harness, merged(found.frozen, labelled), settings, proposed.trusts_judge)
    features = features_of(harness, tested, proposed.own_source)
    tables = {
        "features": pa.Table.from_pylist([each.row for each in features], FEATURES),
        "shortcut_cases": cases_of(harness, features, Split.GATE, settings.swaps),
        "training_cases": cases_of(harness, features, Split.CONFIRM, settings.swaps),
    }
    if photos:
        tables |= {"image_scores": _image_scores(photos, features), "gate": _gate(photos.dataset)}
    costs = harness.store.read_shards("*", "costs", schema.COSTS)
    lost, asked = (schema.column(costs, name).sum() for name in ("not_finite", "queries"))
    confirming = len(labelled.hosts.rows(Split.CONFIRM)) if labelled else None
    counts = collections.Counter(each.cue.family for each in proposed.candidates)
    if labelled and labelled.names:  # all were tried, and few proposed
        counts["phrase"] = len(labelled.names.phrases.all)
        del counts["attribute"]
    searched = {
        "candidates": dict(counts),
        "tested": len(tested),
        "names_understood": bool(labelled.names.understood.all())
        if labelled and labelled.names
        else None,
        "threshold": settings.min_push,
        "missing": rules.missing_evidence(confirming, found.untested, lost / max(asked, 1))
        + list(proposed.missing),
        "accuracy": _accuracy(labelled.dataset, labelled.hosts) if labelled else [],
    }
    return Audited(tables, searched)


def _image_scores(photos: Photos, features: Sequence[Feature]) -> pa.Table:
    dataset, hosts, _ = photos
    nothing, names = np.full(len(dataset), np.nan), np.array(dataset.names, object)
    columns = {
        "name": names,
        "split": np.array([each.name.lower() for each in Split])[dataset.split],
        "copy_of": pa.array(np.where(dataset.is_copy, names[dataset.original], None), pa.string()),
        "hash": hashes_of(dataset.pixels),
        "label": nothing if dataset.labels is None else dataset.labels,
        "prediction": hosts.predictions,
    }
    for number, (_, lead) in enumerate(features):
        scores = lead.candidate.score(dataset.pixels) if lead.scores is None else lead.scores
        columns[f"feature_{number}"] = nothing if scores is None else scores.astype(float)
    return pa.table({name: pa.array(x, from_pandas=True) for name, x in columns.items()})


def _gate(dataset: PhotoSet) -> pa.Table:
    """By content, so that a repair knows these photos under any name, and their copies too."""
    rows = dataset.split == Split.GATE
    signed = copies.signatures(dataset.pixels[rows])
    return schema.table(GATE, signature=list(signed), radius=dataset.radius[rows])


def _accuracy(dataset: PhotoSet, hosts: Hosts) -> list[dict[str, Any]]:
    """By class: on the data's test split if it has one, since the rest may have been trained on."""
    rows = np.isin(hosts.split, [Split.GATE] if dataset.has_test_split else list(Split))
    return [
        {"label": label, "photos": int(own.sum()), "correct": int(hosts.correct[own].sum())}
        for number, label in enumerate(hosts.labels.tolist())
        if (own := rows & (hosts.classes == number)).any()
    ]
