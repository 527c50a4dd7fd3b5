"""A small convolutional classifier."""

import dataclasses
import itertools

import einops
import jax
from flax import nnx

from detect_jax.models.layers import HeadedNetwork


@dataclasses.dataclass(frozen=True)
class ConvNetSpec:
    """The field names are stored in checkpoints: add to them, never rename them."""

    size: int
    widths: tuple[int, ...]
    outputs: int
    image_channels: int = 3


class ConvNet(HeadedNetwork):
    """3x3 convolutions (stride 2, padding 1, ReLU), flattened in CHW order, and one dense layer."""

    def __init__(self, spec: ConvNetSpec, rngs: nnx.Rngs) -> None:
        self.spec = spec
        self.convs = nnx.List(
            [
                nnx.Conv(inputs, outputs, (3, 3), strides=2, padding=1, rngs=rngs)
                for inputs, outputs in itertools.pairwise((spec.image_channels, *spec.widths))
            ]
        )
        side = -(-spec.size // 2 ** len(spec.widths))
        self.head = nnx.Linear(side * side * spec.widths[-1], spec.outputs, rngs=rngs)

    def activations(self, images: jax.Array) -> dict[str, jax.Array]:
        x, found = images, {}
        for index, conv in enumerate(self.convs):
            x = found[f"conv{index + 1}"] = jax.nn.relu(conv(x))
        return {**found, "features": einops.rearrange(x, "n h w c -> n (c h w)")}
