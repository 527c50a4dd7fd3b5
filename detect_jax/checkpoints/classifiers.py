"""Loads and saves the models under test that exist as Flax networks."""

import dataclasses
import logging
from pathlib import Path
from typing import Any, NamedTuple

from flax import nnx

from detect_jax.checkpoints import containers, image_processors, model_folder, native
from detect_jax.checkpoints.arrays import arrays_in
from detect_jax.checkpoints.keras import has_all_biases, load_keras, save_keras
from detect_jax.checkpoints.ports import assumptions, pickled_layers
from detect_jax.checkpoints.ports.state_dict import StateDict, recognise
from detect_jax.checkpoints.rewriting import rewrite
from detect_jax.core import files
from detect_jax.core.errors import InputError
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
_KERAS = ("keras", "keras_zip")

logger = logging.getLogger(__name__)


class StoredClassifier(NamedTuple):
    model: Classifier
    preprocess: dict[str, Any]  # options of `load_system`
    class_names: tuple[str, ...] = ()
    source: Path | None = None  # the file that it was read from, and can go back into
    guessed: bool = False  # whether `preprocess` is only what is usual for such a network
    # Where `preprocess` is a pickled module's config: what holds for a user who prepares images.
    plain: dict[str, Any] | None = None

    def preprocess_with(self, options: dict[str, Any]) -> dict[str, Any]:
        options = {name: value for name, value in options.items() if value is not None}
        own_way = image_processors.OWN_WAY & options.keys()
        return (self.plain if own_way and self.plain else self.preprocess) | options


def model_path(name: files.PathLike) -> Path:
    """Where a model lies, once it is fetched if `name` is a hub's."""
    on_hub = str(name).startswith(model_folder.HUB_PREFIX)
    path = model_folder.download(str(name)) if on_hub else files.existing_path(name, "model")
    with containers.reading(path, "model"):
        return model_folder.whole_of(path)


def load_classifier(path: Path) -> StoredClassifier:
    if containers.kind_of(path) in _KERAS:
        return StoredClassifier(*load_keras(path), source=path if has_all_biases(path) else None)
    with containers.reading(path, "model"):
        if path.is_file():
            return _ported(path)
        if weights_file := model_folder.weights_in(path):
            return _ported(weights_file)
        if (path / "saved_model.pb").exists():
            raise InputError("it is a TensorFlow SavedModel; convert it to ONNX, as by tf2onnx")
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
    """Writes its files again with the model's weights, and all else as it was. Returns where."""
    if (source := stored.source) is None:
        save_classifier(stored, folder)
        return folder
    weights, target = weights_of(stored.model), folder / source.name
    if containers.kind_of(source) in _KERAS:
        save_keras(source, weights, target)
        return target
    state, config, _ = _read(source)
    arrays, is_sharded = state.updated(weights), source.name.endswith(model_folder.INDEX)

    def arrays_of(content: Any) -> Weights:
        return (
            arrays_in(content)
            if is_sharded
            else recognise(content, config.get("weights_key")).arrays
        )

    for file in model_folder.files_of(source):
        rewrite(file, folder / file.name, arrays_of, arrays)
    if others := [key for key in state.keys[1:] if key]:
        logger.warning(
            "The new weights in %s are those under %r. Load that, since %s is as it was.",
            *(target.name, state.keys[0], " and ".join(map(repr, others))),
        )
    is_hubs = source.name in model_folder.WEIGHT_NAMES
    beside = [model_folder.own_config(source), *[source] * is_sharded]
    beside += map(source.with_name, model_folder.CONFIG_NAMES * is_hubs)
    model_folder.copy_into(folder, filter(Path.is_file, beside))
    return folder if is_hubs else target


def _read(path: Path) -> tuple[StateDict, dict[str, Any], dict[str, Any]]:
    """The weights, all that is stated of the network, and the preprocessor's config."""
    config, processor = model_folder.read_configs(path)
    state = recognise(model_folder.read_weights(path), config.get("weights_key"))
    return state, state.stated | config, processor


def _ported(path: Path) -> StoredClassifier:
    state, config, processor = _read(path)
    weights = state.ours()
    spec, usual = state.family.describe(weights, config)
    model = _built(spec, weights)
    if unused := sorted(weights.keys() - weights_of(model).keys()):
        theirs = next(link.theirs for link in state.links if link.ours in unused)
        raise InputError(f"its weight {theirs!r} has no place in our port; give the model as ONNX")
    expected = state.family.expected
    pickled_layers.require_same_layers(state.layers, state.prefix, expected, state.links, model)
    assumptions.note_all(path, state, spec, config)
    usual, plain = {"channels": spec.image_channels, **usual}, None
    stated = model_folder.preprocess_options(config, processor)
    if not stated and (own := config.get("module_cfg")):
        stated = image_processors.of_timm_module(own, spec.image_channels, getattr(spec, "size", 0))
        plain = usual | {name: stated[name] for name in ("mean", "std")}
    names = model_folder.class_names(config) or state.class_names
    names = names if len(names) == spec.outputs else ()
    guessed = bool(plain) or ("mean" in usual and not stated)
    return StoredClassifier(model, usual | stated, names, path, guessed, plain)


def _built(spec: Any, weights: Weights) -> Classifier:
    network = next(network for network, kind in NETWORKS.values() if type(spec) is kind)
    return with_weights(lambda: network(spec, nnx.Rngs(0)), weights)
