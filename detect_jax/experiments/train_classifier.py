"""Trains a Flax classifier, or fine-tunes one whole or head only."""

import dataclasses
import logging
from typing import Any

import numpy as np
from flax import nnx
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.checkpoints.classifiers import (
    StoredClassifier,
    load_classifier,
    model_path,
    save_classifier,
)
from detect_jax.core.errors import InputError, require_positive
from detect_jax.core.manifest import begin_run
from detect_jax.core.store import RunStore
from detect_jax.core.words import listed
from detect_jax.data.batching import dataset_fingerprint
from detect_jax.data.config import data_section, dataset_from
from detect_jax.data.dataset import Dataset, Labels
from detect_jax.models.convnet import ConvNet, ConvNetSpec
from detect_jax.models.weights import fingerprint, weights_of
from detect_jax.systems.preprocess import Preprocess
from detect_jax.training.classifier import ClassifierTraining, train_classifier
from detect_jax.training.loop import best_epoch

_MUTABLE_KEYS = (
    "training.epochs",
    "training.patience",
    "data.path",
    "data.labels",
    "classifier.path",
)

logger = logging.getLogger(__name__)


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
    dataset = dataset_from(config)
    labels = _checked_labels(dataset, config.data.path)
    training, validation = _held_out(dataset, config.validation_share)
    start = _starting_point(config, labels)
    hashes = {"data": dataset_fingerprint(dataset), "start": fingerprint(weights_of(start.model))}
    begin_run(store, config, {"hashes": hashes}, _MUTABLE_KEYS)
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
    sizes = {"training_images": len(training), "validation_images": len(validation)}
    store.write_json("summary.json", {**summary, **sizes, "class_names": list(labels.names)})
    return store.read_json("summary.json")


def closing_lines(store: RunStore) -> list[str]:
    summary = store.read_json("summary.json")
    return [
        f"Accuracy {summary['accuracy']:.1%} on {summary['validation_images']:,} held-out images, "
        f"after epoch {summary['best_epoch']} of {len(summary['history'])}.",
        f"Classifier: {store.path / 'classifier'}",
    ]


def _checked_labels(dataset: Dataset, path: str) -> Labels:
    if dataset.labels is None or len(np.unique(dataset.labels.values)) < 2:
        raise InputError(
            f"{path} does not have two different labels. Put each class in its own subfolder, "
            "or give a label table in data.labels."
        )
    return dataset.labels


def _held_out(dataset: Dataset, share: float) -> tuple[Dataset, Dataset]:
    if not 0 < share < 1:
        raise InputError(f"validation_share is {share}; give a share between 0 and 1.")
    return dataset.split(share)


def _starting_point(config: ConfigDict, labels: Labels) -> StoredClassifier:
    # Two classes share one logit, which is what a binary task reads.
    two_classes = not labels.are_attributes and len(labels.names) == 2
    outputs, rngs = 1 if two_classes else len(labels.names), nnx.Rngs(config.seed)
    if not config.classifier.path:
        network, widths = config.network, tuple(listed(config.network.widths))
        if not widths or not all(isinstance(width, int) and width > 0 for width in widths):
            raise InputError(f"network.widths is {network.widths!r}; give widths such as (32, 64).")
        if network.channels not in (1, 3):
            raise InputError(f"network.channels is {network.channels}; use 1 or 3.")
        require_positive("network.size", network.size)
        model = ConvNet(ConvNetSpec(network.size, widths, outputs, network.channels), rngs)
        preprocess = {"size": network.size, "channels": network.channels}
        return StoredClassifier(model, preprocess, labels.names)
    start = load_classifier(model_path(config.classifier.path))
    if not hasattr(start.model, "head"):
        raise InputError(f"{config.classifier.path} is a detector; give a classifier.")
    same_classes = start.class_names in ((), labels.names)
    if not (same_classes and start.model.spec.outputs in (outputs, len(labels.names))):
        logger.warning("The data's classes are not the model's, so it gets a new head.")
        start.model.head = nnx.Linear(start.model.head.in_features, outputs, rngs=rngs)
        start.model.spec = dataclasses.replace(start.model.spec, outputs=outputs)
    return start._replace(class_names=labels.names)
