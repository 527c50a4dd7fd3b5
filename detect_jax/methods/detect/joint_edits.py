"""A source: the generator's channels that make the same visual change, moved together."""

import dataclasses
import functools
import hashlib
from collections.abc import Collection

import numpy as np
import pyarrow as pa
from scipy.cluster import hierarchy

from detect_jax.auditing.candidate import EXTREME, Cue, Edited
from detect_jax.auditing.generated import Generated
from detect_jax.auditing.hosts import Hosts
from detect_jax.auditing.outlines import THUMBNAIL, appearance_share, shrunk
from detect_jax.auditing.record import GENERATOR
from detect_jax.auditing.style_edit import StyleEdit
from detect_jax.methods.detect.context import Context
from detect_jax.methods.detect.grouping import signatures
from detect_jax.metrics.threshold import otsu
from detect_jax.spaces.photos.family import Place
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.reading import stretched
from detect_jax.spaces.photos.sample import Sample
from detect_jax.suite.corrections import Corrections
from detect_jax.suite.schema import column

DISCOVERED_ON, FITTED_ON = 64, 16
MOST_CHANNELS = 64
_PIXELS = 2**22  # of one image for each joint edit: four at 1024 px, and all 64 up to 256 px
_SAME_CHANGE = 0.5  # the mean cosine between two groups' difference images
_APPEARANCE = 0.75  # the share of a change that moves no outline, from which it is one of looks
_LEGIBLE = 0.9  # the accuracy on unseen pairs from which a score is read off other images


@dataclasses.dataclass(frozen=True)
class JointEdit:
    """Moves its channels by the same number of standard deviations, each in its own direction."""

    generated: Generated
    channels: np.ndarray  # [k], the strongest first
    signs: np.ndarray  # [k]
    photos: np.ndarray | None  # uint8: the real ones to which its score is scaled

    @functools.cached_property
    def cue(self) -> Cue:
        signed = self.channels * 2 + (self.signs > 0)
        names = self.generated.space.channels.named(self.channels)
        key = hashlib.sha256(repr(signed.tolist()).encode()).hexdigest()[:12]
        looks = np.mean([appearance_share(*pair) for pair in self._pairs]) >= _APPEARANCE
        about = (key, tuple(self.channels.tolist()), names, None, "less", "more")
        return Cue(GENERATOR, "joint edit", *about, Place.IMAGE if looks else Place.SUBJECT)

    @property
    def hosts(self) -> Hosts:
        return self.generated.hosts

    @property
    def learned(self) -> dict[str, np.ndarray]:
        return self.generated.learned(self._edit)

    def score(self, sample: Sample) -> np.ndarray | None:
        if self._probe is None:
            return None
        return self._rows_of(sample.pixels) @ self._probe[:-1] + self._probe[-1]

    def edited(self, rows: np.ndarray, amounts: np.ndarray) -> Edited:
        return self.generated.edited(self._edit, rows, amounts)

    @functools.cached_property
    def _edit(self) -> StyleEdit:
        return StyleEdit.of(self.generated.space, self.channels, self.signs)

    @functools.cached_property
    def _pairs(self) -> np.ndarray:
        """Thumbnails [n, 2, h, w, c] of some hosts at either extreme."""
        rows = np.repeat(self.hosts.rows(Split.DISCOVER)[:FITTED_ON], 2)
        amounts = np.tile([-EXTREME, EXTREME], len(rows) // 2)
        parts = (self.edited(rows[x], amounts[x]).images for x in self.hosts.parts(len(rows)))
        small = np.concatenate([shrunk(images / np.float32(255), THUMBNAIL) for images in parts])
        return small.reshape(-1, 2, *small.shape[1:])

    @functools.cached_property
    def _probe(self) -> np.ndarray | None:
        """A linear measure of the change, and its offset last."""
        from sklearn.linear_model import Ridge
        from sklearn.model_selection import GroupKFold, cross_val_predict

        inputs, place = (
            self._pairs.reshape(2 * len(self._pairs), -1),
            np.arange(2 * len(self._pairs)),
        )
        if len(self._pairs) < FITTED_ON // 2:
            return None
        # Strongly shrunk, or it would read the generator's artefacts, which no photo has.
        fit = Ridge(alpha=float(inputs.var(axis=0).sum()))
        said = cross_val_predict(fit, inputs, place % 2, groups=place // 2, cv=GroupKFold(4))
        if np.mean((said > 0.5) == place % 2) < _LEGIBLE:
            return None
        weights, rows = fit.fit(inputs, place % 2).coef_, self.hosts.rows(Split.DISCOVER)
        usual = self.hosts.read(rows) if self.photos is None else self.photos
        middle, gap, _ = otsu(self._rows_of(usual) @ weights)
        return np.append(weights, gap / 2 - middle) / (gap + 1e-9)

    def _rows_of(self, images: np.ndarray) -> np.ndarray:
        _, _, height, width, planes = self._pairs.shape
        small = np.stack([stretched(image, (height, width, planes)) for image in images])
        return small.reshape(len(images), -1) / np.float32(255)


def joint_edits(
    context: Context,
    generated: Generated,
    candidates: pa.Table,
    photos: np.ndarray | None,
    named: Collection[int],
) -> list[JointEdit]:
    """From the candidates that DETECT's seeds are most sensitive to, the most promising first.

    Args:
        named: The channels that a named direction stands for.
    """
    space = generated.space
    deviations, channel = space.deviations(), column(candidates, "channel")
    slopes = np.abs(column(candidates, "sensitivity") / column(candidates, "unit"))
    strength = np.bincount(channel, slopes, len(deviations)) * deviations
    strength[list(named)] = 0
    most = max(_PIXELS // int(np.prod(space.image_shape[:2])), 1)
    count = min(MOST_CHANNELS, 4 * most, np.count_nonzero(strength))
    top = np.argsort(-strength, kind="stable")[:count]
    if not len(top):
        return []
    seeds, step = np.unique(column(candidates, "seed")), deviations[top] / context.units[top]
    changes = signatures(context, seeds, top.tolist(), step)
    cosines, cluster = changes @ changes.T, np.zeros(1)
    if len(top) > 1:
        distances = (1 - np.abs(cosines[np.triu_indices(len(top), 1)])).clip(0)
        tree = hierarchy.linkage(distances, "average")
        cluster = hierarchy.fcluster(tree, 1 - _SAME_CHANGE, "distance")
    groups = [np.flatnonzero(cluster == each) for each in np.unique(cluster)]
    groups.sort(key=lambda rows: -strength[top[rows]].sum() / len(rows) ** 0.25)
    signs = [np.where(cosines[rows[0], rows] < 0, -1, 1) for rows in groups]
    edits = [(top[rows], own) for rows, own in zip(groups, signs, strict=True)][:most]
    tried = {int(channel) for channels, _ in edits for channel in channels}
    # A reviewer's word on any other channel makes a feature too.
    marked = sorted(Corrections.read(context.store).verdicts.keys() - tried)
    edits += [(np.array([each]), np.ones(1)) for each in marked]
    return [JointEdit(generated, *each, photos) for each in edits]
