"""Recognises the network in a state dict, and maps its weights to ours and back."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from detect_jax.checkpoints.arrays import arrays_in
from detect_jax.checkpoints.pickled_modules import modules_in, state_dict_of
from detect_jax.checkpoints.ports import convnet, resnet, rexnet, vit, yolo
from detect_jax.checkpoints.ports.family import Family
from detect_jax.checkpoints.renaming import Link, links
from detect_jax.core.errors import InputError
from detect_jax.models.weights import Weights

_FAMILIES = (
    *(resnet.TORCHVISION, resnet.TRANSFORMERS, vit.TIMM, vit.SWAG, vit.TRANSFORMERS),
    *(rexnet.TIMM, yolo.ULTRALYTICS),
)
# Where training scripts keep the model. An averaged copy is the one that they evaluate.
_WRAPPERS = ("ema", "state_dict", "model_state_dict", "model_state", "model", "net")


@dataclasses.dataclass(frozen=True)
class StateDict:
    arrays: Weights  # under the file's own names
    family: Family
    links: list[Link]
    class_names: tuple[str, ...] = ()

    def ours(self) -> Weights:
        return {link.ours: link.layout(self.arrays[link.theirs]) for link in self.links}

    def updated(self, weights: Weights) -> Weights:
        """The file's arrays, with our `weights` put back in their places and layouts."""
        result = dict(self.arrays)
        for link in self.links:
            old = result[link.theirs]
            if not np.array_equal(link.layout(old), weights[link.ours]):
                # Layouts only move numbers, so laying out the positions shows where each went.
                places = link.layout(np.arange(old.size).reshape(old.shape))
                result[link.theirs] = np.array(old, order="C")
                np.put(result[link.theirs], places, weights[link.ours])
        return result


def recognise(content: Any) -> StateDict:
    """Reads what `read_container` gave: a state dict or pickled module, perhaps in a wrapper."""
    wrapped = [content.get(key) for key in _WRAPPERS] if isinstance(content, Mapping) else []
    for table in (*wrapped, content):
        arrays = _arrays(table)
        plain = any(re.search(r"(^|\.)conv1\.bias$", name) for name in arrays)
        for family in (*_FAMILIES, *([convnet.PLAIN] if plain else [])):
            for name in arrays:
                if f".{name}".endswith(f".{family.anchor}"):
                    found = _links(arrays, family, prefix=name.removesuffix(family.anchor))
                    return StateDict(arrays, family, found, _class_names(table))
    raise InputError(
        "its weights fit none of ResNet, ViT, ReXNet and YOLOv8. Give the model as ONNX, as "
        "TorchScript, or as package.module:function that returns it"
    )


def _arrays(table: Any) -> Weights:
    if modules := modules_in(table):
        return state_dict_of(modules)
    return arrays_in(table) if isinstance(table, Mapping) else {}


def _class_names(table: Any) -> tuple[str, ...]:
    state = getattr(table, "state", None)
    names = state.get("names") if isinstance(state, dict) else None
    names = list(names.values()) if isinstance(names, dict) else names
    return tuple(map(str, names)) if isinstance(names, list) else ()


def _links(arrays: Weights, family: Family, prefix: str) -> list[Link]:
    def in_trunk(name: str) -> bool:
        inner = name.removeprefix(prefix)
        return name.startswith(prefix) and any(re.fullmatch(r.pattern, inner) for r in family.rules)

    dense = [
        name.removesuffix("weight")
        for name, value in arrays.items()
        if name.endswith(".weight") and value.ndim == 2 and not in_trunk(name)
    ]
    in_head = {layer + field for layer in dense for field in ("weight", "bias")}
    # Beside the model, a training script may keep a loss's weights or a normalisation's constants.
    trunk = [
        name.removeprefix(prefix)
        for name in arrays
        if name not in in_head and (name.startswith(prefix) or name.endswith((".weight", ".bias")))
        if not name.startswith(("criterion.", "loss.", "loss_fn."))
    ]
    found = [link._replace(theirs=prefix + link.theirs) for link in links(trunk, family.rules)]
    return found + _head_links(arrays, dense, prefix)


def _head_links(arrays: Weights, layers: list[str], prefix: str) -> list[Link]:
    """The dense layers that the trunk does not know are the head, in the order of their names."""

    def order(layer: str) -> tuple[bool, str]:
        return not layer.startswith(prefix), re.sub(r"\d+", lambda m: m[0].zfill(6), layer)

    layers, found = sorted(layers, key=order), []
    for index, layer in enumerate(layers):
        if "pre_logits" in layer or "pooler" in layer or f"{layer}bias" not in arrays:
            raise InputError(
                f"its layer {layer[:-1]!r} is not part of a head of dense layers with biases and "
                "ReLU; give the model as a PyTorch module or ONNX"
            )
        ours = "head" if layer == layers[-1] else f"neck.layers.{index}"
        found.append(Link(f"{layer}weight", f"{ours}.kernel", np.transpose))
        found.append(Link(f"{layer}bias", f"{ours}.bias", np.asarray))
    return found
