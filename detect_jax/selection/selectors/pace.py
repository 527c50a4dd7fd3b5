"""PACE: prototypes of each cluster, and a spread of the inputs in none.

Chen et al. (2020), Practical Accuracy Estimation for Efficient Deep Neural Network Testing.
"""

import functools

import numpy as np

from detect_jax.metrics.neighbours import log_kernel_sums, nearest
from detect_jax.selection.pool import Choice, Draw, Pool, unit_scaled

CLUSTERED_SHARE = 0.8
GAMMA = 0.026
NOISE = -1
# HDBSCAN's time grows with the square of the inputs. Those beyond this join their neighbour.
_MOST_CLUSTERED = 10_000


def pace(pool: Pool, reference: Pool) -> Draw:
    features, labels = clustered(unit_scaled(pool.get("activations")).astype(float))
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels[labels != NOISE])]
    noise, sizes = np.flatnonzero(labels == NOISE), np.array(list(map(len, groups)))

    @functools.cache
    def chosen(budget: int) -> np.ndarray:
        odd = min(len(noise), max(round(budget * (1 - CLUSTERED_SHARE)), budget - sizes.sum()))
        parts = [
            group[prototypes(features[group], count)]
            for group, count in zip(groups, apportioned(budget - odd, sizes), strict=True)
        ]
        if odd:
            oddest = nearest(features[noise], features[labels != NOISE])[1].argmax()
            parts.append(noise[farthest_first(features[noise], int(oddest), odd)])
        # Interleaved, so that any start of the list keeps the proportions.
        places = np.concatenate(
            [(np.arange(len(part)) + 0.5) / max(len(part), 1) for part in parts]
        )
        return np.concatenate(parts)[np.argsort(places, kind="stable")]

    return lambda random, budget: Choice(chosen(budget))


def clustered(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features, in fewer dimensions if they only cluster there, and each one's cluster."""
    from sklearn.cluster import HDBSCAN

    some = np.random.default_rng(0).permutation(len(features))[:_MOST_CLUSTERED]
    size = int(np.clip(len(some) // 25, 5, 80))
    for width in (None, 8, 2):
        space = features if width is None else _whitened(features, width)
        if len(some) < 2 * size:
            break
        # scikit-learn counts a point among its own neighbours: this is the authors' 4.
        found = HDBSCAN(min_cluster_size=size, min_samples=5, copy=True).fit_predict(space[some])
        if found.max() >= 1 and (found == NOISE).mean() < 0.5:
            labels = np.zeros(len(space), int)
            rest = np.delete(np.arange(len(space)), some)
            labels[some], labels[rest] = found, found[nearest(space[rest], space[some])[0]]
            return space, labels
    return features, np.zeros(len(features), int)


def apportioned(total: int, sizes: np.ndarray) -> np.ndarray:
    """Whole shares in proportion to `sizes`, by largest remainder."""
    shares, remainders = np.divmod(total * sizes, sizes.sum())
    shares[np.argsort(-remainders, kind="stable")[: total - shares.sum()]] += 1
    return shares


def prototypes(points: np.ndarray, count: int) -> np.ndarray:
    """MMD-critic (Kim et al. 2016): each one lowers the maximum mean discrepancy most."""
    scaled = points * np.sqrt(2 * GAMMA)
    to_all = np.exp(log_kernel_sums(scaled, scaled)) / len(points)
    to_chosen, chosen = np.zeros(len(points)), np.zeros(count, int)
    for step in range(count):
        best = chosen[step] = (to_all - to_chosen / (step + 1)).argmax()
        to_chosen += np.exp(-GAMMA * np.square(points - points[best]).sum(axis=1))
        to_chosen[best] = np.inf
    return chosen


def farthest_first(points: np.ndarray, first: int, count: int) -> np.ndarray:
    chosen, gaps = [first], np.full(len(points), np.inf)
    while len(chosen) < count:
        gaps = np.minimum(gaps, np.square(points - points[chosen[-1]]).sum(axis=1))
        gaps[chosen[-1]] = -1
        chosen.append(int(gaps.argmax()))
    return np.array(chosen)


def _whitened(features: np.ndarray, width: int) -> np.ndarray:
    """The authors' FastICA is this and then a rotation, which changes no distance."""
    centred = features - features.mean(axis=0)
    spreads, axes = np.linalg.eigh(centred.T @ centred / len(features))
    return centred @ (axes[:, -width:] / np.sqrt(np.maximum(spreads[-width:], 1e-12)))
