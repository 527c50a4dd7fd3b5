"""The data and the network that a config says a classifier's training starts from."""

import logging

import numpy as np
from flax import nnx
from ml_collections import ConfigDict

from detect_jax.checkpoints.classifiers import (
    StoredClassifier,
    load_classifier,
    model_path,
    replace_head,
)
from detect_jax.checkpoints.ports.family import IMAGENET
from detect_jax.core.errors import InputError, require_positive
from detect_jax.core.tasks import Binary, Multiclass
from detect_jax.core.words import listed
from detect_jax.data.dataset import Dataset, Labels
from detect_jax.models.convnet import ConvNet, ConvNetSpec
from detect_jax.systems.preprocess import Preprocess
from detect_jax.training.classifier import checked_labels

logger = logging.getLogger(__name__)


def splits_from(config: ConfigDict, dataset: Dataset) -> tuple[Dataset, Dataset, Labels]:
    """The training data, the validation data, and the labels of both."""
    if dataset.labels is None or len(np.unique(dataset.labels.values)) < 2:
        raise InputError(
            f"{config.data.path} does not have two different labels. Put each class in its own "
            "subfolder, or give a label table in data.labels."
        )
    if not 0 < (share := config.validation_share) < 1:
        raise InputError(f"validation_share is {share}; give a share between 0 and 1.")
    return *dataset.split(share), dataset.labels


def classifier_from(
    config: ConfigDict, labels: Labels, start: StoredClassifier | None
) -> StoredClassifier:
    # Two classes share one logit, which is what a binary task reads.
    two_classes = not labels.are_attributes and len(labels.names) == 2
    outputs, rngs = 1 if two_classes else len(labels.names), nnx.Rngs(config.seed)
    if start is None:
        network, widths = config.network, tuple(listed(config.network.widths))
        if not widths or not all(isinstance(width, int) and width > 0 for width in widths):
            raise InputError(f"network.widths is {network.widths!r}; give widths such as (32, 64).")
        if network.channels not in (1, 3):
            raise InputError(f"network.channels is {network.channels}; use 1 or 3.")
        require_positive("network.size", network.size)
        model = ConvNet(ConvNetSpec(network.size, widths, outputs, network.channels), rngs)
        preprocess = {"size": network.size, "channels": network.channels}
        return StoredClassifier(model, preprocess, labels.names)
    if not hasattr(start.model, "head"):
        raise InputError(f"{config.classifier.path} is a detector; give a classifier.")
    same_classes = start.class_names in ((), labels.names)
    if not (same_classes and start.model.spec.outputs in (outputs, len(labels.names))):
        logger.warning("The data's classes are not the model's, so it gets a new head.")
        replace_head(start.model, outputs, rngs)
    return start._replace(class_names=labels.names)


def binary_from(name: str, size: int) -> StoredClassifier:
    """A pretrained network with a new head of one logit, for whole images of that size."""
    hub = load_classifier(model_path(name))
    if not hasattr(hub.model, "head"):
        raise InputError(f"{name} is a detector; give a classifier in `resnet`.")
    replace_head(hub.model, 1, nnx.Rngs(0))
    usual = {key: value for key, value in hub.preprocess.items() if key in IMAGENET}
    return StoredClassifier(hub.model, {"size": size, "channels": 3, "resize": "bicubic"} | usual)


def in_the_heads_order(dataset: Dataset, start: StoredClassifier, batch_size: int) -> Dataset:
    """A head without class names is kept, so the classes are numbered as it predicts them."""
    labels = dataset.labels
    if labels is None or labels.are_attributes or labels.ordered_by_user or start.class_names:
        return dataset
    if not hasattr(start.model, "head") or max(start.model.spec.outputs, 2) != len(labels.names):
        return dataset
    task = Binary() if start.model.spec.outputs == 1 else Multiclass()
    preprocess = Preprocess().updated(**start.preprocess)
    try:
        values = checked_labels(start.model, preprocess, dataset, task, batch_size)
    except InputError:
        logger.warning("The model does not know these classes yet, and learns them in this order.")
        return dataset
    order = np.full(len(labels.names), -1)
    order[values] = labels.values
    return dataset if (order < 0).any() else dataset.with_classes([labels.names[i] for i in order])
