"""A look that goes with the classes, whatever its kind: its measure and its edit are both learned.

The other families each expect a kind of cue. This one asks only that the photos' statistics fall
into two clean groups, and then fits the edit that best carries each group over to the other.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.data import png
from detect_jax.spaces.photos.family import Place, Scale, Wording
from detect_jax.spaces.photos.filters import Image
from detect_jax.spaces.photos.splitting import cleanest_split
from detect_jax.spaces.photos.statistics import Contrast, statistics, statistics_of
from detect_jax.spaces.photos.transports import FILTER, KINDS, VEIL, Photos, Transport, transport

_FITTED_ON, _TRIED_ON = 2**20, 2**18  # pixels of each class on each side, and of each side
_ENOUGH = 4  # photos of a class on a side, for it to weigh as much as the others
_FAITHFUL, _FAITHFUL_IF_TIED = 0.35, 0.6  # of the squared distance, which an edit must close
_UNDOING = 0.1
_UNNAMED = "a look that real photos show, and that no edit makes"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Look(Transport):
    """Each part of the transport has a first axis of two: to the first look, and to the second."""

    weights: np.ndarray  # [statistics]
    offset: np.ndarray  # [1]
    kind: np.ndarray  # [1]: the place in KINDS of the more faithful edit, or -1

    scale = Scale.PRESENCE

    @property
    def wordings(self) -> tuple[Wording, ...]:
        title, edits = [*KINDS, _UNNAMED][self.kind[0]], bool(self.kind[0] >= 0)
        return (Wording(title, "one look", "the other look", Place.SUBJECT, edits),)

    def measure(self, photo: Image, region: Image) -> jax.Array:
        return statistics_of(photo) @ self.weights + self.offset

    def move(self, photo: Image, region: Image, index: jax.Array, amount: jax.Array) -> Image:
        parts = (getattr(self, field.name) for field in dataclasses.fields(Transport))
        edit = jax.tree.map(lambda x: jnp.asarray(x)[(amount > 0).astype(int)], Transport(*parts))
        return photo + jnp.abs(amount) * (edit(photo) - photo)


class _Way(NamedTuple):
    closed: float
    kind: str
    edit: Transport


def learn_look(photos: np.ndarray, classes: np.ndarray) -> Look | None:
    """Of uint8 photos [n, h, w, c] in classes [n]."""
    if len(np.unique(classes)) < 2:
        return None
    found = statistics(photos)
    if (split := cleanest_split(found, classes)) is None:
        return None
    contrast = Contrast.of(found, split.is_high, classes)
    # If no photo crosses over, the groups may be the classes, and a veil would draw the object.
    kinds = [kind for kind in KINDS if split.leaps or kind != VEIL]
    low, high = (_weighed(photos, classes, side) for side in (~split.is_high, split.is_high))

    def best_way(source: Photos, target: Photos, side: np.ndarray, sign: int) -> _Way:
        rows = np.flatnonzero(side)[: np.clip(_TRIED_ON // photos[0, ..., 0].size, 12, 32)]
        ways = []
        for kind in kinds:
            edit = transport(photos.shape[1:], KINDS[kind](source, target))
            change = (statistics(_edited(edit, photos[rows])) - found[rows]).mean(axis=0)
            ways.append(_Way(contrast.closed_by(sign * change), kind, edit))
        return max(ways, key=lambda way: way.closed)

    ways = (best_way(high, low, split.is_high, -1), best_way(low, high, ~split.is_high, 1))
    # A filter also undoes a grain or a curve's steps, so the other way names the look better.
    best = max(ways, key=lambda way: way.closed - _UNDOING * (way.kind == FILTER))
    # Without an edit it is kept all the same: nothing could then clear a model of it.
    is_moved = (split.leaps and any(way.closed >= _FAITHFUL for way in ways)) or (
        best.closed >= _FAITHFUL_IF_TIED
    )
    kept = (
        way.edit if is_moved and way.closed >= _FAITHFUL else transport(photos.shape[1:], {})
        for way in ways
    )
    return Look(
        **vars(jax.tree.map(lambda *each: np.stack(each), *kept)),
        weights=split.weights.astype(np.float32),
        offset=np.array([split.offset], np.float32),
        kind=np.array([list(KINDS).index(best.kind) if is_moved else -1], np.int32),
    )


def _weighed(photos: np.ndarray, classes: np.ndarray, own: np.ndarray) -> Photos:
    """One side's, with the same mix of classes as the other side gets, where both have enough."""
    counts = np.array([np.bincount(classes[x], minlength=classes.max() + 1) for x in (own, ~own)])
    shares = np.minimum(counts.min(axis=0) / _ENOUGH, 1) + 0.01 * counts[0] / own.sum()
    most = np.clip(_FITTED_ON // photos[0, ..., 0].size, 32, 128) * 2 // len(shares) + 1
    rows = np.concatenate([np.flatnonzero(own & (classes == k))[:most] for k in range(len(shares))])
    weights = (shares[classes[rows]] / np.bincount(classes[rows])[classes[rows]]).astype(np.float32)
    return Photos(photos[rows] / np.float32(255), weights / weights.sum())


def _edited(edit: Transport, photos: np.ndarray) -> np.ndarray:
    with jax.default_matmul_precision("highest"):
        return png.to_bytes(np.asarray(_apply(edit, photos / np.float32(255))))


_apply = jax.jit(lambda edit, photos: jax.lax.map(edit, photos))
