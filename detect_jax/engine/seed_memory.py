"""Keeps the unedited features of a few seeds on the device."""

from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from detect_jax.core.batches import pad_rows
from detect_jax.engine import programs
from detect_jax.spaces.base import Renderer


class SeedMemory:
    """Room for `capacity` seeds, refilled only when a seed is asked for that it lacks."""

    def __init__(
        self,
        renderer: Renderer,
        capacity: int,
        batch: int,
        sharding: NamedSharding,
        platform: str,
    ) -> None:
        self.capacity = capacity
        self.values: Any = None
        self._renderer, self._sharding = renderer, sharding
        self._remember = programs.programs_for(platform).remember
        self._batch = int(np.gcd(capacity, batch))
        self._slots: dict[bytes, int] = {}

    def hold(self, styles: np.ndarray) -> np.ndarray:
        """Makes `values` cover styles [n <= capacity, channels], and returns their slots [n]."""
        keys = [row.tobytes() for row in styles]
        if not self._slots.keys() >= set(keys):
            table = pad_rows(styles, self.capacity)
            # The program writes over the old values, so nothing may point to them if it fails.
            room, self.values, self._slots = self.values, None, {}
            self.values = self._remember(
                self._renderer,
                table.reshape(-1, self._batch, styles.shape[1]),
                np.int32(-(-len(styles) // self._batch)),
                self._empty(table) if room is None else room,
            )
            self._slots = {key: slot for slot, key in enumerate(keys)}
        return np.array([self._slots[key] for key in keys], np.int32)

    def _empty(self, styles: np.ndarray) -> Any:
        shapes = jax.eval_shape(type(self._renderer).remember, self._renderer, styles)
        return jax.tree.map(
            lambda s: jax.device_put(np.zeros(s.shape, s.dtype), self._sharding, may_alias=False),
            shapes,
        )
