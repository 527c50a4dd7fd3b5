"""Keras files (`.keras` or HDF5) of plain layer chains, as a Stack. Nothing in them is run."""

import collections
import contextlib
import io
import itertools
import json
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from detect_jax.checkpoints import containers
from detect_jax.checkpoints.rewriting import rewrite_archive
from detect_jax.core import files, limits
from detect_jax.core.errors import InputError
from detect_jax.core.extras import import_extra
from detect_jax.models.stack import ACTIVATIONS, Stack, StackSpec
from detect_jax.models.weights import Weights, with_weights

Layers = list[dict[str, Any]]
Datasets = dict[str, list[Any]]  # a layer's kernel and perhaps its bias, not yet read, by its name

_WEIGHTS = "model.weights.h5"
_MEND = "export the model to ONNX"
_ELSEWHERE = "its weights lie in other files; save it again as one"
# Options that a Stack has in one form only, with the values that mean that form.
_PLAIN = {
    "data_format": (None, "channels_last"),
    "dilation_rate": (None, [1, 1]),
    "groups": (None, 1),
    "lora_rank": (None,),
    "quantization_config": (None,),
    "axis": (None, -1),
    "max_value": (None,),
    "negative_slope": (None, 0),
    "threshold": (None, 0),
}


def load_keras(path: Path) -> tuple[Stack, dict[str, Any]]:
    """The network and its options for `load_system`. It returns logits: a last softmax or
    sigmoid is left out."""
    with containers.reading(path, "model"):
        with (_hdf5 if containers.container_of(path) == "keras" else _archive)(path) as found:
            layers, datasets = found
            size = sum(x.nbytes for arrays in datasets.values() for x in arrays)
            limits.require_expansion(size, path, limits.WEIGHTS_EXPANSION)
            steps, places = _steps(layers, datasets)
            weights = {name: np.asarray(place) for name, place in places.items()}
        first = layers[0]["config"]
        shape = tuple((first.get("batch_input_shape") or first["batch_shape"])[1:])
        if None in shape or len(shape) not in (1, 3):
            raise InputError(f"its input {shape} is no image or vector of one size; {_MEND}")
        spec = StackSpec(shape, tuple(steps), len(weights["head.bias"]))
        model = with_weights(lambda: Stack(spec, nnx.Rngs(0)), weights)
    options = {"size": shape[:2], "channels": shape[2]} if len(shape) == 3 else {"layout": "raw"}
    return model, options


def has_all_biases(path: Path) -> bool:
    """Our layers all have one, so a file that lacks any has no place for a trained network."""
    with (_hdf5 if containers.container_of(path) == "keras" else _archive)(path) as (_, datasets):
        return all(len(arrays) == 2 for arrays in datasets.values())


def save_keras(source: Path, weights: Weights, target: Path) -> None:
    """A copy of `source`, with these weights of its network."""

    def put(layers: Layers, datasets: Datasets) -> None:
        for name, place in _steps(layers, datasets)[1].items():
            place[...] = np.asarray(weights[name])

    with files.atomic(target) as scratch:
        if containers.container_of(source) == "keras":
            with _hdf5(shutil.copyfile(source, scratch), "r+") as found:
                put(*found)
        else:
            with _archive(source, content := io.BytesIO(), "r+") as found:
                put(*found)
            rewrite_archive(source, scratch, {_WEIGHTS: content.getvalue()})


@contextlib.contextmanager
def _hdf5(path: Path, mode: str = "r") -> Iterator[tuple[Layers, Datasets]]:
    with import_extra("h5py", "selection", "A Keras file").File(path, mode) as file:
        if "model_config" not in file.attrs:
            raise InputError("it holds weights without their network; save it by model.save")
        layers, datasets = _chain(json.loads(file.attrs["model_config"])["config"]), {}
        for name in _weighted(layers):
            group = _within(file, f"model_weights/{name}")
            datasets[name] = [_within(group, each) for each in group.attrs["weight_names"]]
        yield layers, datasets


@contextlib.contextmanager
def _archive(
    path: Path, content: io.BytesIO | None = None, mode: str = "r"
) -> Iterator[tuple[Layers, Datasets]]:
    """Keras 3 files each layer under its class and its number among those, not under its name."""
    with zipfile.ZipFile(path) as archive:
        limits.require_size(
            archive.getinfo("config.json").file_size, limits.JSON_BYTES, "its config"
        )
        config = json.loads(archive.read("config.json"))["config"]
        if "layers" not in config or _WEIGHTS not in archive.namelist():
            raise InputError(f"it is a subclassed or sharded Keras model; {_MEND}")
        (content := content or io.BytesIO()).write(archive.read(_WEIGHTS))
    layers, datasets = _chain(config), {}
    seen: collections.Counter[str] = collections.Counter()
    with import_extra("h5py", "selection", "A Keras file").File(content, mode) as file:
        for name, kind in _weighted(layers).items():
            number = f"_{seen[kind]}" if seen[kind] else ""
            group = _within(file, f"layers/{kind.lower()}{number}/vars")
            datasets[name] = [_within(group, each) for each in sorted(group)]
            seen[kind] += 1
        yield layers, datasets


def _weighted(layers: Layers) -> dict[str, str]:
    """The classes of the layers that have weights, by name."""
    kinds = {layer["config"].get("name"): layer["class_name"] for layer in layers}
    return {name: kind for name, kind in kinds.items() if kind in ("Conv2D", "Dense")}


def _within(group: Any, path: str | bytes) -> Any:
    """HDF5 can link to other files, and opens them as soon as a link is followed."""
    for name in (path.decode() if isinstance(path, bytes) else path).split("/"):
        if name not in list(group):
            raise KeyError(path)
        if type(group.get(name, getlink=True)).__name__ != "HardLink":
            raise InputError(_ELSEWHERE)
        group = group[name]
    if getattr(group, "external", None) or getattr(group, "is_virtual", False):
        raise InputError(_ELSEWHERE)
    return group


def _chain(config: Any) -> Layers:
    layers = config if isinstance(config, list) else config["layers"]
    if len(layers) > limits.LAYERS:
        raise InputError(f"it has over {limits.LAYERS:,} layers; {_MEND}")
    for before, layer in itertools.pairwise(layers):
        feeders = json.dumps(layer.get("inbound_nodes", ""))
        if "inbound_nodes" in layer and json.dumps(before["config"]["name"]) not in feeders:
            raise InputError(f"its layers are not one chain; {_MEND}")
    return layers


def _steps(layers: Layers, stored: Datasets) -> tuple[list[str], dict[str, Any]]:
    """And the file's arrays, under our names."""
    steps: list[str] = []
    weights: dict[str, Any] = {}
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


def _kernel_and_bias(arrays: list[Any]) -> tuple[Any, Any]:
    kernel, *bias = arrays
    return kernel, bias[0] if bias else np.zeros(kernel.shape[-1])
