"""SigLIP (Zhai et al., 2023): images and texts as unit vectors of one space."""

import functools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from detect_jax.checkpoints.renaming import Rule
from detect_jax.core.errors import InputError
from detect_jax.core.progress import Advance, ignore_progress
from detect_jax.encoders import folders, tokens, tower, transformer
from detect_jax.encoders.transformer import Spec, Tree

DEFAULT_MODEL = "hf:google/siglip-base-patch16-224"
# A config leaves out what equals transformers' defaults.
_USUAL: dict[str, Any] = {
    **{"hidden_size": 768, "num_attention_heads": 12, "max_position_embeddings": 64},
    **{"hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6},
    **{"image_size": 224, "patch_size": 16, "vocab_size": 32000},
}
_MLP = {r"mlp\.fc1": "expand", r"mlp\.fc2": "contract"}
_PROJECTIONS = {"q": "query", "k": "key", "v": "value", "out": "mix"}


class Siglip:
    """The logit that a text describes an image is `scale * images(...) @ texts(...).T + bias`.

    Args:
        name: A folder, or "hf:OWNER/MODEL".
        precision: Of the products' inputs. "auto" is "bfloat16" where the hardware has it, and
            otherwise "float32".
        cached: Whether vectors are looked up and kept on disk.

    Raises:
        EncoderUnavailableError: If it has to be fetched, and cannot be.
    """

    def __init__(
        self, name: str | Path = DEFAULT_MODEL, precision: str = "auto", cached: bool = True
    ) -> None:
        dtype = tower.product_type(precision)
        folder = folders.locate(name, "SigLIP", tokens.FILES, ("tokenizer_config.json",))
        checkpoint = folders.Checkpoint(folder, "SigLIP", ("siglip",), DEFAULT_MODEL)
        with checkpoint.reading():
            vision, text = (
                _USUAL | checkpoint.config.get(f"{part}_config", {}) for part in ("vision", "text")
            )
            self.side, self.patch = int(vision["image_size"]), int(vision["patch_size"])
            self.width = int(vision["hidden_size"])
            logits = checkpoint.weights([Rule(r"logit_(\w+)", r"\1"), Rule(".*", None)])
            self.scale, self.bias = math.exp(logits["scale"].item()), float(logits["bias"].item())
            self._tokenize = tokens.read_tokenizer(folder, text["max_position_embeddings"])
            self._resample = Image.Resampling(checkpoint.processor.get("resample", 3))
            scaling = tower.normalisation(checkpoint.processor, 0.5, 0.5)
            specs = Spec.of(vision), Spec.of(text)
        self._record = np.dtype([("vector", "<f4", (self.width,))])
        self._checkpoint, self._words = checkpoint, text["vocab_size"]

        def read_images() -> Tree:
            return transformer.layered(checkpoint.weights(_image_rules()), dtype) | scaling

        def read_texts() -> Tree:
            return transformer.layered(checkpoint.weights(_text_rules()), dtype)

        self._images = tower.Tower(
            checkpoint, _image_vectors, specs[0], read_images, (dtype, scaling), cached
        )
        self._texts = tower.Tower(checkpoint, _text_vectors, specs[1], read_texts, dtype, cached)

    def images(
        self,
        images: tower.Images,
        side: tower.Side | None = None,
        advance: Advance = ignore_progress,
    ) -> np.ndarray:
        """Unit vectors [n, width] of uint8 images [n, h, w, c], each stretched whole to `side`.

        Args:
            side: By default the one that the model was trained at. A smaller one is quicker.
            advance: Is told how many more images are done.
        """
        side = self.side if side is None else side
        grid = tower.grid_of(side, self.patch)
        return tower.encode_images(
            *(self._images, images, self._record, grid, self.patch, advance),
            resample=self._resample,
            antialias_positions=False,
            margin=self.side % self.patch if side == self.side else 0,  # as it was trained
        )["vector"]

    def texts(self, texts: Sequence[str], advance: Advance = ignore_progress) -> np.ndarray:
        """Unit vectors [n, width]. A text is cut off after the model's 64 tokens."""
        numbers = self._tokenize(texts)
        if numbers.max(initial=0) >= self._words:
            with self._checkpoint.reading():
                raise InputError("its tokenizer is another model's; save its own there")
        vectors = self._texts.encode(numbers, self._record, numbers.shape[1], advance)["vector"]
        self._texts.release()  # 0.4 GB, which a run needs only a few times
        return vectors


def _image_vectors(spec: Spec, weights: Tree, pixels: jax.Array) -> dict[str, jax.Array]:
    x = transformer.embed_patches(weights, pixels) + weights["positions"]
    x = transformer.norm(spec, weights, "norm", transformer.blocks(spec, weights["blocks"], x))
    probe = jnp.broadcast_to(weights["probe"], (len(x), 1, x.shape[-1]))
    pooled = transformer.attend(spec, weights, probe, x)[0]
    return _unit(transformer.feed_forward(spec, weights, pooled)[:, 0])


def _text_vectors(spec: Spec, weights: Tree, numbers: jax.Array) -> dict[str, jax.Array]:
    x = weights["words"][numbers] + weights["positions"]
    *earlier, last = weights["blocks"]
    x = transformer.blocks(spec, earlier, x)
    x = transformer.block(spec, last, x, slice(-1, None))[0]  # only that token is read
    x = transformer.norm(spec, weights, "norm", x[:, 0])
    return _unit(transformer.linear(weights, "head", x))


def _unit(vectors: jax.Array) -> dict[str, jax.Array]:
    return {"vector": vectors / jnp.linalg.norm(vectors, axis=1, keepdims=True)}


def _tower_rules(top: str) -> Iterator[Rule]:
    yield Rule(rf"(?!{top}\.).*|.*\.position_ids", None)
    yield Rule(rf"{top}\.embeddings\.position_embedding\.weight", "positions")
    block = rf"{top}\.encoder\.layers\.(\d+)"
    yield from transformer.norm_rules(rf"{block}\.layer_(norm[12])", r"blocks.\1.\2")
    attention = {rf"self_attn\.{short}_proj": ours for short, ours in _PROJECTIONS.items()}
    for theirs, ours in (attention | _MLP).items():
        yield from transformer.linear_rules(rf"{block}\.{theirs}", rf"blocks.\1.{ours}")


def _text_rules() -> Iterator[Rule]:
    yield from _tower_rules("text_model")
    yield Rule(r"text_model\.embeddings\.token_embedding\.weight", "words")
    yield from transformer.norm_rules(r"text_model\.final_layer_norm", "norm")
    yield from transformer.linear_rules(r"text_model\.head", "head")


def _image_rules() -> Iterator[Rule]:
    yield from _tower_rules("vision_model")
    yield from transformer.patch_rules(r"vision_model\.embeddings\.patch_embedding")
    yield from transformer.norm_rules(r"vision_model\.post_layernorm", "norm")
    head = r"vision_model\.head"
    yield Rule(rf"{head}\.probe", "probe")
    yield from transformer.norm_rules(rf"{head}\.layernorm", "norm2")
    for theirs, ours in (_MLP | {r"attention\.out_proj": "mix"}).items():
        yield from transformer.linear_rules(rf"{head}\.{theirs}", ours)
    for index, ours in enumerate(("query", "key", "value")):
        third = functools.partial(_third, index)
        for theirs, leaf in (("weight", "kernel"), ("bias", "bias")):
            yield Rule(rf"{head}\.attention\.in_proj_{theirs}", f"{ours}.{leaf}", third, index < 2)


def _third(index: int, joined: np.ndarray) -> np.ndarray:
    return np.split(joined, 3)[index].T
