"""ReXNet (Han et al., 2021) at any width, with frozen batch statistics."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import nnx

from detect_jax.models.layers import ConvNorm, HeadedNetwork, Neck

STRIDES = (1, 2, 1, 2, 1, 2, 1, 1, 1, 1, 1, 2, 1, 1, 1, 1)


@dataclasses.dataclass(frozen=True)
class ReXNetSpec:
    """The field names are stored in checkpoints: add to them, never rename them."""

    stem: int
    expanded: tuple[int, ...]  # for each block; the first block does not expand
    squeezed: tuple[int, ...]  # 0 where a block has no gate
    widths: tuple[int, ...]
    final: int
    outputs: int
    hidden: tuple[int, ...] = ()
    image_channels: int = 3


class Gate(nnx.Module):
    """Squeeze and excitation, with a batch normalisation in the middle."""

    def __init__(self, width: int, squeezed: int, rngs: nnx.Rngs) -> None:
        self.squeeze = ConvNorm(width, squeezed, 1, 1, rngs=rngs)
        self.offset = nnx.Param(jnp.zeros(squeezed))
        self.excite = nnx.Linear(squeezed, width, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        pooled = x.mean(axis=(1, 2), keepdims=True) @ self.squeeze.kernel[0, 0] + self.offset[...]
        return x * jax.nn.sigmoid(self.excite(jax.nn.relu(self.squeeze.normalise(pooled))))


class Bottleneck(nnx.Module):
    def __init__(self, spec: ReXNetSpec, index: int, rngs: nnx.Rngs) -> None:
        inputs, outputs = (spec.stem, *spec.widths)[index : index + 2]
        width, squeezed, stride = spec.expanded[index], spec.squeezed[index], STRIDES[index]
        self.expand = ConvNorm(inputs, width, 1, 1, rngs=rngs) if index else None
        self.spatial = ConvNorm(1, width, 3, stride, depthwise=True, rngs=rngs)
        self.gate = Gate(width, squeezed, rngs) if squeezed else None
        self.project = ConvNorm(width, outputs, 1, 1, rngs=rngs)
        self.skips = stride == 1 and inputs <= outputs

    def __call__(self, x: jax.Array) -> jax.Array:
        y = self.spatial(jax.nn.silu(self.expand(x)) if self.expand else x)
        y = self.project(jax.nn.relu6(self.gate(y) if self.gate else y))
        if not self.skips:
            return y
        return y + jnp.pad(x, ((0, 0), (0, 0), (0, 0), (0, y.shape[3] - x.shape[3])))


class ReXNet(HeadedNetwork):
    def __init__(self, spec: ReXNetSpec, rngs: nnx.Rngs) -> None:
        self.spec = spec
        self.stem = ConvNorm(spec.image_channels, spec.stem, 3, 2, rngs=rngs)
        self.blocks = nnx.List([Bottleneck(spec, index, rngs) for index in range(len(STRIDES))])
        self.final = ConvNorm(spec.widths[-1], spec.final, 1, 1, rngs=rngs)
        self.neck = Neck(spec.final, spec.hidden, rngs)
        self.head = nnx.Linear(self.neck.outputs, spec.outputs, rngs=rngs)

    def activations(self, images: jax.Array) -> dict[str, jax.Array]:
        x, found = jax.nn.silu(self.stem(images)), {}
        for index, block in enumerate(self.blocks, start=1):
            x = found[f"block{index}"] = block(x)
        return {**found, "features": self.neck(jax.nn.silu(self.final(x)).mean(axis=(1, 2)))}
