"""Surprise adequacy (Kim et al. 2019): how unlike the training data an input's activations are.

Activations are [n, neurons] of one layer, and classes [n] are the model's predictions. An input
of a class that the training data lack is infinitely surprising.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from detect_jax.core.errors import InputError
from detect_jax.metrics.neighbours import log_kernel_sums, nearest

LEAST_VARIANCE = 1e-5  # LSA leaves out neurons that vary less, as its authors do
MOST_NEURONS = 300  # and keeps this many of the liveliest, as dnn-tip does


def distance_surprise(
    training: np.ndarray, training_classes: np.ndarray, activations: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """DSA [n]: the distance to the nearest training input of the same class, divided by the
    distance from that input to its nearest of another class."""
    if len(np.unique(training_classes)) < 2:
        raise InputError(
            "DSA needs training inputs of two classes, and the model gives them all one. "
            "Give more varied training data."
        )
    surprise = np.full(len(activations), np.inf)
    for label in np.intersect1d(classes, training_classes):
        own, rows = training_classes == label, classes == label
        alike = training[own]
        neighbour, to_own = nearest(activations[rows], alike)
        distinct, which = np.unique(neighbour, return_inverse=True)
        to_other = nearest(alike[distinct], training[~own])[1]
        surprise[rows] = to_own / np.maximum(to_other[which], 1e-30)
    return surprise


def likelihood_surprise(
    training: np.ndarray,
    training_classes: np.ndarray | None,
    activations: np.ndarray,
    classes: np.ndarray | None,
) -> np.ndarray:
    """LSA [n]: minus the log of a Gaussian kernel density of the same class's training inputs.

    Without classes, as in regression, there is one density.
    """
    if training_classes is None or classes is None:
        return -_log_density(training, activations)
    surprise = np.full(len(activations), np.inf)

    def fill(label: int) -> None:
        rows = classes == label
        surprise[rows] = -_log_density(training[training_classes == label], activations[rows])

    # A class's products are too small for BLAS to gain from threads, so the classes get them.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        list(pool.map(fill, np.intersect1d(classes, training_classes)))
    return surprise


def _log_density(points: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """With the points' full covariance and Scott's bandwidth. Logs never underflow."""
    centre = points.mean(axis=0, dtype=float)
    centred, queries = points - centre, queries - centre
    variance = np.einsum("ij,ij->j", centred, centred) / len(points)
    kept = np.argsort(-variance)[:MOST_NEURONS]
    kept = kept[variance[kept] >= LEAST_VARIANCE]
    if not len(kept):
        return np.full(len(queries), -np.inf)
    if len(kept) < len(centre):
        centred, queries = centred.take(kept, axis=1), queries.take(kept, axis=1)
    spreads, axes = np.linalg.eigh(centred.T @ centred / (len(points) - 1))
    # Few points, or neurons that copy each other, span fewer directions than there are neurons.
    spanned = spreads > spreads[-1] * 1e-10
    widths = np.sqrt(spreads[spanned]) * len(points) ** (-1 / (spanned.sum() + 4))
    whiten = axes[:, spanned] / widths
    sums = log_kernel_sums(queries @ whiten, centred @ whiten)
    return sums - np.log(len(points)) - np.log(widths * np.sqrt(2 * np.pi)).sum()
