"""DINOv2 (Oquab et al., 2023), with or without registers (Darcet et al., 2024)."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike
from PIL import Image

from detect_jax.checkpoints.renaming import Rule
from detect_jax.core.errors import InputError
from detect_jax.core.progress import Advance, ignore_progress
from detect_jax.encoders import folders, tower, transformer
from detect_jax.encoders.transformer import Spec, Tree
from detect_jax.models.weights import Weights

DEFAULT_MODEL = "hf:facebook/dinov2-with-registers-small"
_USUAL: dict[str, Any] = {"hidden_act": "gelu", "layer_norm_eps": 1e-6}
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LINEAR = {
    **{f"attention.attention.{name}": name for name in ("query", "key", "value")},
    **{"attention.output.dense": "mix", "mlp.fc1": "expand", "mlp.fc2": "contract"},
}


class PatchFeatures(NamedTuple):
    token: np.ndarray  # the class token, [n, width]
    patches: np.ndarray  # [n, rows, columns, width]
    # The class token's in the last layer, as a mean over the heads, [n, rows, columns]. What it
    # lacks to a sum of one went to the class token itself and to the registers.
    attention: np.ndarray


class Dinov2:
    """A self-supervised encoder of images and their patches.

    Args:
        name: A folder, or "hf:OWNER/MODEL".
        precision: Of the products' inputs. "auto" is "bfloat16" where the hardware has it, and
            otherwise "float32".
        cached: Whether features are looked up and kept on disk.

    Raises:
        EncoderUnavailableError: If it has to be fetched, and cannot be.
    """

    def __init__(
        self, name: str | Path = DEFAULT_MODEL, precision: str = "auto", cached: bool = True
    ) -> None:
        dtype, kinds = tower.product_type(precision), ("dinov2", "dinov2_with_registers")
        checkpoint = folders.Checkpoint(
            folders.locate(name, "DINOv2"), "DINOv2", kinds, DEFAULT_MODEL
        )
        with checkpoint.reading():
            config = _USUAL | checkpoint.config
            if config.get("use_swiglu_ffn"):
                raise InputError("it has the giant model's SwiGLU layers; give a smaller one")
            self.spec, self._checkpoint = Spec.of(config), checkpoint
            self.patch, self.width = int(config["patch_size"]), int(config["hidden_size"])
            self.has_registers = config["model_type"] == "dinov2_with_registers"
            scaling = tower.normalisation(checkpoint.processor, *_IMAGENET)

        def read() -> Tree:
            return transformer.layered(_folded(checkpoint.weights(_rules())), dtype) | scaling

        self._tower = tower.Tower(checkpoint, _features, self.spec, read, (dtype, scaling), cached)

    def features(
        self,
        images: tower.Images,
        side: tower.Side = 168,
        advance: Advance = ignore_progress,
        patch_dtype: DTypeLike = np.float16,
    ) -> PatchFeatures:
        """Of uint8 images [n, h, w, c], each stretched whole to the patches that fit in `side`.

        Args:
            advance: Is told how many more images are done.
        """
        grid = tower.grid_of(side, self.patch)
        record = np.dtype(
            [
                ("token", "<f4", (self.width,)),
                ("patches", patch_dtype, (*grid, self.width)),
                ("attention", "<f4", grid),
            ]
        )
        found = tower.encode_images(
            *(self._tower, images, record, grid, self.patch, advance),
            resample=Image.Resampling.BICUBIC,
            antialias_positions=self.has_registers,
        )
        return PatchFeatures(**found)

    def weights(self) -> Weights:
        """Under the names of our ViT, but with the class token's position added to the token."""
        with self._checkpoint.reading():
            return _folded(self._checkpoint.weights(_rules()))


def _folded(weights: Weights) -> Weights:
    # LayerScale multiplies a branch's output, as its last layer can.
    for name in [name for name in weights if name.endswith(".gain")]:
        gain = weights.pop(name)
        for leaf in (name.replace("gain", "kernel"), name.replace("gain", "bias")):
            weights[leaf] = weights[leaf] * gain
    positions = weights["positions"]
    return weights | {"token": weights["token"] + positions[0], "positions": positions[1:]}


def _features(spec: Spec, weights: Tree, pixels: jax.Array) -> dict[str, jax.Array]:
    x = transformer.embed_patches(weights, pixels) + weights["positions"]
    count, cells, width = x.shape
    leading = jnp.vstack([weights[name] for name in ("token", "registers") if name in weights])
    x = jnp.concatenate([jnp.broadcast_to(leading, (count, *leading.shape)), x], axis=1)
    *earlier, last = weights["blocks"]
    x, attention = transformer.block(spec, last, transformer.blocks(spec, earlier, x))
    x, grid = transformer.norm(spec, weights, "norm", x), transformer.grid_in(weights, pixels)
    return {
        "token": x[:, 0],
        "patches": x[:, -cells:].reshape(count, *grid, width),
        "attention": attention[:, -cells:].reshape(count, *grid),
    }


def _rules() -> Iterator[Rule]:
    top = r"(?:dinov2\w*\.)?"  # a classifier holds its backbone under the model's type
    yield Rule(rf"classifier\..*|{top}embeddings\.mask_token", None)
    yield from transformer.patch_rules(rf"{top}embeddings\.patch_embeddings\.projection")
    yield Rule(rf"{top}embeddings\.cls_token", "token", np.ravel)
    yield Rule(rf"{top}embeddings\.register_tokens", "registers", lambda value: value[0])
    yield Rule(rf"{top}embeddings\.position_embeddings", "positions", lambda value: value[0])
    yield from transformer.norm_rules(f"{top}layernorm", "norm")
    block = rf"{top}encoder\.layer\.(\d+)"
    yield from transformer.norm_rules(rf"{block}\.(norm[12])", r"blocks.\1.\2")
    for theirs, ours in _LINEAR.items():
        yield from transformer.linear_rules(rf"{block}\.{re.escape(theirs)}", rf"blocks.\1.{ours}")
    for number, ours in ((1, "mix"), (2, "contract")):
        yield Rule(rf"{block}\.layer_scale{number}\.lambda1", rf"blocks.\1.{ours}.gain")
