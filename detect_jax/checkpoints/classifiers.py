"""Loads and saves the models under test that exist as Flax networks."""

import dataclasses
import logging
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from flax import nnx

from detect_jax.checkpoints import containers, model_folder, native, torch_writer
from detect_jax.checkpoints.keras import load_keras
from detect_jax.checkpoints.ports.state_dict import recognise
from detect_jax.core import files
from detect_jax.models.convnet import ConvNet, ConvNetSpec
from detect_jax.models.resnet import ResNet, ResNetSpec
from detect_jax.models.rexnet import ReXNet, ReXNetSpec
from detect_jax.models.stack import Stack, StackSpec
from detect_jax.models.vit import ViT, ViTSpec
from detect_jax.models.weights import Weights, weights_of, with_weights
from detect_jax.models.yolo import Yolo, YoloSpec

Classifier = Any  # has `spec`, and unless it is a detector `activations` and `head`
# By the name that checkpoints store.
NETWORKS: dict[str, tuple[Any, type]] = {
    "convnet": (ConvNet, ConvNetSpec),
    "stack": (Stack, StackSpec),
    "resnet": (ResNet, ResNetSpec),
    "vit": (ViT, ViTSpec),
    "rexnet": (ReXNet, ReXNetSpec),
    "yolov8": (Yolo, YoloSpec),
}

logger = logging.getLogger(__name__)


class StoredClassifier(NamedTuple):
    model: Classifier
    preprocess: dict[str, Any]  # options of `load_system`
    class_names: tuple[str, ...] = ()
    source: Path | None = None  # the PyTorch weights that it was read from
    guessed: bool = False  # whether `preprocess` is only what is usual for such a network


def model_path(name: files.PathLike) -> Path:
    """Where a model lies, once it is fetched if `name` is a hub's."""
    if str(name).startswith(model_folder.HUB_PREFIX):
        return model_folder.download(str(name))
    return files.existing_path(name, "model")


def load_classifier(path: Path) -> StoredClassifier:
    if containers.kind_of(path) == "keras":
        return StoredClassifier(*load_keras(path))
    with containers.reading(path, "model"):
        if path.is_file():
            return _ported(path)
        if weights_file := model_folder.weights_in(path):
            return _ported(weights_file)
        weights, description = native.load(path, "classifier")
        spec = native.spec_from_json(NETWORKS[description["network"]][1], description["spec"])
        names = tuple(description["class_names"])
        return StoredClassifier(_built(spec, weights), description["preprocess"], names)


def replace_head(model: Classifier, outputs: int, rngs: nnx.Rngs) -> None:
    model.head = nnx.Linear(model.head.in_features, outputs, rngs=rngs)
    model.spec = dataclasses.replace(model.spec, outputs=outputs)


def save_classifier(stored: StoredClassifier, path: Path) -> None:
    description = {
        "kind": "classifier",
        "network": next(name for name, (kind, _) in NETWORKS.items() if type(stored.model) is kind),
        "spec": native.spec_to_json(stored.model.spec),
        "preprocess": stored.preprocess,
        "class_names": stored.class_names,
    }
    native.save(path, weights_of(stored.model), description)


def save_like_source(stored: StoredClassifier, folder: Path) -> Path:
    """Writes the weights in the names, layouts and file type that they came in. Returns where."""
    if stored.source is None:
        save_classifier(stored, folder)
        return folder
    arrays = recognise(containers.read_container(stored.source)).updated(weights_of(stored.model))
    with files.atomic(folder / stored.source.name) as scratch:
        if containers.container_of(stored.source) == "safetensors":
            packed = {name: np.array(value, order="C") for name, value in arrays.items()}
            safetensors.numpy.save_file(packed, scratch, metadata={"format": "pt"})
        else:
            torch_writer.save(arrays, scratch)
    if stored.source.name not in model_folder.WEIGHT_NAMES:
        return folder / stored.source.name
    for config in map(stored.source.with_name, model_folder.CONFIG_NAMES):
        if config.exists():
            shutil.copyfile(config, folder / config.name)
    return folder


def _ported(path: Path) -> StoredClassifier:
    state = recognise(containers.read_container(path))
    config, processor = model_folder.read_configs(path)
    weights = state.ours()
    spec, usual = state.family.describe(weights, config)
    if getattr(spec, "hidden", ()):
        logger.warning(
            "%s has several layers in its head; ReLU is assumed between them.", path.name
        )
    stated = model_folder.preprocess_options(config, processor)
    names = model_folder.class_names(config) or state.class_names
    return StoredClassifier(
        _built(spec, weights),
        {"channels": spec.image_channels, **usual, **stated},
        names if len(names) == spec.outputs else (),
        path,
        guessed="mean" in usual and not stated,
    )


def _built(spec: Any, weights: Weights) -> Classifier:
    network = next(network for network, kind in NETWORKS.values() if type(spec) is kind)
    return with_weights(lambda: network(spec, nnx.Rngs(0)), weights)
