"""SpRAy (Lapuschkin et al., 2019): clusters of like relevance maps are a model's strategies."""

import dataclasses
import warnings
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import linalg
from scipy.sparse import csgraph

from detect_jax.core.errors import InputError, require_positive

_SIDE = 32  # maps are compared at this size at most


@dataclasses.dataclass(frozen=True)
class SpraySettings:
    neighbours: int = 10
    clusters: int = 0  # 0 follows the largest eigengap
    max_clusters: int = 16

    def __post_init__(self) -> None:
        require_positive("spray.neighbours", self.neighbours)
        require_positive("spray.clusters", self.clusters, or_zero=True)
        if self.max_clusters < 2:
            raise InputError(f"spray.max_clusters is {self.max_clusters}; give 2 or more.")

    @property
    def fewest_maps(self) -> int:
        return max(self.neighbours, self.clusters, self.max_clusters) + 2


class Analysis(NamedTuple):
    eigenvalues: np.ndarray  # the smallest, rising
    cluster: np.ndarray  # [n], the largest cluster being 0
    typical: np.ndarray  # [n]: each map's rank in its cluster, by nearness to the cluster's mean
    position: np.ndarray  # [n, 2], by t-SNE


def as_vectors(maps: np.ndarray) -> np.ndarray:
    """Maps [n, h, w] shrunk and flattened. Each gets the same total size, so that where the
    relevance lies counts, and not how sure the model was."""
    scale = min(_SIDE / max(maps.shape[1:]), 1.0)
    height, width = (max(round(side * scale), 1) for side in maps.shape[1:])
    small = [Image.fromarray(each).resize((width, height), Image.Resampling.BOX) for each in maps]
    vectors = np.nan_to_num(np.array(small, float).reshape(len(maps), -1))
    return vectors / np.maximum(np.abs(vectors).sum(axis=1, keepdims=True), 1e-30)


def spectrum(vectors: np.ndarray, neighbours: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The smallest eigenvalues and their vectors, of the k-NN graph's normalised Laplacian."""
    from sklearn.neighbors import kneighbors_graph

    graph = kneighbors_graph(vectors, neighbours)
    laplacian = csgraph.laplacian((graph + graph.T) / 2, normed=True)
    # Lanczos can miss copies of a repeated eigenvalue, and those are what count the clusters.
    return linalg.eigh(laplacian.toarray(), subset_by_index=(0, count - 1))


def analyse(vectors: np.ndarray, settings: SpraySettings) -> Analysis:
    from sklearn.cluster import KMeans
    from sklearn.manifold import TSNE

    most = max(settings.max_clusters, settings.clusters)
    eigenvalues, eigenvectors = spectrum(vectors, settings.neighbours, most + 1)
    count = settings.clusters or 2 + int(np.diff(eigenvalues)[1:].argmax())
    embedded = eigenvectors[:, :count]
    embedded = embedded / np.maximum(np.linalg.norm(embedded, axis=1, keepdims=True), 1e-30)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about maps that are copies of each other
        found = KMeans(count, n_init=10, random_state=0).fit_predict(embedded)
        tsne = TSNE(perplexity=min(30, (len(vectors) - 1) / 3), init="random", random_state=0)
        position = tsne.fit_transform(vectors / (vectors.std() or 1))
    cluster = np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found]
    typical = np.zeros(len(vectors), int)
    for members in (np.flatnonzero(cluster == each) for each in np.unique(cluster)):
        distances = np.linalg.norm(vectors[members] - vectors[members].mean(axis=0), axis=1)
        typical[members] = np.argsort(np.argsort(distances, kind="stable"))
    return Analysis(eigenvalues, cluster, typical, position)
