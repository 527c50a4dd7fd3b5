"""The networks and edits that every contender is given."""

import dataclasses
import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from flax import nnx

from detect_jax.methods.detect.screening import quotas
from detect_jax.methods.detect.settings import Screening
from detect_jax.models.resnet import ResNet, ResNetSpec
from detect_jax.models.weights import Weights, shapes_of
from detect_jax.spaces.edits import Edits
from detect_jax.spaces.stylegan2.generator import StyleGAN2
from detect_jax.spaces.stylegan2.spec import GeneratorSpec, block_widths

MODEL_SIZE = 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CHANNEL_BASES = {
    32: 256,
    256: 16384,
    512: 32768,
    1024: 32768,
}  # 32 px only tries the benchmark out
RESOLUTIONS = tuple(_CHANNEL_BASES)
_RESNET50_FLOP = 8.2e9


@dataclasses.dataclass(frozen=True)
class Workload:
    """A generator of the paper's size, and ResNet-50 with its 40 attributes."""

    resolution: int

    @property
    def generator(self) -> GeneratorSpec:
        widths = block_widths(self.resolution, _CHANNEL_BASES[self.resolution], 512)
        return GeneratorSpec(z_dim=512, mapping_widths=(512,) * 8, widths=widths)

    @property
    def model(self) -> ResNetSpec:
        return ResNetSpec(outputs=40) if self.resolution > 32 else ResNetSpec((1, 1), True, 40, 4)

    def generator_weights(self) -> Weights:
        weights = random_weights(lambda: StyleGAN2(self.generator, jnp.zeros))
        for name, value in weights.items():
            # Scaled so that images are neither flat nor clipped.
            if name.endswith(("torgb.kernel", ".bias", "noise_strength")):
                value *= 0.1
        return weights

    def model_weights(self) -> Weights:
        return scaled_weights(lambda: ResNet(self.model, nnx.Rngs(0)))

    def styles(self, first_seed: int, count: int) -> np.ndarray:
        size = (self.generator.space.channels,)
        seeds = range(first_seed, first_seed + count)
        return np.stack([np.random.default_rng(s).normal(1, 1, size) for s in seeds], dtype="f")

    def finite_differences(self, every: int) -> Edits:
        """Every n-th channel of one seed, which keeps each layer's share."""
        channels = np.arange(every // 2, self.generator.space.channels, every)
        return Edits(np.zeros_like(channels), channels, np.full(len(channels), 0.1))

    def candidates(self, seeds: int, every: int, step: float) -> Edits:
        """Every n-th of the paper's 15 or 5 channels per convolution layer, for each seed."""
        space, random = self.generator.space, np.random.default_rng(0)
        channels = np.concatenate(
            [
                part.start + random.choice(part.stop - part.start, quota, replace=False)
                for part, quota in zip(space.slices, quotas(space, Screening()), strict=True)
            ]
        )[every // 2 :: every]
        seed, channel = np.repeat(np.arange(seeds), len(channels)), np.tile(channels, seeds)
        return Edits(seed, channel, np.full(len(seed), step))

    def needed_flop(self, channels: np.ndarray | None = None) -> float:
        """The mean work of a probe: direct convolutions after the edited layer, and the model.

        Without channels it is the work of a whole image.
        """
        layers = self.generator.layers
        taps = {"conv0": 9 / 4, "conv1": 9, "torgb": 0}
        costs = [2 * taps[x.role] * math.prod(x.shape) * x.inputs * x.outputs for x in layers]
        if channels is None:
            return sum(costs) + _RESNET50_FLOP
        after = [sum(costs[i + 1 :]) * (x.role != "torgb") for i, x in enumerate(layers)]
        return np.take(after, self.generator.space.locate(channels)[0]).mean() + _RESNET50_FLOP


def random_weights(build: Callable[[], nnx.Module], seed: int = 0) -> Weights:
    random = np.random.default_rng(seed)
    return {
        name: np.asarray(random.standard_normal(shape, np.float32))
        for name, shape in shapes_of(build).items()
    }


def scaled_weights(build: Callable[[], nnx.Module]) -> Weights:
    """Random weights under which a classifier's activations neither fade nor explode."""
    weights = random_weights(build)
    for name, value in weights.items():
        if name.endswith("kernel"):
            value *= math.sqrt(2 / math.prod(value.shape[:-1]))
        elif name.endswith(("scale", "variance")):
            value[...] = (0.3 if name.endswith("convs.2.scale") else 1) + 0.1 * np.tanh(value)
        else:
            value *= 0.1
    return weights
