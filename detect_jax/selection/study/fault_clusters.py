"""Groups mispredicted inputs, so that each group stands for one fault (Aghababaeyan et al.)."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import cluster, decomposition, metrics, preprocessing, random_projection
from sklearn.neighbors import NearestNeighbors

from detect_jax.core.extras import import_extra
from detect_jax.metrics.dbcv import dbcv

NOISE = -1
FEWEST = 8  # mispredictions that are worth clustering
REDUCERS = ("umap", "pca", "projection")
_COMPONENTS = 25


def reduced(features: np.ndarray, reducer: str, seed: int) -> np.ndarray:
    """Features [n, d], standardised and brought down to 25 dimensions at most."""
    width = min(_COMPONENTS, len(features) - 2, features.shape[1])
    if reducer == "umap":
        umap = require_umap()
        method = umap.UMAP(min(15, len(features) - 1), width, min_dist=0.1, random_state=seed)
    elif reducer == "pca":
        method = decomposition.PCA(width, random_state=seed)
    else:
        method = random_projection.GaussianRandomProjection(width, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # that a seed costs UMAP its threads
        return method.fit_transform(preprocessing.scale(features.astype(float)))


def require_umap() -> Any:
    with warnings.catch_warnings(action="ignore"):
        return import_extra("umap", "selection", "Clustering faults with UMAP")


def knee(values: np.ndarray) -> int:
    """Where a convex curve lies farthest below its chord (Kneedle, Satopää et al. 2011)."""
    return int(np.argmax(np.linspace(values[0], values[-1], len(values)) - values))


def dbscan(points: np.ndarray, seed: int) -> np.ndarray:
    gaps = np.sort(NearestNeighbors(n_neighbors=1).fit(points).kneighbors()[0][:, 0])
    # The nudge keeps the pair at the knee together, however its distance is rounded.
    return cluster.DBSCAN(gaps[knee(gaps)] * (1 + 1e-6) + 1e-9, min_samples=2).fit_predict(points)


def hdbscan(points: np.ndarray, seed: int) -> np.ndarray:
    return cluster.HDBSCAN(min_cluster_size=2, copy=True).fit_predict(points)


def k_means(points: np.ndarray, seed: int) -> np.ndarray:
    return _at_knee(points, lambda k: cluster.KMeans(k, random_state=seed).fit_predict(points))


def ward(points: np.ndarray, seed: int) -> np.ndarray:
    return _at_knee(points, lambda k: cluster.AgglomerativeClustering(k).fit_predict(points))


CLUSTERERS = {"dbscan": dbscan, "hdbscan": hdbscan, "k-means": k_means, "ward": ward}


def quality(points: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """The silhouette leaves noise out, and DBCV counts it against the clustering."""
    kept = labels != NOISE
    count = len(np.unique(labels[kept]))
    scored = 1 < count < kept.sum()
    score = dbcv(points, labels)
    return {
        "clusters": count,
        "noise": float(1 - kept.mean()),
        "silhouette": metrics.silhouette_score(points[kept], labels[kept]) if scored else None,
        "dbcv": None if np.isnan(score) else score,
    }


def _at_knee(points: np.ndarray, into: Callable[[int], np.ndarray]) -> np.ndarray:
    """Tries 5 to 35 clusters, and keeps the knee of their scatter."""
    most = len(np.unique(points, axis=0))
    tried = [into(count) for count in np.unique(np.minimum(np.arange(5, 36, 5), most)).tolist()]
    scatter = [
        sum(points[labels == c].var(axis=0).sum() * (labels == c).sum() for c in np.unique(labels))
        for labels in tried
    ]
    return tried[knee(np.array(scatter))]
