"""Opens the photos that a repair needs, or lets generated images stand in for them."""

import dataclasses

import numpy as np
from ml_collections import ConfigDict

from detect_jax.auditing.hosts import mirror_keeps_labels
from detect_jax.auditing.stored import gate_of
from detect_jax.core.batches import images_per_batch, slices
from detect_jax.core.files import file_hash
from detect_jax.core.manifest import begin_run
from detect_jax.core.overrides import require_set
from detect_jax.core.store import RunStore
from detect_jax.data.batching import dataset_fingerprint
from detect_jax.data.config import dataset_from
from detect_jax.data.dataset import Dataset
from detect_jax.repair import shortcuts
from detect_jax.repair.config import MUTABLE_KEYS
from detect_jax.repair.drawing import Drawn, drawn_from
from detect_jax.repair.labelling import labelled, labelled_data
from detect_jax.repair.material import split_photos
from detect_jax.repair.mixture import as_dataset
from detect_jax.repair.photos import Photos
from detect_jax.repair.subject import Subject
from detect_jax.spaces.photos.photo_set import in_turns
from detect_jax.spaces.photos.reading import Shape
from detect_jax.suite.schema import column
from detect_jax.suite.stored import Suite


def measured_photos(
    config: ConfigDict, store: RunStore, suite: Suite, subject: Subject
) -> tuple[list[Photos], Drawn | None]:
    """Begins the run, once the labels are checked. For training, validation and the test."""
    steps = dataclasses.replace(subject.preprocess, rows=subject.rows or subject.preprocess.rows)
    shape, fit = shortcuts.photo_shape(suite, steps), shortcuts.fit_for(suite, steps)
    given = labelled_data(config, subject, shape) if config.data.path else None
    drawn = drawn_from(suite, subject, config.retest, store, shape, fit)
    originals, unseen = given or _stand_ins(config, suite, subject, drawn, shape)
    hashes = {
        "start": subject.fingerprint,
        "data": given and dataset_fingerprint(originals),
        "test": unseen and dataset_fingerprint(unseen),
        "suite": file_hash(suite.store.path / "cases.parquet"),
    } | ({"drawn": len(drawn.labels)} if drawn else {})
    begin_run(store, config, {"hashes": hashes}, (*MUTABLE_KEYS, "max_loss", "check_labels"))
    cues = (
        shortcuts.cues_of(suite, originals, steps, store, config.retest.encoders) if given else []
    )
    gate = gate_of(suite.store)
    test = Photos.measured(unseen, shape, fit, cues, gate[:0]) if unseen else None
    photos = Photos.measured(originals, shape, fit, cues, gate)
    return split_photos(photos, test, config.held_out, config.seed), drawn


def _stand_ins(
    config: ConfigDict, suite: Suite, subject: Subject, drawn: Drawn | None, shape: Shape
) -> tuple[Dataset, Dataset]:
    """For the photos: generated images, and for the test the originals of the gate's cases."""
    if drawn is None or not len(suite.shortcut_cases):
        require_set(config, "data.path", "images/")
    assert drawn is not None
    if config.test.path:
        test = labelled(config, subject, shape, dataset_from(config, "test"), config.test.path)
    else:
        firsts = np.unique(column(suite.shortcut_cases, "original"), return_index=True)[1]
        gated = suite.shortcut_cases.take(firsts)
        test = as_dataset(suite, gated, subject.task, subject.rows, "original")
    return drawn.as_photos(subject.task.answers), test


def may_mirror(photos: Photos, subject: Subject) -> bool:
    rows, sample = photos.read(next(photos.chunks(in_turns(photos.labels))))
    task, images = subject.task, sample.pixels / np.float32(255)

    def accuracy(way: int) -> float:
        parts = slices(len(rows), images_per_batch(photos.shape))
        values = np.concatenate([task.read(subject.system(images[x, :, ::way])) for x in parts])
        return np.mean(task.predict(values) == photos.labels[rows])

    return mirror_keeps_labels(accuracy(-1), accuracy(1), len(np.unique(photos.labels)))
