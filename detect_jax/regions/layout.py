"""Where each photo has its subject, its surroundings and its recurring objects."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import special

from detect_jax.core.batches import slices
from detect_jax.core.progress import Advance, ignore_progress, progress_bar
from detect_jax.encoders.dinov2 import Dinov2
from detect_jax.regions.clusters import Clusters, learn_clusters
from detect_jax.regions.objects import learn_objects

_GRID, _LEARNED_ON, _AT_ONCE = 12, 400, 256
_SMALLEST_PART = 0.03  # of a photo


class Maps(NamedTuple):
    shares: np.ndarray  # float16 [n, rows, columns, clusters]
    objects: np.ndarray  # float16 [n, rows, columns, objects]
    scenes: np.ndarray  # [n, axes]: the mean feature of the surroundings

    def of(self, clusters: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """[rows, rows of patches, columns]: the share of these clusters, which is bool."""
        return self.shares[rows] @ clusters.astype(np.float32)


@dataclasses.dataclass(frozen=True)
class Layout:
    encoder: Dinov2
    clusters: Clusters
    probes: np.ndarray  # see `learn_objects`
    photos: np.ndarray
    maps: Maps  # of the photos

    def maps_of(self, images: np.ndarray) -> Maps:
        return (
            self.maps
            if images is self.photos
            else _maps(self.encoder, self.clusters, self.probes, images)
        )

    def parts(self, rows: np.ndarray, classes: np.ndarray) -> list[np.ndarray]:
        """Bool [clusters] for each sizeable part of the subject that all the classes have."""
        areas = self.maps.shares[rows].mean(axis=(1, 2), dtype=np.float32)
        by_class = np.array([areas[classes == each].mean(axis=0) for each in np.unique(classes)])
        is_part = self.clusters.on_subject & (by_class.mean(axis=0) >= _SMALLEST_PART)
        return list(
            np.eye(len(is_part), dtype=bool)[is_part & (by_class.min(axis=0) >= _SMALLEST_PART / 4)]
        )


def learn_layout(
    encoder: Dinov2, photos: np.ndarray, classes: np.ndarray, rows: np.ndarray
) -> Layout:
    """Learned from those `rows` of uint8 photos [n, h, w, c], and applied to all of them."""
    rows = rows[:_LEARNED_ON]
    with progress_bar("Finding regions in photos", len(rows) + len(photos)) as advance:
        features = encoder.features(photos[rows], _GRID * encoder.patch, advance)
        probes = learn_objects(
            clusters := learn_clusters(features), features.patches, classes[rows]
        )
        return Layout(
            encoder, clusters, probes, photos, _maps(encoder, clusters, probes, photos, advance)
        )


def _maps(
    encoder: Dinov2,
    clusters: Clusters,
    probes: np.ndarray,
    images: np.ndarray,
    advance: Advance = ignore_progress,
) -> Maps:
    parts = []
    for part in slices(len(images), _AT_ONCE):
        patches = encoder.features(images[part], _GRID * encoder.patch, advance).patches
        shares = clusters.shares(embedded := clusters.embedded(patches))
        # Patches on the subject's outline know its class, so only the surest others count.
        weights = (1 - shares @ clusters.on_subject)[..., None] ** 4 + 1e-6
        scenes = (weights * embedded).sum(axis=(1, 2)) / weights.sum(axis=(1, 2))
        objects = special.expit(embedded @ probes[:-1] + probes[-1])
        parts.append((shares.astype(np.float16), objects.astype(np.float16), scenes))
    return Maps(*map(np.concatenate, zip(*parts, strict=True)))
