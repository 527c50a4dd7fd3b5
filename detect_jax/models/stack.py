"""A plain stack of layers, such as LeNet, DAVE-2 or a perceptron."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from detect_jax.core.errors import InputError

ACTIVATIONS = {"relu": jax.nn.relu, "elu": jax.nn.elu, "tanh": jnp.tanh}


@dataclasses.dataclass(frozen=True)
class StackSpec:
    """The field names are stored in checkpoints: add to them, never rename them.

    Attributes:
        input_shape: [h, w, c] of an image, or [features].
        layers: Those before the linear head. Each is one of "conv WIDTH SIZE STRIDE same|valid",
            "dense WIDTH", "pool SIZE" (maximum), "flatten" (in HWC order), "dropout RATE", "relu",
            "elu" and "tanh".
    """

    input_shape: tuple[int, ...]
    layers: tuple[str, ...]
    outputs: int


class Step(NamedTuple):
    name: str  # such as "conv0": the kind, and the place in the spec
    kind: str
    arguments: tuple[str, ...]


class Stack(nnx.Module):
    def __init__(self, spec: StackSpec, rngs: nnx.Rngs) -> None:
        self.spec = spec
        shape = spec.input_shape
        weighted: dict[str, nnx.Module] = {}
        for step in self.steps:
            numbers = [int(word) for word in step.arguments if word.isdecimal()]
            if step.kind == "conv":
                (width, size, stride), padding = numbers, step.arguments[3].upper()
                weighted[step.name] = nnx.Conv(
                    shape[-1], width, (size, size), stride, padding=padding, rngs=rngs
                )
                lost = size - 1 if padding == "VALID" else 0
                shape = (*(math.ceil((side - lost) / stride) for side in shape[:2]), width)
            elif step.kind == "dense":
                weighted[step.name] = nnx.Linear(shape[-1], numbers[0], rngs=rngs)
                shape = (*shape[:-1], numbers[0])
            elif step.kind == "pool":
                shape = (*(side // numbers[0] for side in shape[:2]), shape[2])
            elif step.kind == "flatten":
                shape = (math.prod(shape),)
            elif step.kind not in ("dropout", *ACTIVATIONS):
                raise InputError(f"{step.kind!r} is not a kind of layer")
        self.weighted = nnx.Dict(weighted)
        self.head = nnx.Linear(shape[-1], spec.outputs, rngs=rngs)

    @property
    def steps(self) -> list[Step]:
        words = [layer.split() for layer in self.spec.layers]
        return [Step(f"{kind}{i}", kind, tuple(rest)) for i, (kind, *rest) in enumerate(words)]

    def apply_step(self, step: Step, x: jax.Array, key: jax.Array | None = None) -> jax.Array:
        if step.kind in ("conv", "dense"):
            return self.weighted[step.name](x)
        if step.kind == "pool":
            size = int(step.arguments[0])
            count, height, width, channels = x.shape
            x = x[:, : height - height % size, : width - width % size]
            return x.reshape(count, height // size, size, width // size, size, channels).max((2, 4))
        if step.kind == "flatten":
            return x.reshape(len(x), -1)
        if step.kind == "dropout":
            keep = 1 - float(step.arguments[0])
            return x if key is None else x * jax.random.bernoulli(key, keep, x.shape) / keep
        return ACTIVATIONS[step.kind](x)

    def activations(self, inputs: jax.Array) -> dict[str, jax.Array]:
        """What each activation function gives, and the head's input as "features"."""
        results = list(self._results(inputs, None))
        found = {step.name: x for step, x in results if step.kind in ACTIVATIONS}
        features = results[-1][1] if results else inputs
        return {**{name: x for name, x in found.items() if x is not features}, "features": features}

    def features(self, inputs: jax.Array, dropout_key: jax.Array | None = None) -> jax.Array:
        """Inputs [n, *input_shape] to the head's input. Dropout is off without a key."""
        return [inputs, *(x for _, x in self._results(inputs, dropout_key))][-1]

    def __call__(self, inputs: jax.Array, dropout_key: jax.Array | None = None) -> jax.Array:
        return self.head(self.features(inputs, dropout_key))

    def _results(self, x: jax.Array, key: jax.Array | None) -> Iterator[tuple[Step, jax.Array]]:
        for index, step in enumerate(self.steps):
            x = self.apply_step(step, x, None if key is None else jax.random.fold_in(key, index))
            yield step, x
