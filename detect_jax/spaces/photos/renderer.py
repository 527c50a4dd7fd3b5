"""Draws edits of photos inside the engine's programs."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from detect_jax.spaces.edits import Edits
from detect_jax.spaces.photos.backdrop import backdrop_of
from detect_jax.spaces.photos.family import Family

Memory = tuple[jax.Array, jax.Array, jax.Array]  # photos, their backdrops, and their amounts


class Slot(NamedTuple):
    """Where a channel comes from."""

    family: int
    member: int  # within the family
    on_backdrop: bool


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PhotoRenderer:
    """A seed's row holds each channel's amount, 0 in a real photo, and then the pixels."""

    families: tuple[Family, ...]
    slots: tuple[Slot, ...] = dataclasses.field(metadata={"static": True})
    shape: tuple[int, int, int] = dataclasses.field(metadata={"static": True})
    fast: bool = dataclasses.field(default=True, metadata={"static": True})

    @property
    def scales(self) -> np.ndarray:
        """[channels] of `Scale`."""
        return np.array([self.families[slot.family].scale for slot in self.slots])

    def remember(self, styles: jax.Array) -> Memory:
        amounts, pixels = jnp.split(styles, [len(self.slots)], axis=1)
        photos = pixels.reshape(-1, *self.shape)
        return photos, jax.vmap(backdrop_of)(photos), amounts

    def synthesize(self, styles: jax.Array, dtype: jnp.dtype) -> jax.Array:
        return self._summed(*self.remember(styles))

    def edit(self, memory: Memory, edits: Edits, dtype: jnp.dtype) -> jax.Array:
        photos, backdrops, amounts = (each[edits.seed] for each in memory)
        if not self.fast:
            steps = edits.delta[:, None] * jax.nn.one_hot(edits.channel, len(self.slots))
            return self._summed(photos, backdrops, amounts + steps)
        # Seeds are real photos, whose amounts are 0. And batches are sorted by channel, so each
        # has only one or two families to run.
        family_of = self._column("family")[edits.channel]
        for number in range(len(self.families)):
            rows = (family_of == number) & (edits.delta != 0)

            def move(photos: jax.Array, number: int = number, rows: jax.Array = rows) -> jax.Array:
                one = functools.partial(self._moved, number)
                edited = jax.vmap(one)(photos, backdrops, edits.channel, edits.delta)
                return jnp.where(rows[:, None, None, None], edited, photos)

            photos = lax.cond(rows.any(), move, lambda photos: photos, photos)
        return 2 * photos - 1

    def _summed(self, photos: jax.Array, backdrops: jax.Array, amounts: jax.Array) -> jax.Array:
        """The plain path: every channel's change to the real photo, added up."""
        total = photos
        for number in range(len(self.families)):

            def add(
                total: jax.Array, channel: jax.Array, number: int = number
            ) -> tuple[jax.Array, None]:
                one = jax.vmap(functools.partial(self._moved, number), (0, 0, None, 0))
                return total + (one(photos, backdrops, channel, amounts[:, channel]) - photos), None

            own = [channel for channel, slot in enumerate(self.slots) if slot.family == number]
            total, _ = lax.scan(add, total, jnp.array(own))
        return 2 * total - 1

    def _moved(
        self,
        family: int,
        photo: jax.Array,
        backdrop: jax.Array,
        channel: jax.Array,
        amount: jax.Array,
    ) -> jax.Array:
        region, member = self._region(backdrop, channel), self._column("member")[channel]
        return photo + region * (self.families[family].move(photo, region, member, amount) - photo)

    def _region(self, backdrop: jax.Array, channel: jax.Array) -> jax.Array:
        return jnp.where(self._column("on_backdrop")[channel], backdrop, 1)

    def _column(self, name: str) -> jax.Array:
        return jnp.array([getattr(slot, name) for slot in self.slots])
