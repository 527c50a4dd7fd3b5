"""A source: the channels that were learned from the photos, and the photographic operators."""

import dataclasses

import jax
import numpy as np
from scipy import ndimage

from detect_jax.auditing.candidate import TYPICAL, Cue, Edited, along
from detect_jax.auditing.hosts import Hosts
from detect_jax.auditing.pairs import both_ways
from detect_jax.auditing.record import PHOTOS
from detect_jax.spaces.photos.backdrop import backdrop_of
from detect_jax.spaces.photos.editing import moved
from detect_jax.spaces.photos.family import Place
from detect_jax.spaces.photos.filters import coordinates
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.sample import Sample
from detect_jax.spaces.photos.space import PhotoSpace

_FAMILIES = {
    "marks": "recurring mark",
    "operators": "photographic operator",
    "backdrop": "backdrop operator",
    "components": "learned component",
    "look": "learned look",
    "geometry": "geometric operator",
    "own": "own channel",
}
_PLACED_ON, _VISIBLE, _MIDDLE, _STRAYS = 16, 0.05, 0.6, 0.1
_backdrops = jax.jit(jax.vmap(backdrop_of))


@dataclasses.dataclass(frozen=True)
class PhotoChannel:
    space: PhotoSpace
    channel: int
    cue: Cue
    hosts: Hosts | None

    @property
    def learned(self) -> dict[str, np.ndarray]:
        return {}

    def score(self, sample: Sample) -> np.ndarray:
        low, high = self.space.typical[self.channel]
        return (self.space.measures_in(sample, self.channel) - low) / (high - low + 1e-9)

    def edited(self, rows: np.ndarray, amounts: np.ndarray) -> Edited:
        space, channel = self.space, self.channel
        photos, place = np.unique(rows, return_inverse=True)
        near = far = space.deltas(photos, channel, space.typical[channel])
        if (np.abs(amounts) > TYPICAL).any():
            ends = space.deltas(photos, channel, space.ends[space.dataset.classes[photos], channel])
            far = np.where(np.abs(ends) > np.abs(near), ends, near)
        deltas = along(amounts, near[place], far[place])
        return Edited(
            moved(space.editor, space.dataset.read(rows), channel, deltas), deltas[:, None]
        )


def photo_channels(space: PhotoSpace, hosts: Hosts, wanted: np.ndarray) -> list[PhotoChannel]:
    """One for each channel that is `wanted`, which is bool [channels]."""
    found, channels = [], np.flatnonzero(wanted)
    for channel, group, member in zip(
        channels.tolist(), *space.channels.locate(channels), strict=True
    ):
        layer, (title, low, high, place, edits) = (
            space.channels.names[group],
            space.wording(channel),
        )
        about = (_FAMILIES[layer], str(channel), (channel,), (f"{layer}:{member}",))
        cue = Cue(PHOTOS, *about, title, low, high, place)
        found.append(each := PhotoChannel(space, channel, cue, hosts if edits else None))
        if layer == "marks" and _stands_apart(each, hosts):
            found[-1] = dataclasses.replace(each, cue=cue._replace(place=Place.IMAGE))
    return found


def _stands_apart(mark: PhotoChannel, hosts: Hosts) -> bool:
    """Whether it lies on the backdrop and off the middle, as a stamp does and a cuff does not."""
    pairs = both_ways(mark, hosts.rows(Split.DISCOVER)[:_PLACED_ON]) / np.float32(255)
    covered, side = np.ptp(pairs, axis=1).max(axis=3) > _VISIBLE, min(pairs.shape[2:4])
    around = ndimage.maximum_filter(covered, (1, *[2 * (side // 16) + 1] * 2)) & ~covered
    is_backdrop = np.asarray(_backdrops(pairs[:, 0]))[..., 0] > 0.5
    in_middle = np.abs(coordinates(pairs[0, 0])).max(axis=0)[..., 0] < _MIDDLE
    strays = (
        (around & ~is_backdrop).sum() / max(around.sum(), 1),
        covered[:, in_middle].sum() / max(covered.sum(), 1),
    )
    return bool(covered.any() and max(strays) < _STRAYS)
