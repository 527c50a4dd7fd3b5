"""The small networks that the testing literature uses, as stacks of layers."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from flax import nnx

from detect_jax.core.errors import InputError
from detect_jax.models.stack import Stack, StackSpec
from detect_jax.models.weights import Module, shapes_of, with_weights

# The widths of the convolutions and of the dense layers, as DeepXplore has them.
_LENETS = {1: ((4, 12), ()), 4: ((6, 16), (84,)), 5: ((6, 16), (120, 84))}
_DAVE_CONVOLUTIONS = ((24, 5, 2), (36, 5, 2), (48, 5, 2), (64, 3, 1), (64, 3, 1))


def lenet(
    version: int,
    dropout: float = 0.0,
    input_shape: tuple[int, int, int] = (28, 28, 1),
    outputs: int = 10,
) -> StackSpec:
    """LeNet-1, -4 or -5, with dropout after the flattening and after each dense layer."""
    if version not in _LENETS:
        raise InputError(f"There is no LeNet-{version}; use 1, 4 or 5.")
    convolutions, dense = _LENETS[version]
    layers = [step for n in convolutions for step in (f"conv {n} 5 1 same", "relu", "pool 2")]
    return StackSpec(input_shape, (*layers, "flatten", *_dense(dense, "relu", dropout)), outputs)


def dave2(size: tuple[int, int] = (66, 200), dropout: float = 0.0, width: float = 1.0) -> StackSpec:
    """DAVE-2 (Bojarski et al. 2016): an RGB frame of (height, width) `size` to a steering angle.

    `width` scales the convolutions. They are padded only where the frame is too small otherwise.
    """
    layers, side = [], min(size)
    for channels, kernel, stride in _DAVE_CONVOLUTIONS:
        padding = "valid" if side >= kernel else "same"
        side = math.ceil((side - (kernel - 1 if padding == "valid" else 0)) / stride)
        layers += [f"conv {max(1, round(channels * width))} {kernel} {stride} {padding}", "elu"]
    return StackSpec((*size, 3), (*layers, "flatten", *_dense((100, 50, 10), "elu", dropout)), 1)


def perceptron(
    features: int, widths: Sequence[int], outputs: int, dropout: float = 0.0
) -> StackSpec:
    return StackSpec((features,), tuple(_dense(widths, "relu", dropout)), outputs)


def fresh_stack(spec: StackSpec, seed: int) -> Stack:
    return freshly_drawn(lambda: Stack(spec, nnx.Rngs(0)), seed)


def freshly_drawn(build: Callable[[], Module], seed: int) -> Module:
    """LeCun-normal weights and zero biases, drawn on the host, where no shape needs compiling."""
    random = np.random.default_rng(seed)
    weights = {
        name: random.standard_normal(shape) / math.sqrt(math.prod(shape[:-1])) * (len(shape) > 1)
        for name, shape in sorted(shapes_of(build).items())
    }
    return with_weights(build, weights)


def _dense(widths: Sequence[int], activation: str, dropout: float) -> list[str]:
    drop = [f"dropout {dropout}"] if dropout else []
    # A narrow layer cannot spare its neurons.
    return drop + [s for n in widths for s in (f"dense {n}", activation, *drop * (n > 10))]
