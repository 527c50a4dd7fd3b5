"""transformers' DINOv2 backbone (Oquab et al., 2023) as our ViT, to put a head on."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from detect_jax.checkpoints import containers, model_folder
from detect_jax.checkpoints.renaming import Rule, from_oihw, renamed
from detect_jax.core.errors import InputError
from detect_jax.models.vit import ViTSpec
from detect_jax.models.weights import Weights
from detect_jax.systems.resize import resize_matrix

_LAYERS = {
    **{f"attention.attention.{name}": name for name in ("query", "key", "value")},
    **{"attention.output.dense": "mix", "mlp.fc1": "expand", "mlp.fc2": "contract"},
}


def read_backbone(folder: Path, size: int) -> tuple[ViTSpec, Weights]:
    """All but the head, for images of `size` pixels."""
    with containers.reading(folder, "DINOv2 backbone"):
        file = model_folder.weights_in(folder)
        config = model_folder.read_configs(file)[0] if file else {}
        if file is None or config.get("model_type") != "dinov2":
            raise InputError("it is another model; give one such as hf:facebook/dinov2-small")
        source = containers.state_dict_in(containers.read_container(file), "embeddings.cls_token")
        weights, patch = renamed(source or {}, _rules()), config["patch_size"]
        # LayerScale multiplies a branch's output, as its last layer can.
        for name in [name for name in weights if name.endswith(".gain")]:
            gain = weights.pop(name)
            for leaf in (name.replace("gain", "kernel"), name.replace("gain", "bias")):
                weights[leaf] = weights[leaf] * gain
        token, grid = np.split(weights["positions"], [1])
        matrix = resize_matrix(math.isqrt(len(grid)), size // patch, "bicubic", antialias=False)
        weights["positions"] = np.concatenate([token, np.kron(matrix, matrix) @ grid])
        sizes = (grid.shape[1], config["num_hidden_layers"], config["num_attention_heads"])
        mlp = len(weights["blocks.0.expand.bias"])
        return ViTSpec(size // patch * patch, patch, *sizes, mlp, config["layer_norm_eps"]), weights


def _rules() -> Iterator[Rule]:
    embed = r"embeddings\.patch_embeddings\.projection"
    yield Rule(rf"{embed}\.weight", "embed.kernel", lambda k: from_oihw(k).reshape(-1, len(k)))
    yield Rule(rf"{embed}\.bias", "embed.bias")
    yield Rule(r"embeddings\.cls_token", "token", np.ravel)
    yield Rule(r"embeddings\.position_embeddings", "positions", lambda value: value[0])
    yield Rule(r"embeddings\.mask_token", None)
    block = r"encoder\.layer\.(\d+)"
    for theirs, ours in (("layernorm", "norm"), (rf"{block}\.(norm[12])", r"blocks.\1.\2")):
        yield Rule(rf"{theirs}\.weight", f"{ours}.scale")
        yield Rule(rf"{theirs}\.bias", f"{ours}.bias")
    for theirs, ours in _LAYERS.items():
        layer = rf"{block}\.{re.escape(theirs)}"
        yield Rule(rf"{layer}\.weight", rf"blocks.\1.{ours}.kernel", np.transpose)
        yield Rule(rf"{layer}\.bias", rf"blocks.\1.{ours}.bias")
    for number, ours in ((1, "mix"), (2, "contract")):
        yield Rule(rf"{block}\.layer_scale{number}\.lambda1", rf"blocks.\1.{ours}.gain")
