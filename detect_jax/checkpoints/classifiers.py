"""Loads and saves the classifiers that exist as Flax networks."""

import math
from pathlib import Path

from flax import nnx

from detect_jax.checkpoints import containers, native, renaming
from detect_jax.checkpoints.renaming import Rule
from detect_jax.errors import InputError
from detect_jax.models.convnet import ConvNet, ConvNetSpec
from detect_jax.models.weights import Weights, weights_of, with_weights

_CONVNET = (
    Rule(r"conv(\d+)\.weight", lambda m: f"convs.{int(m[1]) - 1}.kernel", renaming.from_oihw),
    Rule(r"conv(\d+)\.bias", lambda m: f"convs.{int(m[1]) - 1}.bias"),
    Rule(r"head\.weight", "head.kernel", lambda kernel: kernel.T),
    Rule(r"head\.bias", "head.bias"),
)


def load_classifier(path: Path) -> ConvNet:
    with containers.reading(path, "model"):
        if path.is_dir():
            weights, description = native.load(path, "classifier")
            spec = native.spec_from_json(ConvNetSpec, description["spec"])
        else:
            source = containers.state_dict_in(containers.read_container(path), "conv1.weight")
            if source is None or "head.weight" not in source:
                raise InputError(
                    "its weights fit no network that we know. Export the model to ONNX, or give "
                    "a JAX function as package.module:function"
                )
            weights = renaming.renamed(source, _CONVNET)
            spec = _convnet_spec(weights)
        return with_weights(lambda: ConvNet(spec, nnx.Rngs(0)), weights)


def save_classifier(model: ConvNet, path: Path) -> None:
    spec = native.spec_to_json(model.spec)
    native.save(path, weights_of(model), {"kind": "classifier", "network": "convnet", "spec": spec})


def _convnet_spec(weights: Weights) -> ConvNetSpec:
    depth = sum(name.startswith("convs.") and name.endswith(".kernel") for name in weights)
    kernels = [weights[f"convs.{index}.kernel"] for index in range(depth)]
    features, outputs = weights["head.kernel"].shape
    widths = tuple(kernel.shape[-1] for kernel in kernels)
    size = math.isqrt(features // widths[-1]) << depth
    return ConvNetSpec(size, widths, outputs, image_channels=kernels[0].shape[2])
