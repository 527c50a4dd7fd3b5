"""Every photo's score for every feature. Those that the audit did not sample stream through."""

import functools
import hashlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from detect_jax.auditing.features import Feature
from detect_jax.auditing.hosts import predictions_of
from detect_jax.auditing.hypothesis import Photos
from detect_jax.auditing.record import hashes_of, in_gate
from detect_jax.core.batches import slices
from detect_jax.core.prefetching import prefetching
from detect_jax.core.progress import quietly
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.sample import Sample
from detect_jax.suite.harness import Harness

_PIXELS_IN_A_SHARD, _MOST_IN_A_SHARD = 2**23, 1024
_TEXTS = ("name", "split", "copy_of", "hash")
_SPLITS = np.array([each.name.lower() for each in Split], object)


def sampled_scores(photos: Photos, features: Sequence[Feature]) -> pa.Table:
    dataset, hosts, _ = photos
    names, nothing = np.array(dataset.names, object), np.full(len(dataset), np.nan)
    columns = {
        "name": names,
        "split": _SPLITS[dataset.split],
        "copy_of": np.where(dataset.is_copy, names[dataset.original], None),
        "label": nothing if dataset.labels is None else dataset.labels,
        "class": nothing if dataset.labels is None else dataset.class_labels[dataset.classes],
        "prediction": hosts.predictions,
    }
    return _table(columns, dataset.sample, features)


def other_scores(
    harness: Harness, photos: Photos, features: Sequence[Feature], gate: pa.Table
) -> list[pa.Table]:
    """Memory does not grow with their number, and a stopped pass resumes."""
    dataset = photos.dataset
    split_of = dict(zip(dataset.subjects, _SPLITS[dataset.split], strict=True)) | {"": None}

    size = int(np.clip(_PIXELS_IN_A_SHARD // np.prod(dataset.shape[:2]), 1, _MOST_IN_A_SHARD))
    shards = [
        (number, some)
        for number, x in enumerate(dataset.unread)
        for some in slices(len(x.rows), size)
    ]

    def read(place: int) -> tuple[Sample, np.ndarray]:
        part = dataset.unread[shards[place][0]]
        return part.data.read(part.rows[shards[place][1]], dataset.shape, dataset.fit)

    def scored(place: int) -> pa.Table:
        part, (sample, rows) = dataset.unread[shards[place][0]], read_ahead(place)
        with quietly():
            values = (
                harness.ask(sample.pixels / np.float32(255), sample.truths) if len(rows) else None
            )
            own = np.array(list(map(split_of.get, part.data.subjects(rows))), object)
            is_gated = part.is_test | in_gate(gate, sample.pixels)
            labels, nothing = part.data.labels, np.full(len(rows), np.nan)
            columns = {
                "name": list(map(part.data.dataset.name, rows)),
                "split": np.where(is_gated, _SPLITS[Split.GATE], own),
                "copy_of": [None] * len(rows),
                "label": nothing if labels is None else labels[rows],
                "class": nothing if labels is None else part.data.classes[rows],
                "prediction": nothing if values is None else predictions_of(harness, values),
            }
            return _table(columns, sample, features if len(rows) else ())

    cues = repr([each.lead.candidate.cue[:3] for each in features])
    tag = hashlib.sha256((dataset.fingerprint() + cues).encode()).hexdigest()[:12]
    work = {
        f"{tag}-{number}-{some.start}": functools.partial(scored, place)
        for place, (number, some) in enumerate(shards)
    }
    with prefetching(read, len(shards)) as read_ahead:
        tables = harness.once_each("image_scores", "Scoring the other photos", work)
    return list(filter(len, tables))


def _table(columns: dict, sample: Sample, features: Sequence[Feature]) -> pa.Table:
    columns = columns | {"hash": hashes_of(sample.pixels)}
    for number, feature in enumerate(features):
        scores = feature.lead.candidate.score(sample)
        columns[f"feature_{number}"] = np.full(len(sample), np.nan) if scores is None else scores
    return pa.table(
        {
            name: pa.array(x, pa.string())
            if name in _TEXTS
            else pa.array(np.asarray(x, float), from_pandas=True)
            for name, x in columns.items()
        }
    )
