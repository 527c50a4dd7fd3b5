"""ViT under the names of timm, transformers, and SWAG or torchvision."""

import functools
import math
from typing import Any

import numpy as np

from detect_jax.checkpoints.ports.family import (
    IMAGENET,
    Config,
    Family,
    count,
    head_fields,
    require_standard,
)
from detect_jax.checkpoints.renaming import Rule, from_oihw
from detect_jax.core.errors import InputError
from detect_jax.models.vit import ViTSpec
from detect_jax.models.weights import Weights

# The weights do not show the number of heads. These are the standard sizes' numbers.
_HEADS = {192: 3, 384: 6, 768: 12, 1024: 16, 1280: 16, 1408: 16, 1664: 16}
_HALVES = {"mean": (0.5,) * 3, "std": (0.5,) * 3}


def _describe(
    epsilon: float, usual: dict[str, Any], weights: Weights, config: Config
) -> tuple[ViTSpec, dict[str, Any]]:
    require_standard(config, hidden_act="gelu", global_pool="token")
    tokens, width = weights["positions"].shape
    heads = config.get("num_attention_heads", config.get("model_args", {}).get("num_heads"))
    if not (heads := heads or _HEADS.get(width)):
        raise InputError(
            f"a ViT of width {width} has no standard number of heads; put a config.json with "
            "num_attention_heads beside it"
        )
    pixels = len(weights["embed.kernel"])
    channels = 3 if pixels % 3 == 0 and math.isqrt(pixels // 3) ** 2 * 3 == pixels else 1
    patch = math.isqrt(pixels // channels)
    spec = ViTSpec(
        size=patch * math.isqrt(tokens - 1),
        patch=patch,
        width=width,
        depth=count(weights, "blocks.{}.mix.bias"),
        heads=int(heads),
        mlp=len(weights["blocks.0.expand.bias"]),
        epsilon=float(config.get("layer_norm_eps", epsilon)),
        image_channels=channels,
        **head_fields(weights),
    )
    return spec, {"size": spec.size, **(usual if channels == 3 else {})}


def _dense(pattern: str, name: str) -> list[Rule]:
    return [
        Rule(rf"{pattern}\.weight", f"{name}.kernel", np.transpose),
        Rule(rf"{pattern}\.bias", f"{name}.bias"),
    ]


def _norm(pattern: str, name: str) -> list[Rule]:
    return [Rule(rf"{pattern}\.weight", f"{name}.scale"), Rule(rf"{pattern}\.bias", f"{name}.bias")]


def _third(index: int, fused: np.ndarray) -> np.ndarray:
    return np.split(fused, 3)[index].T


def _fused(pattern: str) -> list[Rule]:
    """Query, key and value in one matrix. The pattern ends just before "weight" or "bias"."""
    return [
        Rule(pattern + theirs, rf"blocks.\1.{name}.{ours}", functools.partial(_third, i), i < 2)
        for theirs, ours in (("weight", "kernel"), ("bias", "bias"))
        for i, name in enumerate(("query", "key", "value"))
    ]


def _rules(
    embed: str, token: str, positions: str, norm: str, block: str, **layers: str
) -> list[Rule]:
    rules = [
        Rule(rf"{embed}\.weight", "embed.kernel", lambda w: from_oihw(w).reshape(-1, len(w))),
        Rule(rf"{embed}\.bias", "embed.bias"),
        Rule(token, "token", np.ravel),
        Rule(positions, "positions", lambda w: w.reshape(-1, w.shape[-1])),
        *_norm(norm, "norm"),
    ]
    for ours, theirs in layers.items():
        kind = _norm if ours.startswith("norm") else _dense
        rules += kind(rf"{block}\.(?:{theirs})", rf"blocks.\1.{ours}")
    return rules


_TIMM_BLOCK, _SWAG_BLOCK = r"blocks\.(\d+)", r"encoder\.layers\.(?:encoder_)?layer_(\d+)"

TIMM = Family(
    "patch_embed.proj.weight",
    (
        *_rules(
            *("patch_embed.proj", "cls_token", "pos_embed", "norm", _TIMM_BLOCK),
            norm1="norm1",
            norm2="norm2",
            mix="attn.proj",
            expand="mlp.fc1",
            contract="mlp.fc2",
        ),
        *_fused(rf"{_TIMM_BLOCK}\.attn\.qkv\."),
    ),
    functools.partial(_describe, 1e-6, _HALVES),
)
SWAG = Family(
    "encoder.pos_embedding",
    (
        *_rules(
            *("conv_proj", "class_token", "encoder.pos_embedding", "encoder.ln", _SWAG_BLOCK),
            norm1="ln_1",
            norm2="ln_2",
            mix="self_attention.out_proj",
            expand="mlp.linear_1|mlp.0",
            contract="mlp.linear_2|mlp.3",
        ),
        *_fused(rf"{_SWAG_BLOCK}\.self_attention\.in_proj_"),
    ),
    functools.partial(_describe, 1e-6, {**IMAGENET, "resize": "bicubic"}),
)
# A state dict of transformers 5 has the second of each pair of names.
TRANSFORMERS = Family(
    "embeddings.patch_embeddings.projection.weight",
    tuple(
        _rules(
            "embeddings.patch_embeddings.projection",
            "embeddings.cls_token",
            "embeddings.position_embeddings",
            "layernorm",
            r"(?:encoder\.layer|layers)\.(\d+)",
            norm1="layernorm_before",
            norm2="layernorm_after",
            query="attention.attention.query|attention.q_proj",
            key="attention.attention.key|attention.k_proj",
            value="attention.attention.value|attention.v_proj",
            mix="attention.output.dense|attention.o_proj",
            expand="intermediate.dense|mlp.fc1",
            contract="output.dense|mlp.fc2",
        )
    ),
    functools.partial(_describe, 1e-12, _HALVES),
)
