"""Recurring objects: compact things in some photos that resemble nothing else in the data."""

import functools
import itertools
from collections.abc import Callable, Iterable

import numpy as np
from scipy import ndimage, sparse, special

from detect_jax.metrics.vectors import unit
from detect_jax.regions.clusters import Clusters

# From each cluster's presence [photos, clusters], to those that are known to be objects.
Picker = Callable[[np.ndarray], Iterable[int]]

_SAME = 0.95  # of the photos, on which two probes of one object agree
_AKIN = 0.7  # the cosine of two clusters' mean features from which they are one kind of thing
_SOMETIMES = (0.03, 0.85)  # the shares of the photos in which an object may be
_LARGEST, _GROWN = 1 / 4, 1 / 3  # of a photo: its clusters, and its probe's map
_CORE = 3  # patches that say how surely it is there
_MOST, _FITTED_ON, _ROUNDS = 6, 8000, 3


def presence(maps: np.ndarray) -> np.ndarray:
    """[n] from an object's maps [n, rows, columns]."""
    return np.sort(maps.reshape(len(maps), -1), axis=1)[:, -_CORE:].mean(axis=1)


class ObjectSearch:
    """In patches [n, rows, columns, width], of photos in `classes` [n]."""

    def __init__(self, clusters: Clusters, patches: np.ndarray, classes: np.ndarray) -> None:
        self._embedded, self._classes = clusters.embedded(patches), classes
        self._shares, self._grown = clusters.shares(self._embedded), functools.cache(self._grow)
        means = unit(np.tensordot(self._shares, patches, ((0, 1, 2), (0, 1, 2))))
        count, kind = sparse.csgraph.connected_components((cosines := means @ means.T) >= _AKIN)
        kinds = (kind == each for each in range(count))
        self._kinds = sorted(kinds, key=lambda x: cosines[x][:, ~x].max(initial=0))

    def probes(self, picked: Picker) -> np.ndarray:
        """[axes + 1, objects]: logistic probes of embedded patches, with their offsets last."""
        grown = (self._grown(tuple(np.flatnonzero(each))) for each in self._kinds)
        found = list(itertools.islice(filter(None, grown), _MOST))
        # An object that resembles the subject has no kind of its own, but words may tell of it.
        presences = np.column_stack([presence(x) for x in np.moveaxis(self._shares, -1, 0)])
        for probe, there in filter(None, (self._grown((each,)) for each in picked(presences))):
            if all(np.mean(there == other) < _SAME for _, other in found):
                found.append((probe, there))
        return np.reshape([probe for probe, _ in found], (-1, self._embedded.shape[-1] + 1)).T

    def _grow(self, clusters: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray] | None:
        """The probe of the object that these are a piece of, and the photos that have it."""
        maps = self._shares @ np.isin(np.arange(self._shares.shape[-1]), clusters).astype("f")
        there = presence(maps) > 0.5
        if not (_SOMETIMES[0] <= there.mean() <= _SOMETIMES[1] and maps[there].mean() <= _LARGEST):
            return None
        for _ in range(_ROUNDS):
            probe = _probe(self._embedded, maps, self._classes)
            maps = special.expit(self._embedded @ probe[:-1] + probe[-1])
        # A piece of a scene grows into all of it.
        return (probe, presence(maps) > 0.5) if maps[there].mean() <= _GROWN else None


def _probe(embedded: np.ndarray, maps: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A cluster is often a piece of an object. Its neighbours are left for the probe to decide."""
    from sklearn.linear_model import LogisticRegression

    own = (maps > 0.5) & (there := presence(maps) > 0.5)[:, None, None]
    rate = np.bincount(classes, there) / np.bincount(classes).clip(1)
    # In a class that mostly has it, a photo without the cluster may show another piece.
    is_informative = there | (rate[classes] <= max(0.5, rate.min()))
    other = ~ndimage.binary_dilation(own, np.ones((1, 5, 5))) & is_informative[:, None, None]
    random = np.random.default_rng(0)
    inside, outside = (embedded[x][random.permutation(x.sum())[:_FITTED_ON]] for x in (own, other))
    wanted = np.arange(len(inside) + len(outside)) < len(inside)
    fit = LogisticRegression(C=10, class_weight={True: 2, False: 1}, max_iter=200).fit(
        np.concatenate([inside, outside]), wanted
    )
    return np.append(fit.coef_, fit.intercept_)
