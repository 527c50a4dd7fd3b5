"""Clusters of patch features, which turn out to be parts and scenes."""

import dataclasses

import numpy as np

from detect_jax.encoders.dinov2 import PatchFeatures
from detect_jax.metrics.vectors import unit

_AXES, _CLUSTERS, _FITTED_ON = 64, 32, 30_000
_SHARPNESS = 15  # of the softmax over cosines


@dataclasses.dataclass(frozen=True)
class Clusters:
    mean: np.ndarray  # [width]
    axes: np.ndarray  # [width, axes]
    centres: np.ndarray  # [clusters, axes], of unit length
    on_subject: np.ndarray  # bool [clusters]

    def embedded(self, patches: np.ndarray) -> np.ndarray:
        """[..., width] to unit vectors [..., axes]."""
        return unit((patches.astype(np.float32) - self.mean) @ self.axes)

    def shares(self, embedded: np.ndarray) -> np.ndarray:
        """[..., clusters], which sum to one."""
        weights = np.exp(_SHARPNESS * embedded @ self.centres.T)
        return weights / weights.sum(axis=-1, keepdims=True)


def learn_clusters(features: PatchFeatures) -> Clusters:
    """A cluster is the subject's if it has more of the class token's attention than of the rim."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

    count, rows, columns, width = features.patches.shape
    places = np.random.default_rng(0).permutation(count * rows * columns)[:_FITTED_ON]
    patches = features.patches.reshape(-1, width)[places].astype(np.float32)
    principal = PCA(min(_AXES, *patches.shape), svd_solver="covariance_eigh").fit(patches)
    embedded = unit(principal.transform(patches))
    centres = unit(KMeans(_CLUSTERS, n_init=2, random_state=0).fit(embedded).cluster_centers_)
    clusters = Clusters(principal.mean_, principal.components_.T, centres, np.zeros(0, bool))

    rim = np.pad(np.zeros((rows - 2, columns - 2)), 1, constant_values=1)
    attention = features.attention / features.attention.mean(axis=(1, 2), keepdims=True)
    lead = (attention - rim / rim.mean()).ravel()[places]
    return dataclasses.replace(clusters, on_subject=lead @ clusters.shares(embedded) > 0)
