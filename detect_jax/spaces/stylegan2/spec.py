"""The sizes and options of a generator, and the layers that follow from them."""

import dataclasses
import math
from typing import NamedTuple

from detect_jax.core.errors import require_choice
from detect_jax.spaces.base import Footprint
from detect_jax.spaces.channels import ChannelGroup, StyleSpace


class LayerSpec(NamedTuple):
    block: str  # "b8"
    role: str  # "conv0" (doubles the resolution), "conv1" or "torgb"
    inputs: int
    outputs: int
    shape: tuple[int, int]  # height and width of the output
    w_index: int  # which W vector feeds it under style mixing

    @property
    def name(self) -> str:
        return f"{self.block}.{self.role}"

    @property
    def group(self) -> ChannelGroup:
        about = (self.block, int(self.block[1:]), self.role == "torgb", self.w_index)
        return ChannelGroup(self.name, self.inputs, *about)


@dataclasses.dataclass(frozen=True)
class GeneratorSpec:
    """The field names are stored in checkpoints: add to them, never rename them."""

    z_dim: int
    mapping_widths: tuple[int, ...]  # the last is the size of W
    widths: tuple[int, ...]  # feature channels of each block, from 4 px up
    image_channels: int = 3
    architecture: str = "skip"
    clamp: float | None = None
    classes: int = 0
    embedding_dim: int = 0
    # "embed" normalises the label's embedding apart from z; "concat" normalises them as one.
    conditioning: str = "embed"
    mapping_lr: float = 0.01
    constant_shape: tuple[int, int] = (4, 4)

    def __post_init__(self) -> None:
        require_choice("The architecture", self.architecture, ("skip", "resnet", "orig"))
        require_choice("The conditioning", self.conditioning, ("embed", "concat"))

    @property
    def w_dim(self) -> int:
        return (self.z_dim + self.embedding_dim, *self.mapping_widths)[-1]

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return (*self.layers[-1].shape, self.image_channels)

    @property
    def space(self) -> StyleSpace:
        return StyleSpace(tuple(layer.group for layer in self.layers))

    @property
    def footprint(self) -> Footprint:
        features = [4 * math.prod(layer.shape) * layer.outputs for layer in self.layers]
        seed, largest = sum(features) * (2 if self.architecture == "resnet" else 1), max(features)
        return Footprint(seed, largest, is_rounding_faster=largest >= 2**24)

    @property
    def layers(self) -> tuple[LayerSpec, ...]:
        layers = []
        for level, width in enumerate(self.widths):
            block = f"b{4 << level}"
            shape = (self.constant_shape[0] << level, self.constant_shape[1] << level)
            if level:
                inputs = self.widths[level - 1]
                layers.append(LayerSpec(block, "conv0", inputs, width, shape, 2 * level - 1))
            layers.append(LayerSpec(block, "conv1", width, width, shape, 2 * level))
            if self.architecture == "skip" or level == len(self.widths) - 1:
                channels = self.image_channels
                layers.append(LayerSpec(block, "torgb", width, channels, shape, 2 * level + 1))
        return tuple(layers)


def block_widths(resolution: int, channel_base: int, channel_max: int) -> tuple[int, ...]:
    """StyleGAN2's rule for the widths from 4 px up: halve the channels as the size doubles."""
    levels = range(2, resolution.bit_length())
    return tuple(max(min(channel_base >> level, channel_max), 1) for level in levels)
