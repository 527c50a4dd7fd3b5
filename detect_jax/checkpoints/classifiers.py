"""Loads and saves the classifiers that exist as Flax networks."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from flax import nnx

from detect_jax.checkpoints import containers, native, renaming
from detect_jax.checkpoints.renaming import Rule
from detect_jax.errors import InputError
from detect_jax.models.convnet import ConvNet, ConvNetSpec
from detect_jax.models.stack import Stack, StackSpec
from detect_jax.models.weights import Weights, weights_of, with_weights

Classifier = Any  # has `spec`, `features` and `head`
# By the name that checkpoints store.
NETWORKS: dict[str, tuple[Any, type]] = {
    "convnet": (ConvNet, ConvNetSpec),
    "stack": (Stack, StackSpec),
}

_CONVNET = (
    Rule(r"conv(\d+)\.weight", lambda m: f"convs.{int(m[1]) - 1}.kernel", renaming.from_oihw),
    Rule(r"conv(\d+)\.bias", lambda m: f"convs.{int(m[1]) - 1}.bias"),
    Rule(r"head\.weight", "head.kernel", lambda kernel: kernel.T),
    Rule(r"head\.bias", "head.bias"),
)


class StoredClassifier(NamedTuple):
    model: Classifier
    preprocess: dict[str, Any]  # options of `load_system`
    class_names: tuple[str, ...] = ()


def load_classifier(path: Path) -> StoredClassifier:
    with containers.reading(path, "model"):
        if path.is_dir():
            weights, description = native.load(path, "classifier")
            network, spec_type = NETWORKS[description["network"]]
            spec = native.spec_from_json(spec_type, description["spec"])
            model = with_weights(lambda: network(spec, nnx.Rngs(0)), weights)
            return StoredClassifier(
                model, description["preprocess"], tuple(description["class_names"])
            )
        source = containers.state_dict_in(containers.read_container(path), "conv1.weight")
        if source is None or "head.weight" not in source:
            raise InputError(
                "its weights fit no network that we know. Export the model to ONNX, or give "
                "a JAX function as package.module:function"
            )
        weights = renaming.renamed(source, _CONVNET)
        spec = _convnet_spec(weights)
        model = with_weights(lambda: ConvNet(spec, nnx.Rngs(0)), weights)
        return StoredClassifier(model, {"size": spec.size, "channels": spec.image_channels})


def save_classifier(stored: StoredClassifier, path: Path) -> None:
    description = {
        "kind": "classifier",
        "network": next(name for name, (kind, _) in NETWORKS.items() if type(stored.model) is kind),
        "spec": native.spec_to_json(stored.model.spec),
        "preprocess": stored.preprocess,
        "class_names": stored.class_names,
    }
    native.save(path, weights_of(stored.model), description)


def _convnet_spec(weights: Weights) -> ConvNetSpec:
    depth = sum(name.startswith("convs.") and name.endswith(".kernel") for name in weights)
    kernels = [weights[f"convs.{index}.kernel"] for index in range(depth)]
    features, outputs = weights["head.kernel"].shape
    widths = tuple(kernel.shape[-1] for kernel in kernels)
    size = math.isqrt(features // widths[-1]) << depth
    return ConvNetSpec(size, widths, outputs, image_channels=kernels[0].shape[2])
