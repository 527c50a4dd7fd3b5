"""DeepKNN: an image is valid if training images lie near it in feature space.

Sun et al. (2022), Out-of-Distribution Detection with Deep Nearest Neighbors.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from detect_jax.validators.base import FitOptions

TITLE = "DeepKNN"
_NEIGHBOURS = 50


@dataclasses.dataclass(frozen=True)
class Spec:
    images: int
    features: int
    neighbours: int


class Scorer(nnx.Module):
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.bank = nnx.Param(jnp.zeros((spec.images, spec.features)))

    def __call__(self, features: jax.Array) -> jax.Array:
        """The distance to the k-th nearest training image, all features being of unit length."""
        unit, bank = _unit(features), self.bank[...]
        nearness = jax.lax.stop_gradient(unit @ bank.T - jnp.square(bank).sum(axis=1) / 2)
        _, nearest = jax.lax.top_k(nearness, self.spec.neighbours)
        # Without the barrier, XLA on a CPU sees one column used and sorts whole rows to find it.
        kth = bank[jax.lax.optimization_barrier(nearest)[:, -1]]
        return jnp.sqrt(jnp.square(unit - kth).sum(axis=1) + 1e-12)


def fit(features: np.ndarray, options: FitOptions) -> Scorer:
    count, width = features.shape
    # In a small set, the 50th neighbour would be of another class.
    scorer = Scorer(Spec(count, width, int(np.clip(count // 100, 1, _NEIGHBOURS))))
    scorer.bank[...] = _unit(jnp.asarray(features))
    return scorer


@jax.jit
def _unit(features: jax.Array) -> jax.Array:
    return features * jax.lax.rsqrt(jnp.square(features).sum(axis=1, keepdims=True) + 1e-20)
