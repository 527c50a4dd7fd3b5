"""One recipe, as in the paper: the suite's cases mixed into the original data."""

import dataclasses
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from detect_jax.auditing.stored import gate_of
from detect_jax.core.files import file_hash
from detect_jax.core.manifest import begin_run
from detect_jax.core.store import RunStore
from detect_jax.data.batching import dataset_fingerprint, intact_batches
from detect_jax.data.dataset import Dataset
from detect_jax.repair import shortcuts
from detect_jax.repair.config import MUTABLE_KEYS
from detect_jax.repair.counterfactuals import split_by_seed
from detect_jax.repair.labelling import labelled_data
from detect_jax.repair.mixture import as_dataset, mixed
from detect_jax.repair.photos import Photos
from detect_jax.repair.subject import Subject
from detect_jax.repair.tuning import prepared, tested_output
from detect_jax.suite.stored import Suite
from detect_jax.systems.loader import Fit
from detect_jax.systems.system import System
from detect_jax.systems.trainable.base import trained_at
from detect_jax.training.classifier import ClassifierTraining, reading_shape, train_classifier
from detect_jax.training.loop import best_epoch

_MUTABLE_TRAINING_KEYS = ("training.epochs", "training.patience", "check_labels")
_VALIDATION_SHARE, _TEST_SHARE = 0.1, 0.2


def repair(config: ConfigDict, store: RunStore, suite: Suite, subject: Subject) -> dict[str, Any]:
    """Writes the model of the best epoch, whatever it gains. Returns the summary."""
    settings, task, network = ClassifierTraining(**config.training), subject.task, subject.network
    parts = split_by_seed(shortcuts.every_case(suite), config.held_out, config.seed)
    *made, held_out = (as_dataset(suite, part, task, subject.rows) for part in parts)
    height, width, planes = held_out.picture(0).shape
    steps = subject.preprocess
    steps = steps.updated(size=steps.size or (height, width), channels=steps.channels or planes)
    shape = (height, width, planes) if steps.rows else reading_shape(steps)
    originals, test = labelled_data(config, subject, shape)
    if len(gate := gate_of(suite.store)):
        reading = shortcuts.photo_shape(suite, steps), Fit(steps)
        photos = Photos.measured(originals, *reading, (), gate)
        originals = photos.dataset.subset(np.flatnonzero(~photos.gated))
    originals, test = (originals, test) if test else originals.split(_TEST_SHARE)
    hashes = {
        "start": subject.fingerprint,
        "data": dataset_fingerprint(originals),
        "suite": file_hash(suite.store.path / "cases.parquet"),
    }
    begin_run(store, config, {"hashes": hashes}, MUTABLE_KEYS + _MUTABLE_TRAINING_KEYS)

    order = network.order(prepared(steps, np.zeros((2, *shape), np.uint8)))
    trained = trained_at("head", network, order) if settings.head_only else list(network.trainable)
    start = dataclasses.replace(network.whole(trained), readout=task.readout)
    data = [
        mixed(real, cases, config.share, config.seed)
        for real, cases in zip(originals.split(_VALIDATION_SHARE), made, strict=True)
    ]
    tuned, history = train_classifier(
        store, start, steps, data[0], data[1], settings, config.seed, tested_output(task)
    )
    path = network.write(tuned.parameters, store.path / "repaired")

    def accuracy(system: System, dataset: Dataset) -> float:
        photos = Fit(steps).loaded(dataset, shape)
        batches = intact_batches(photos, np.arange(len(dataset)), settings.batch_size, shape)
        hits = [
            task.predict(task.read(system(images / np.float32(255)))) == labels
            for _, (images, labels) in batches
        ]
        return float(np.concatenate(hits).mean())

    systems = {"before": subject.system, "after": subject.written(path)}
    return {
        "outcome": "own_recipe",
        "cases": parts.counts,
        "model": str(path.relative_to(store.path)),
        **{
            side: {"original": accuracy(system, test), "generated": accuracy(system, held_out)}
            for side, system in systems.items()
        },
        "test_images": len(test),
        "best_epoch": best_epoch(history)["epoch"],
        "history": history,
    }
