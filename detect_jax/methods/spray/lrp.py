"""Layer-wise relevance propagation (Bach et al., 2015) through any model that JAX can trace.

The model's trace is run again with the same values but other gradients, chosen so that input times
gradient is the relevance. Convolutions follow the z+ rule and dense layers the epsilon rule, as in
zennit's `EpsilonPlus`; a bias or a batch norm counts as part of the layer before it. Activations
pass relevance on unchanged, a product of two signals splits it evenly, and a divisor gets none.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal
from jax.lax import stop_gradient

from detect_jax.core.batches import images_per_batch, map_in_batches
from detect_jax.core.errors import InputError
from detect_jax.systems.system import DevicePart, System, device_part

EPSILON = 1e-6
_LINEAR = ("conv_general_dilated", "dot_general")
_AFFINE = ("add", "sub", "mul", "div")
_ACTIVATIONS = ("tanh", "logistic", "erf", "erfc", "exp", "expm1", "log1p", "square", "integer_pow")
_CALLS = (
    "jit",
    "pjit",
    "closed_call",
    "custom_jvp_call",
    "custom_vjp_call",
    "checkpoint",
    "remat2",
)
_LOOPS = ("scan", "while", "cond")


class _Signal(NamedTuple):
    """A value that depends on the input."""

    value: jax.Array


class _Layer(NamedTuple):
    """scale * apply(x, kernel) + bias, kept open for whatever constants are applied next."""

    apply: Callable[[Any, Any], jax.Array]
    x: jax.Array
    kernel: jax.Array
    z_plus: bool
    scale: Any = 1.0
    bias: Any = 0.0

    @property
    def value(self) -> jax.Array:
        z = self.scale * self.apply(self.x, self.kernel) + self.bias
        if not self.z_plus:
            return _with_shares_of(z, z)
        up, down = jnp.where(self.x > 0, self.x, 0), jnp.where(self.x < 0, self.x, 0)
        exciting, inhibiting = jnp.maximum(self.kernel, 0), jnp.minimum(self.kernel, 0)
        positive = self.apply(up, exciting) + self.apply(down, inhibiting)
        if not isinstance(self.scale, float):  # a negative scale turns the signs around
            negative = self.apply(up, inhibiting) + self.apply(down, exciting)
            positive = jnp.where(self.scale > 0, positive, negative)
        return _with_shares_of(z, self.scale * positive + jnp.maximum(self.bias, 0))


def relevance(system: System, images: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Maps [n, h, w] at the model's own input size, for the outputs' sum under weights [n, k]."""
    part = device_part(system)
    size = images_per_batch(max(images.shape[1:3], part.preprocess.size or (1, 1)), most=32)
    return map_in_batches(lambda *batch: _relevance(part, *batch), size, images, weights)


@jax.jit
def _relevance(part: DevicePart, images: jax.Array, weights: jax.Array) -> jax.Array:
    assert part.model is not None
    with jax.default_matmul_precision("highest"):
        inputs = part.preprocess(images)
        trace = jax.make_jaxpr(lambda x: part.model(x))(inputs)  # type: ignore[misc]

        def explained(x: jax.Array) -> jax.Array:
            (outputs,) = _run(trace.jaxpr, trace.consts, [_Signal(x)])
            return jnp.sum(_value(outputs).reshape(weights.shape) * weights)

        by_value = inputs * jax.grad(explained)(inputs)
    return by_value.sum(axis=1 if part.preprocess.layout == "NCHW" else 3)


def _with_shares_of(z: jax.Array, total: jax.Array) -> jax.Array:
    """`z`, whose relevance goes to the inputs as they contribute to `total`."""
    ratio = stop_gradient(z / (total + jnp.where(total < 0, -EPSILON, EPSILON)))
    return stop_gradient(z) + ratio * (total - stop_gradient(total))


def _value(item: Any) -> Any:
    return item.value if isinstance(item, _Signal | _Layer) else item


def _run(jaxpr: Any, constants: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    known = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *arguments), strict=True))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, Literal) else known[variable]

    for equation in jaxpr.eqns:
        results = _step(equation, list(map(read, equation.invars)))
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _step(equation: Any, items: list[Any]) -> list[Any]:
    name, options = equation.primitive.name, equation.params
    live = [isinstance(item, _Signal | _Layer) for item in items]

    def bind(*values: Any) -> Any:
        return equation.primitive.bind(*values, **options)

    if name in _CALLS:
        inner = options.get("jaxpr") or options["call_jaxpr"]
        return _run(getattr(inner, "jaxpr", inner), getattr(inner, "consts", ()), items)
    if name in _LOOPS and any(live):
        raise InputError(f"LRP cannot follow the model's lax.{name}; write it out in Python.")
    if name in _LINEAR and sum(live) == 1:
        x, kernel = map(_value, items if live[0] else items[::-1])
        apply = bind if live[0] else lambda x, kernel: bind(kernel, x)
        # A matrix product at every position of a picture is a 1x1 convolution.
        return [_Layer(apply, x, kernel, z_plus=name != "dot_general" or x.ndim > 3)]
    if name in _AFFINE and sum(live) == 1 and isinstance(layer := items[live.index(True)], _Layer):
        other = items[live.index(False)]
        if name == "add" or (name == "sub" and live[0]):
            return [layer._replace(bias=layer.bias + (other if name == "add" else -other))]
        if name == "mul" or (name == "div" and live[0]):
            factor = jnp.asarray(other if name == "mul" else 1 / other)
            return [layer._replace(scale=layer.scale * factor, bias=layer.bias * factor)]

    values = list(map(_value, items))
    if name == "div" and live[1]:
        values[1] = stop_gradient(values[1])
    results = bind(*values)
    if name in _ACTIVATIONS and live[0]:
        results = _with_shares_of(results, values[0])
    elif name in ("mul", *_LINEAR) and all(live):
        results = (results + stop_gradient(results)) / 2
    elif name in ("rsqrt", "sqrt"):  # a normalisation's divisor
        return [stop_gradient(results)]
    results = results if equation.primitive.multiple_results else [results]
    return [_Signal(result) if any(live) else result for result in results]
