"""Every photo's score for every feature. Those that the audit did not sample stream through."""

import contextlib
import contextvars
import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
import pyarrow as pa

from detect_jax.auditing.features import Feature
from detect_jax.auditing.hosts import predictions_of
from detect_jax.auditing.hypothesis import Photos
from detect_jax.auditing.record import hashes_of, in_gate
from detect_jax.core.batches import slices
from detect_jax.core.prefetching import prefetching
from detect_jax.core.progress import progress_bar, quietly
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.sample import Sample
from detect_jax.suite.harness import Harness

_PIXELS_IN_A_SHARD, _MOST_IN_A_SHARD = 2**23, 1024
_TEXTS = ("name", "split", "copy_of", "hash")
_SPLITS = np.array([each.name.lower() for each in Split], object)
_STAGE, _TITLE = "image_scores", "Scoring the other photos"
_waiting: contextvars.ContextVar[list["Unsampled"] | None] = contextvars.ContextVar(
    "waiting", default=None
)

Shard = tuple[int, slice]  # some rows of one of the data's unread parts
Read = tuple[Sample, dict]  # those that are intact, with their columns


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


class Unsampled(NamedTuple):
    """One audit's photos that it did not sample."""

    harness: Harness
    photos: Photos
    features: Sequence[Feature]
    gate: pa.Table

    @property
    def shards(self) -> list[Shard]:
        dataset = self.photos.dataset
        size = int(np.clip(_PIXELS_IN_A_SHARD // np.prod(dataset.shape[:2]), 1, _MOST_IN_A_SHARD))
        return [
            (number, some)
            for number, part in enumerate(dataset.unread)
            for some in slices(len(part.rows), size)
        ]

    def read(self, shard: Shard) -> Read:
        """With all that is the same for every model."""
        part = (dataset := self.photos.dataset).unread[shard[0]]
        sample, rows = part.data.read(part.rows[shard[1]], dataset.shape, dataset.fit)
        split_of = dict(zip(dataset.subjects, _SPLITS[dataset.split], strict=True)) | {"": None}
        own = np.array(list(map(split_of.get, part.data.subjects(rows))), object)
        is_gated = part.is_test | in_gate(self.gate, sample.pixels)
        labels, nothing = part.data.labels, np.full(len(rows), np.nan)
        return sample, {
            "name": list(map(part.data.dataset.name, rows)),
            "split": np.where(is_gated, _SPLITS[Split.GATE], own),
            "copy_of": [None] * len(rows),
            "label": nothing if labels is None else labels[rows],
            "class": nothing if labels is None else part.data.classes[rows],
        }

    def work(self, read: Callable[[int], Read]) -> dict[str, Callable[[], pa.Table]]:
        """For each of the `shards`, which `read` gives by their place."""
        dataset, cues = self.photos.dataset, [x.lead.candidate.cue[:3] for x in self.features]
        tag = hashlib.sha256((dataset.fingerprint() + repr(cues)).encode()).hexdigest()[:12]

        def scored(place: int) -> pa.Table:
            with quietly():
                sample, columns = read(place)
                if not len(sample):
                    return _table(columns | {"prediction": ()}, sample, ())
                values = self.harness.ask(sample.pixels / np.float32(255), sample.truths)
                said = {"prediction": predictions_of(self.harness, values)}
                return _table(columns | said, sample, self.features)

        return {
            f"{tag}-{number}-{some.start}": functools.partial(scored, place)
            for place, (number, some) in enumerate(self.shards)
        }


def other_scores(audit: Unsampled) -> list[pa.Table]:
    """Memory does not grow with their number, and a stopped pass resumes."""
    if (waiting := _waiting.get()) is not None and audit.shards:
        waiting.append(audit)
        return []
    with _reading(audit) as read:
        tables = audit.harness.once_each(_STAGE, _TITLE, audit.work(read))
    return list(filter(len, tables))


@contextlib.contextmanager
def scoring_together() -> Iterator[list[Unsampled]]:
    """Audits that run inside leave their other photos to one pass, which follows at the end.

    That pass decodes and encodes each photo once. An audit that is run again takes up its scores.
    """
    token = _waiting.set(waiting := list[Unsampled]())
    try:
        yield waiting
    finally:
        _waiting.reset(token)
    for dataset in {id(x.photos.dataset): x.photos.dataset for x in waiting}.values():
        _score([each for each in waiting if each.photos.dataset is dataset])


def _score(audits: Sequence[Unsampled]) -> None:
    count = len(audits[0].shards)
    with _reading(audits[0]) as read, progress_bar(_TITLE, count) as advance, quietly():
        works = [list(each.work(read).items()) for each in audits]
        for part in slices(count, jax.process_count()):
            for each, work in zip(audits, works, strict=True):
                each.harness.once_each(_STAGE, _TITLE, dict(work[part]))
            advance(part.stop - part.start)


@contextlib.contextmanager
def _reading(audit: Unsampled) -> Iterator[Callable[[int], Read]]:
    shards = audit.shards
    with prefetching(lambda place: audit.read(shards[place]), len(shards)) as read:
        yield functools.lru_cache(1)(read)


def _hashes(sample: Sample) -> Sequence[str]:
    return hashes_of(sample.pixels)


def _table(columns: dict, sample: Sample, features: Sequence[Feature]) -> pa.Table:
    columns = columns | {"hash": sample.once(_hashes)}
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
