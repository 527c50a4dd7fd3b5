"""GD and STD measure a set. Here the set is grown greedily.

Aghababaeyan et al. (2023), Black-Box Testing of Deep Neural Networks through Test Case Diversity.
"""

import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.selection.pool import Choice, Draw, Pool, unit_scaled

# A set larger than the features' rank has no volume. This keeps such sets comparable.
RIDGE = 1e-3


def geometric_diversity(pool: Pool, reference: Pool) -> Draw:
    """Maximises log det(V V' + ridge I) over the chosen rows V."""
    features = unit_scaled(pool.get("descriptors")).astype(float)

    def draw(random: np.random.Generator, budget: int) -> Choice:
        # A row v multiplies the determinant by ridge + v' R v, where R is what the chosen rows
        # leave unexplained. Each choice takes a rank-one term off R.
        unexplained, gains = np.eye(features.shape[1]), np.square(features).sum(axis=1)
        chosen = np.zeros(budget, int)
        for step in range(budget):
            best = chosen[step] = gains.argmax()
            direction = unexplained @ features[best] / np.sqrt(RIDGE + gains[best])
            unexplained -= np.outer(direction, direction)
            gains -= np.square(features @ direction)
            gains[best] = -np.inf
        return Choice(chosen)

    return draw


def standard_deviation(pool: Pool, reference: Pool) -> Draw:
    """Maximises the sum of the features' deviations, from the input farthest from the mean."""
    features = unit_scaled(pool.get("descriptors")).astype(np.float32)
    first = np.abs(features - features.mean(axis=0)).sum(axis=1).argmax()

    def draw(random: np.random.Generator, budget: int) -> Choice:
        on_device, chosen = jax.device_put(features), [first]
        while len(chosen) < budget:
            taken = features[chosen]
            spreads = np.array(_spreads(on_device, taken.mean(0), taken.var(0), len(chosen)))
            spreads[chosen] = -np.inf
            chosen.append(spreads.argmax())
        return Choice(np.array(chosen))

    return draw


@jax.jit
def _spreads(features: jax.Array, mean: jax.Array, variance: jax.Array, count: int) -> jax.Array:
    """[n]: the sum of deviations with each row added to `count` rows, but for a common factor."""
    return jnp.sqrt(variance + jnp.square(features - mean) / (count + 1)).sum(axis=1)
