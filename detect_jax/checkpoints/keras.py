"""Keras HDF5 files of plain layer chains, read as a Stack. Nothing in the file is run."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from detect_jax.checkpoints import containers
from detect_jax.core.errors import InputError
from detect_jax.core.extras import import_extra
from detect_jax.models.stack import ACTIVATIONS, Stack, StackSpec
from detect_jax.models.weights import Weights, with_weights

_MEND = "export the model to ONNX"
# Options that a Stack has in one form only, with the values that mean that form.
_PLAIN = {
    "data_format": (None, "channels_last"),
    "dilation_rate": (None, [1, 1]),
    "groups": (None, 1),
    "max_value": (None,),
    "negative_slope": (None, 0),
    "threshold": (None, 0),
}


def load_keras(path: Path) -> tuple[Stack, dict[str, Any]]:
    """The network and its options for `load_system`. It returns logits: a last softmax or
    sigmoid is left out."""
    with containers.reading(path, "model"):
        with import_extra("h5py", "selection", "A Keras file").File(path, "r") as file:
            if "model_config" not in file.attrs:
                raise InputError("it holds weights without their network; save it by model.save")
            layers = _chain(json.loads(file.attrs["model_config"])["config"])
            steps, weights = _steps(layers, file["model_weights"])
        first = layers[0]["config"]
        shape = tuple((first.get("batch_input_shape") or first["batch_shape"])[1:])
        if None in shape or len(shape) not in (1, 3):
            raise InputError(f"its input {shape} is no image or vector of one size; {_MEND}")
        spec = StackSpec(shape, tuple(steps), len(weights["head.bias"]))
        model = with_weights(lambda: Stack(spec, nnx.Rngs(0)), weights)
    options = {"size": shape[:2], "channels": shape[2]} if len(shape) == 3 else {"layout": "raw"}
    return model, options


def _chain(config: Any) -> list[dict[str, Any]]:
    layers = config if isinstance(config, list) else config["layers"]
    for before, layer in itertools.pairwise(layers):
        feeders = json.dumps(layer.get("inbound_nodes", ""))
        if "inbound_nodes" in layer and json.dumps(before["config"]["name"]) not in feeders:
            raise InputError(f"its layers are not one chain; {_MEND}")
    return layers


def _steps(layers: list[dict[str, Any]], stored: Any) -> tuple[list[str], Weights]:
    steps: list[str] = []
    weights: Weights = {}
    for layer in layers:
        for step in _as_steps(layer["class_name"], layer["config"]):
            if (kind := step.split()[0]) in ("conv", "dense"):
                kernel, bias = _kernel_and_bias(stored[layer["config"]["name"]])
                name = f"weighted.{kind}{len(steps)}"
                weights |= {f"{name}.kernel": kernel, f"{name}.bias": bias}
            steps.append(step)
    if steps[-1] in ("softmax", "sigmoid"):
        steps.pop()
    if not steps.pop().startswith("dense") or {"softmax", "sigmoid"} & set(steps):
        raise InputError(f"it is not ReLU, ELU or tanh layers and then a dense one; {_MEND}")
    head = f"weighted.dense{len(steps)}"
    return steps, {name.replace(f"{head}.", "head."): x for name, x in weights.items()}


def _as_steps(kind: str, config: dict[str, Any]) -> list[str]:
    activation = config.get("activation", "linear")
    plain = all(config.get(option) in allowed for option, allowed in _PLAIN.items())
    if plain and activation in ("linear", "softmax", "sigmoid", *ACTIVATIONS):
        last = [] if activation == "linear" else [activation]
        if kind in ("InputLayer", "Activation"):
            return last
        if kind in ("Flatten", "ReLU", "Softmax"):
            return [kind.lower()]
        if kind == "Dropout":
            return [f"dropout {float(config['rate'])}"]
        if kind == "Dense":
            return [f"dense {int(config['units'])}", *last]
        if kind == "Conv2D":
            sizes, strides = set(config["kernel_size"]), set(config["strides"])
            if len(sizes) == len(strides) == 1 and config["padding"] in ("same", "valid"):
                shape = f"{int(config['filters'])} {int(sizes.pop())} {int(strides.pop())}"
                return [f"conv {shape} {config['padding']}", *last]
        if kind == "MaxPooling2D" and config["padding"] == "valid":
            sizes = {*config["pool_size"], *config["strides"]}
            if len(sizes) == 1:
                return [f"pool {int(sizes.pop())}"]
    raise InputError(f"its layer {config.get('name')!r}, a {kind}, has no equal here; {_MEND}")


def _kernel_and_bias(group: Any) -> tuple[np.ndarray, np.ndarray]:
    arrays = [group[name] for name in group.attrs["weight_names"]]
    if any(x.external or x.is_virtual or x.file != group.file for x in arrays):
        raise InputError("its weights lie in other files; save it again as one")
    kernel, *bias = (np.asarray(x) for x in arrays)
    return kernel, bias[0] if bias else np.zeros(kernel.shape[-1])
