"""The pre-norm transformer that all the towers share, as functions of their weights.

A product's inputs take the type of its kernel, and its result is float32, as all else is. With
bfloat16 kernels that is the one form which XLA runs on a CPU's bfloat16 instructions.
"""

import dataclasses
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import einops
import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.checkpoints.renaming import Rule, from_oihw
from detect_jax.core.errors import InputError
from detect_jax.models.weights import Weights
from detect_jax.systems.resize import resize_matrix

Tree = dict[str, Any]
_IS_TANH = {"gelu": False, "gelu_pytorch_tanh": True, "gelu_new": True}


@dataclasses.dataclass(frozen=True)
class Spec:
    heads: int
    epsilon: float
    tanh_gelu: bool

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Spec":
        if (activation := config["hidden_act"]) not in _IS_TANH:
            raise InputError(f"it activates by {activation!r}; use a model with GELU")
        return cls(config["num_attention_heads"], config["layer_norm_eps"], _IS_TANH[activation])


def linear_rules(theirs: str, ours: str) -> Iterator[Rule]:
    yield Rule(rf"{theirs}\.weight", f"{ours}.kernel", np.transpose)
    yield Rule(rf"{theirs}\.bias", f"{ours}.bias")


def norm_rules(theirs: str, ours: str) -> Iterator[Rule]:
    yield Rule(rf"{theirs}\.weight", f"{ours}.scale")
    yield Rule(rf"{theirs}\.bias", f"{ours}.bias")


def patch_rules(theirs: str) -> Iterator[Rule]:
    yield Rule(rf"{theirs}\.weight", "embed.kernel", lambda k: from_oihw(k).reshape(-1, len(k)))
    yield Rule(rf"{theirs}\.bias", "embed.bias")


def layered(weights: Weights, dtype: Any) -> Tree:
    """With kernels as `dtype`, and each "blocks.N.NAME" as `tree["blocks"][N][NAME]`."""
    tree: Tree = {}
    layers: dict[int, Tree] = {}
    for name, value in weights.items():
        value = value.astype(dtype, copy=False) if name.endswith(".kernel") else value
        if match := re.fullmatch(r"blocks\.(\d+)\.(.+)", name):
            layers.setdefault(int(match[1]), {})[match[2]] = value
        else:
            tree[name] = value
    return tree | {"blocks": [layers[number] for number in range(len(layers))]}


def resized_positions(positions: np.ndarray, grid: tuple[int, int], antialias: bool) -> np.ndarray:
    """A square grid's [cells, width] to [rows * columns, width], as transformers does it."""
    side = math.isqrt(len(positions))
    rows, columns = (resize_matrix(side, count, "bicubic", antialias) for count in grid)
    square = positions.reshape(side, side, -1)
    resized = np.einsum("yh,xw,hwd->yxd", rows, columns, square, optimize=True)
    return resized.reshape(-1, square.shape[-1]).astype(np.float32)


def linear(weights: Tree, name: str, x: jax.Array) -> jax.Array:
    kernel = weights[f"{name}.kernel"]
    flat = _product(x.reshape(-1, x.shape[-1]), kernel, kernel.dtype)
    return (flat + weights[f"{name}.bias"]).reshape(*x.shape[:-1], -1)


def norm(spec: Spec, weights: Tree, name: str, x: jax.Array) -> jax.Array:
    x = x - x.mean(axis=-1, keepdims=True)
    x *= jax.lax.rsqrt(jnp.square(x).mean(axis=-1, keepdims=True) + spec.epsilon)
    return x * weights[f"{name}.scale"] + weights[f"{name}.bias"]


def grid_in(weights: Tree, pixels: jax.Array) -> tuple[int, int]:
    """The rows and columns of patches in images [n, h, w, 3]."""
    side = math.isqrt(len(weights["embed.kernel"]) // 3)
    return pixels.shape[1] // side, pixels.shape[2] // side


def embed_patches(weights: Tree, pixels: jax.Array) -> jax.Array:
    """uint8 [n, h, w, 3] to tokens [n, patches, width]."""
    rows, columns = grid_in(weights, pixels)
    x = (pixels / jnp.float32(255) - weights["mean"]) / weights["std"]
    patches = einops.rearrange(x, "n (h y) (w x) c -> n (h w) (y x c)", h=rows, w=columns)
    return linear(weights, "embed", patches)


def attend(
    spec: Spec, weights: Tree, askers: jax.Array, x: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """What `askers` [n, a, width] gather from `x` [n, t, width]; the first's attention [n, t]."""
    query, key, value = (
        einops.rearrange(linear(weights, name, source), "n t (h d) -> n h t d", h=spec.heads)
        for name, source in (("query", askers), ("key", x), ("value", x))
    )
    dtype = weights["query.kernel"].dtype
    scores = _product(query / math.sqrt(query.shape[-1]), key.mT, dtype)
    attention = jax.nn.softmax(scores)
    gathered = einops.rearrange(_product(attention, value, dtype), "n h t d -> n t (h d)")
    return linear(weights, "mix", gathered), attention[:, :, 0].mean(axis=1)


def feed_forward(spec: Spec, weights: Tree, x: jax.Array) -> jax.Array:
    wide = linear(weights, "expand", norm(spec, weights, "norm2", x))
    return x + linear(weights, "contract", _gelu(spec, wide))


def block(
    spec: Spec, weights: Tree, x: jax.Array, wanted: slice = slice(None)
) -> tuple[jax.Array, jax.Array]:
    """The `wanted` tokens after one layer, and the attention of the first of them."""
    normed = norm(spec, weights, "norm1", x)
    gathered, attention = attend(spec, weights, normed[:, wanted], normed)
    return feed_forward(spec, weights, x[:, wanted] + gathered), attention


def blocks(spec: Spec, layers: Sequence[Tree], x: jax.Array) -> jax.Array:
    """Unrolled, since a scan would copy each layer's weights for every batch."""
    for layer in layers:
        x = _traced_once(spec, layer, x)[0]
    return x


_traced_once = jax.jit(block, static_argnums=0)


def _gelu(spec: Spec, x: jax.Array) -> jax.Array:
    # JAX's exact GELU goes by erfc, which is several times slower than erf on a CPU.
    return jax.nn.gelu(x) if spec.tanh_gelu else x / 2 * (1 + jax.lax.erf(x * math.sqrt(0.5)))


def _product(a: jax.Array, b: jax.Array, dtype: Any) -> jax.Array:
    # Left alone, float32 means TF32 on recent GPUs and bfloat16 on TPUs.
    precision = "highest" if dtype == jnp.float32 else "default"
    return jnp.matmul(
        a.astype(dtype), b.astype(dtype), precision=precision, preferred_element_type=jnp.float32
    )
