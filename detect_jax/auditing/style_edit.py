"""A direction in a generator's style space, and how far its own images go along it."""

from typing import NamedTuple

import numpy as np

from detect_jax.auditing.candidate import along
from detect_jax.metrics.threshold import otsu
from detect_jax.spaces.generator import LatentSpace

_ENDS = (1, 99)  # percentiles of the generator's own images


class StyleEdit(NamedTuple):
    channels: np.ndarray  # [k], the strongest first
    steps: np.ndarray  # [k]
    ends: np.ndarray  # [2, 2], in such steps: the typical low and high one, and the extreme ones

    @classmethod
    def of(cls, space: LatentSpace, channels: np.ndarray, signs: np.ndarray) -> "StyleEdit":
        """Moves all channels by the same number of standard deviations."""
        natural = space.natural_styles[:, channels]
        steps = signs * natural.std(axis=0)
        middle, gap, _ = otsu(amounts := (natural / steps).mean(axis=1))
        typical = (middle - gap / 2, middle + gap / 2)
        return cls(channels, steps, np.array([typical, np.percentile(amounts, _ENDS)]))

    def moved(self, styles: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Styles [n, channels] after `amounts` [n] of a candidate's edit, and the deltas [n, k]."""
        now = (styles[:, self.channels] / self.steps).mean(axis=1, keepdims=True)
        near, far = (np.clip(each - now, (-np.inf, 0), (0, np.inf)) for each in self.ends)
        deltas, moved = (
            np.outer(along(amounts, near, far), self.steps).astype(np.float32),
            styles.copy(),
        )
        moved[:, self.channels] += deltas
        return moved, deltas
