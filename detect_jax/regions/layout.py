"""Where each photo has its subject, its surroundings and its recurring objects."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image
from scipy import special

from detect_jax.core.batches import slices
from detect_jax.core.progress import Advance, progress_bar
from detect_jax.core.sharing import shared
from detect_jax.core.truth import BACKGROUND
from detect_jax.encoders.dinov2 import PatchFeatures
from detect_jax.regions.clusters import Clusters, learn_clusters
from detect_jax.regions.colours import ColourPatches
from detect_jax.regions.objects import ObjectSearch, Picker
from detect_jax.spaces.photos.sample import Sample, joined

_GRID, _LEARNED_ON, _AT_ONCE = 12, 400, 256
_SMALLEST_PART = 0.03  # of a photo


class PatchEncoder(Protocol):
    patch: int

    def features(self, images: np.ndarray, side: int, advance: Advance) -> PatchFeatures: ...


class Maps(NamedTuple):
    shares: np.ndarray  # float16 [n, rows, columns, clusters]
    objects: np.ndarray  # float16 [n, rows, columns, objects]
    subjects: np.ndarray  # float16 [n, rows, columns]
    scenes: np.ndarray  # [n, axes]: the mean feature of the surroundings

    def of(self, clusters: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """[rows, rows of patches, columns]: the share of these clusters, which is bool."""
        return self.shares[rows] @ clusters.astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Segmenter:
    """What was learned of regions. A photo's own mask, where it has one, gives its subject."""

    encoder: PatchEncoder
    clusters: Clusters
    probes: np.ndarray  # see `ObjectSearch.probes`

    @classmethod
    def of(cls, encoder: PatchEncoder, learned: Mapping[str, np.ndarray]) -> "Segmenter":
        names = (field.name for field in dataclasses.fields(Clusters))
        return cls(encoder, Clusters(*(learned[name] for name in names)), learned["probes"])

    @property
    def learned(self) -> dict[str, np.ndarray]:
        by_colours = np.array([isinstance(self.encoder, ColourPatches)])
        return vars(self.clusters) | {"probes": self.probes, "by_colours": by_colours}

    def maps(self, sample: Sample) -> Maps:
        with progress_bar("Finding regions in photos", len(sample)) as advance:
            parts = [self._maps(sample.rows(x), advance) for x in slices(len(sample), _AT_ONCE)]
        return Maps(*map(np.concatenate, zip(*parts, strict=True)))

    def _maps(self, sample: Sample, advance: Advance) -> Maps:
        patches = self.encoder.features(sample.pixels, _GRID * self.encoder.patch, advance).patches
        shares = self.clusters.shares(embedded := self.clusters.embedded(patches))
        subjects = shares @ self.clusters.on_subject
        for row, mask in _given_masks(sample, np.arange(len(sample))).items():
            subjects[row] = _resized(mask, subjects.shape[1:], Image.Resampling.BOX)
        # Patches on the subject's outline know its class, so only the surest others count.
        weights = (1 - subjects)[..., None] ** 4 + 1e-6
        scenes = (weights * embedded).sum(axis=(1, 2)) / weights.sum(axis=(1, 2))
        objects = special.expit(embedded @ self.probes[:-1] + self.probes[-1])
        shares, objects, subjects = (x.astype(np.float16) for x in (shares, objects, subjects))
        return Maps(shares, objects, subjects, scenes)


@dataclasses.dataclass(frozen=True)
class Layout:
    segmenter: Segmenter
    sample: Sample

    @property
    def maps(self) -> Maps:
        return self.sample.once(self.segmenter.maps)

    def followed_by(self, more: Sample) -> "Layout":
        """With these photos after its own. Neither part is encoded again."""
        both, parts = joined([self.sample, more]), (self.maps, more.once(self.segmenter.maps))
        both.remember(self.segmenter.maps, Maps(*map(np.concatenate, zip(*parts, strict=True))))
        return Layout(self.segmenter, both)

    def surroundings(self, rows: np.ndarray) -> np.ndarray:
        """[rows, ...]: maps, or masks at the photos' size if the user gave any."""
        maps = 1 - self.maps.subjects[rows].astype(np.float32)
        if self.sample.truths is None:
            return maps
        given, size = _given_masks(self.sample, rows), self.sample.pixels.shape[1:3]
        return np.stack(
            [
                1 - given[row] if row in given else _resized(own, size, Image.Resampling.BILINEAR)
                for row, own in zip(rows, maps, strict=True)
            ]
        )

    def parts(self, rows: np.ndarray, classes: np.ndarray) -> list[np.ndarray]:
        """Bool [clusters] for each sizeable part of the subject that all the classes have."""
        areas = self.maps.shares[rows].mean(axis=(1, 2), dtype=np.float32)
        by_class = np.array([areas[classes == each].mean(axis=0) for each in np.unique(classes)])
        is_part = self.segmenter.clusters.on_subject & (by_class.mean(axis=0) >= _SMALLEST_PART)
        return list(
            np.eye(len(is_part), dtype=bool)[is_part & (by_class.min(axis=0) >= _SMALLEST_PART / 4)]
        )


def learn_layout(
    encoder: PatchEncoder,
    sample: Sample,
    classes: np.ndarray,
    rows: np.ndarray,
    picker: Picker | None,
) -> Layout:
    """Learned from those `rows` of the sample. Without a picker, no objects are looked for."""
    rows, key = rows[:_LEARNED_ON], (type(encoder), sample)

    def learned() -> tuple[Clusters, ObjectSearch | None]:
        with progress_bar("Learning regions from the photos", len(rows)) as advance:
            features = encoder.features(sample.pixels[rows], _GRID * encoder.patch, advance)
        clusters = learn_clusters(features)
        return clusters, ObjectSearch(clusters, features.patches, classes[rows]) if picker else None

    clusters, objects = shared(key, learned)
    none = np.zeros((clusters.axes.shape[1] + 1, 0))
    probes = objects.probes(picker) if objects and picker else none
    return Layout(
        shared((key, probes.tobytes()), lambda: Segmenter(encoder, clusters, probes)), sample
    )


def _given_masks(sample: Sample, rows: np.ndarray) -> dict[int, np.ndarray]:
    """float32 [h, w] by row. An uncertain rim and a letterbox's bars count as the subject."""
    masks = {} if sample.truths is None else {row: sample.truths[row].mask for row in rows}
    return {row: (x != BACKGROUND).astype(np.float32) for row, x in masks.items() if (x > 0).any()}


def _resized(shares: np.ndarray, size: tuple[int, ...], kernel: Image.Resampling) -> np.ndarray:
    return np.asarray(Image.fromarray(shares).resize((size[1], size[0]), kernel))
