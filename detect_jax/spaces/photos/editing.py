"""Measures and moves one channel at a time in uint8 photos [n, h, w, c].

Each family is a program of its own. Most learn nothing, so they are compiled once for a size of
photo, whatever else a run has found.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.core import devices
from detect_jax.core.batches import images_per_batch, map_in_batches
from detect_jax.spaces.photos.backdrop import backdrop_of
from detect_jax.spaces.photos.family import Family
from detect_jax.spaces.photos.renderer import PhotoRenderer

_SIDES = np.array([-1, 1])
_COARSE, _CLOSER = np.array([0, 1 / 9, 1 / 3, 1]), np.array([0.7, 1, 1.3])
_AT_ONCE = 16


def measured(editor: PhotoRenderer, photos: np.ndarray, channels: Any = slice(None)) -> np.ndarray:
    """[n, channels]: how much of each cue the photos show."""
    slots = [editor.slots[each] for each in np.arange(len(editor.slots))[channels]]
    keys = list(dict.fromkeys((slot.family, slot.on_backdrop) for slot in slots))
    families = devices.everywhere({number: editor.families[number] for number, _ in keys})

    def batch(photos: np.ndarray) -> list[jax.Array]:
        images = _placed(photos)
        regions = {off: _regions(images, off) for off in {off for _, off in keys}}
        return [
            devices.run(_measures, families[number], images, regions[off]) for number, off in keys
        ]

    found = dict(zip(keys, map_in_batches(batch, _batch(editor), photos), strict=True))
    return np.stack([found[s.family, s.on_backdrop][:, s.member] for s in slots], axis=1)


def moved(
    editor: PhotoRenderer, photos: np.ndarray, channel: int, amounts: np.ndarray
) -> np.ndarray:
    """The photos with the channel moved by `amounts` [n], as their files would hold them."""
    edited, rows = photos.copy(), np.flatnonzero(amounts)
    if len(rows):
        edited[rows] = _each(editor, photos[rows], channel, amounts[rows], measure=False)
    return edited


def swept(
    editor: PhotoRenderer, photos: np.ndarray, channel: int, amounts: np.ndarray
) -> np.ndarray:
    """[n, ...]: the channel's measure in each photo, once moved by its `amounts` [n, ...]."""
    measures, where = np.zeros(amounts.shape), np.nonzero(np.isfinite(amounts))
    measures[where] = _each(editor, photos[where[0]], channel, amounts[where], measure=True)
    return measures


def curved_amounts(
    editor: PhotoRenderer, photos: np.ndarray, channel: int, now: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """[n, 2]: what lowers and raises the measures `now` [n] by `wanted` [n, 2], in two looks."""

    def gains_of(amounts: np.ndarray) -> np.ndarray:
        sides, is_needed = _SIDES[:, None], (wanted > 0)[..., None] & (amounts > 0)
        measures = swept(editor, photos, channel, np.where(is_needed, sides * amounts, np.nan))
        return np.nan_to_num(sides * (measures - now[:, None, None])) * is_needed

    amounts = np.tile(_COARSE, (*wanted.shape, 1))
    gains = gains_of(amounts)
    guesses = np.vectorize(_least_amount, signature="(k),(k),()->()")(amounts, gains, wanted)
    closer = np.minimum(guesses[..., None] * _CLOSER, 1)
    amounts, gains = np.dstack([amounts, closer]), np.dstack([gains, gains_of(closer)])
    # Only an amount that was tried, since a measure need not rise evenly.
    best = np.abs(gains - wanted[..., None]).argmin(axis=2, keepdims=True)
    return _SIDES * np.take_along_axis(amounts, best, axis=2)[..., 0]


def _least_amount(amounts: np.ndarray, gains: np.ndarray, wanted: float) -> float:
    """The least that gains what is wanted, or else the one that gains most."""
    if not (enough := np.flatnonzero(gains >= wanted)).size:
        return amounts[gains.argmax()]
    span = slice(max(enough[0] - 1, 0), enough[0] + 1)
    return float(np.interp(wanted, gains[span], amounts[span]))


def _each(
    editor: PhotoRenderer, photos: np.ndarray, channel: int, amounts: np.ndarray, measure: bool
) -> np.ndarray:
    slot = editor.slots[channel]
    family, member = devices.everywhere((editor.families[slot.family], np.int32(slot.member)))

    def batch(photos: np.ndarray, amounts: np.ndarray) -> jax.Array:
        regions = _regions(images := _placed(photos), slot.on_backdrop)
        edited = devices.run(_moves, (family, member), images, regions, amounts)
        return devices.run(_measures, family, edited, regions) if measure else _to_bytes(edited)

    found = map_in_batches(batch, _batch(editor), photos, amounts.astype(np.float32))
    return found[:, slot.member] if measure else found


def _batch(editor: PhotoRenderer) -> int:
    return images_per_batch(editor.shape, _AT_ONCE) * devices.count()


def _regions(images: jax.Array, on_backdrop: bool) -> Any:
    return (
        devices.run(_backdrops, None, images)
        if on_backdrop
        else np.ones((*images.shape[:3], 1), "f")
    )


def _placed(photos: np.ndarray) -> jax.Array:
    return jnp.asarray(devices.by_row(photos / np.float32(255)))


@jax.jit
def _to_bytes(images: jax.Array) -> jax.Array:
    return jnp.round(255 * images).astype(jnp.uint8)


def _backdrops(_: None, images: jax.Array) -> jax.Array:
    return jax.vmap(backdrop_of)(images)


def _measures(family: Family, images: jax.Array, regions: jax.Array) -> jax.Array:
    return jax.vmap(family.measure)(images, regions)


def _moves(
    channel: tuple[Family, jax.Array], images: jax.Array, regions: jax.Array, amounts: jax.Array
) -> jax.Array:
    family, member = channel
    move = functools.partial(jax.vmap(family.move, (0, 0, None, 0)), images, regions, member)
    return jnp.clip(images + regions * (move(amounts) - images), 0, 1)
