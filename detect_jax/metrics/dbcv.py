"""Density-based clustering validation (Moulavi et al. 2014), from -1 to 1."""

import numpy as np
from scipy import special
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist


def dbcv(points: np.ndarray, labels: np.ndarray) -> float:
    """For points [n, d] and clusters [n]. Noise (-1) and lone points count as zero.

    NaN with fewer than two clusters.
    """
    found, sizes = np.unique(labels[labels >= 0], return_counts=True)
    found, sizes = found[sizes > 1], sizes[sizes > 1]
    if len(found) < 2:
        return np.nan
    inner, cores, sparseness = zip(*(_inside(points[labels == c]) for c in found), strict=True)
    owner = np.repeat(np.arange(len(found)), list(map(len, inner)))
    all_inner, all_cores = np.concatenate(inner), np.concatenate(cores)
    separation = np.zeros(len(found))
    for c in range(len(found)):
        others = owner != c
        separation[c] = _reach(inner[c], cores[c], all_inner[others], all_cores[others]).min()
    validity = (separation - sparseness) / np.maximum(separation, sparseness)
    return float(sizes @ validity / len(points))


def _inside(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """A cluster's inner points, their core distances, and its widest inner gap."""
    count, width = points.shape
    logs = np.log(_distances(points, points)[~np.eye(count, dtype=bool)]).reshape(count, -1)
    cores = np.exp(-(special.logsumexp(-width * logs, axis=1) - np.log(count - 1)) / width)
    # SciPy takes a weight near zero for no edge. A shift leaves the tree as it is.
    reach = _reach(points, cores, points, cores)
    edges = minimum_spanning_tree(np.triu(reach + 1, 1)).toarray() > 0
    edges |= edges.T
    inner = edges.sum(axis=1) > 1
    if inner.sum() < 2:  # so small a tree has no inner edge
        inner[:] = True
    return points[inner], cores[inner], reach[edges & inner & inner[:, None]].max()


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum(cdist(a, b), 1e-12)


def _reach(a: np.ndarray, a_cores: np.ndarray, b: np.ndarray, b_cores: np.ndarray) -> np.ndarray:
    return np.maximum(_distances(a, b), np.maximum(a_cores[:, None], b_cores))
