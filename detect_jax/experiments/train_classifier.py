"""Trains a Flax classifier, or fine-tunes one whole or head only."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.checkpoints import native
from detect_jax.checkpoints.classifiers import load_classifier, model_path, save_classifier
from detect_jax.core.errors import InputError, require_positive
from detect_jax.core.manifest import begin_run
from detect_jax.core.store import RunStore, differences
from detect_jax.data.batching import dataset_fingerprint
from detect_jax.data.config import data_section, dataset_from
from detect_jax.models.weights import fingerprint, weights_of
from detect_jax.systems.preprocess import Preprocess
from detect_jax.training.classifier import ClassifierTraining, train_classifier
from detect_jax.training.classifier_config import classifier_from, in_the_heads_order, splits_from
from detect_jax.training.loop import best_epoch

_PATHS = ("data.path", "data.labels", "classifier.path")  # compared by hash, so they may move


def defaults() -> dict[str, Any]:
    return {
        "data": data_section(),
        "classifier": {"path": placeholder(str)},
        # For training from scratch. A checkpoint brings its own network.
        "network": {"size": 32, "channels": 3, "widths": (32, 64, 64)},
        "training": dataclasses.asdict(ClassifierTraining()),
        "validation_share": 0.1,
        "seed": 0,
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    settings = ClassifierTraining(**config.training)
    require_positive("seed", config.seed, or_zero=True)
    if settings.head_only and not config.classifier.path:
        raise InputError("training.head_only needs a model to start from; set classifier.path.")
    dataset, path = dataset_from(config), config.classifier.path
    stored = load_classifier(model_path(path)) if path else None
    if stored:
        dataset = in_the_heads_order(dataset, stored, settings.batch_size)
    training, validation, labels = splits_from(config, dataset)
    start = classifier_from(config, labels, stored)
    hashes = {"data": dataset_fingerprint(dataset), "start": fingerprint(weights_of(start.model))}
    about = {
        "training_images": len(training),
        "validation_images": len(validation),
        "class_names": list(labels.names),
    }
    _require_as_begun(store, about)
    begin_run(store, config, {"hashes": hashes}, (*_PATHS, "training.epochs", "training.patience"))
    _, history = train_classifier(
        store,
        start.model,
        Preprocess().updated(**start.preprocess),
        training,
        validation,
        settings,
        config.seed,
        save=lambda model: save_classifier(start._replace(model=model), store.path / "classifier"),
    )
    best = best_epoch(history)
    summary = {"accuracy": best["accuracy"], "best_epoch": best["epoch"], "history": history}
    store.write_json("summary.json", summary | about)
    return store.read_json("summary.json")


def _require_as_begun(store: RunStore, about: dict[str, Any]) -> None:
    """An older run's hash of its data may be taken on trust, but its head has a class order."""
    if not (store.is_older() and store.has_results() and native.exists(store.path / "classifier")):
        return
    stored = {"class_names": list(load_classifier(store.path / "classifier").class_names)}
    stored |= store.read_json("summary.json") if (store.path / "summary.json").exists() else {}
    if found := differences(stored, about, lambda _: False):
        raise InputError(
            f"{store.path} was begun on other data: {'; '.join(found)}. data.split=none reads a "
            "whole folder, and data.classes orders the classes. Or choose another --workdir."
        )


def closing_lines(store: RunStore) -> list[str]:
    summary = store.read_json("summary.json")
    return [
        f"Accuracy {summary['accuracy']:.1%} on {summary['validation_images']:,} held-out images, "
        f"after epoch {summary['best_epoch']} of {len(summary['history'])}.",
        f"Classifier: {store.path / 'classifier'}",
    ]
