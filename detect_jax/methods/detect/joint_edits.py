"""A source: the generator's channels that make the same visual change, moved together."""

import dataclasses
import functools
import hashlib

import numpy as np
import pyarrow as pa
from scipy.cluster import hierarchy

from detect_jax.auditing.candidate import EXTREME, Cue, Edited
from detect_jax.auditing.hosts import Hosts, Images, observe
from detect_jax.auditing.outlines import THUMBNAIL, appearance_share, shrunk
from detect_jax.auditing.record import GENERATOR
from detect_jax.auditing.style_edit import StyleEdit
from detect_jax.data import png
from detect_jax.methods.detect.context import Context
from detect_jax.methods.detect.grouping import signatures
from detect_jax.metrics.threshold import otsu
from detect_jax.spaces.generator import LatentSpace
from detect_jax.spaces.photos.family import Place
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.reading import stretched
from detect_jax.spaces.photos.sample import Sample
from detect_jax.suite.corrections import Corrections
from detect_jax.suite.schema import column

_FIRST_SEED, _STRIDE = 2**31, 2**10  # far from the seeds of the search
DISCOVERED_ON, FITTED_ON = 64, 16
MOST_CHANNELS = 64
_SAME_CHANGE = 0.5  # the mean cosine between two groups' difference images
_APPEARANCE = 0.75  # the share of a change that moves no outline, from which it is one of looks
_LEGIBLE = 0.9  # the accuracy on unseen pairs from which a score is read off other images


@dataclasses.dataclass(frozen=True)
class JointEdit:
    """Moves its channels by the same number of standard deviations, each in its own direction."""

    context: Context
    hosts: Hosts
    styles: np.ndarray  # [hosts, channels]
    channels: np.ndarray  # [k], the strongest first
    signs: np.ndarray  # [k]
    photos: np.ndarray | None  # uint8: the real ones to which its score is scaled

    @functools.cached_property
    def cue(self) -> Cue:
        space, signed = self.context.space.channels, self.channels * 2 + (self.signs > 0)
        names = [f"{space.names[g]}:{n}" for g, n in zip(*space.locate(self.channels), strict=True)]
        key = hashlib.sha256(repr(signed.tolist()).encode()).hexdigest()[:12]
        looks = np.mean([appearance_share(*pair) for pair in self._pairs]) >= _APPEARANCE
        about = (key, tuple(self.channels.tolist()), tuple(names), None, "less", "more")
        return Cue(GENERATOR, "joint edit", *about, Place.IMAGE if looks else Place.SUBJECT)

    @property
    def learned(self) -> dict[str, np.ndarray]:
        return self._edit._asdict()

    def score(self, sample: Sample) -> np.ndarray | None:
        if self._probe is None:
            return None
        return self._rows_of(sample.pixels) @ self._probe[:-1] + self._probe[-1]

    def edited(self, rows: np.ndarray, amounts: np.ndarray) -> Edited:
        styles, deltas = self._edit.moved(self.styles[rows], amounts)
        return Edited(png.to_bytes(self.context.prober.render(styles)), deltas)

    @functools.cached_property
    def _edit(self) -> StyleEdit:
        space = self.context.space
        assert isinstance(space, LatentSpace)
        return StyleEdit.of(space, self.channels, self.signs)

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
    context: Context, candidates: pa.Table, first_seed: int, photos: np.ndarray | None
) -> list[JointEdit]:
    """From the candidates that DETECT's seeds are most sensitive to, the most promising first."""
    space = context.space
    assert isinstance(space, LatentSpace)
    deviations, channel = space.deviations(), column(candidates, "channel")
    slopes = np.abs(column(candidates, "sensitivity") / column(candidates, "unit"))
    strength = np.bincount(channel, slopes, len(deviations)) * deviations
    top = np.argsort(-strength, kind="stable")[: min(MOST_CHANNELS, np.count_nonzero(strength))]
    if not len(top):
        return []
    hosts, styles = _fresh_seeds(context, space, first_seed)
    if not len(hosts.rows(Split.DISCOVER)):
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
    edits = [(top[rows], own) for rows, own in zip(groups, signs, strict=True)]
    # A reviewer's word on any other channel makes a feature too.
    marked = sorted(Corrections.read(context.store).verdicts.keys() - set(top.tolist()))
    edits += [(np.array([each]), np.ones(1)) for each in marked]
    return [JointEdit(context, hosts, styles, *each, photos) for each in edits]


def _fresh_seeds(context: Context, space: LatentSpace, first_seed: int) -> tuple[Hosts, np.ndarray]:
    """Seeds that the search did not see, and their styles."""
    swaps = context.settings.evidence.swaps
    split = np.repeat(list(Split), (DISCOVERED_ON, swaps, swaps))
    numbers = _FIRST_SEED + first_seed % 2**20 * _STRIDE + np.arange(len(split))
    styles = dataclasses.replace(space, projected=None).styles(numbers)

    def read(rows: np.ndarray) -> np.ndarray:
        return png.to_bytes(context.prober.render(styles[rows]))

    return observe(
        context, Images(GENERATOR, numbers, split, space.image_shape, read, None)
    ), styles
