"""A direction in a generator's style space, and how far its own images go along it."""

from typing import NamedTuple

import numpy as np

from detect_jax.auditing.candidate import along
from detect_jax.metrics.threshold import otsu
from detect_jax.spaces.generator import LatentSpace

_ENDS = (1, 99)  # percentiles of the generator's own images
_CLEAR = (20, 80)  # and of each kind, since at its median a few channels only hint at it


class StyleEdit(NamedTuple):
    channels: np.ndarray  # [k], the strongest first
    steps: np.ndarray  # [k]
    weights: np.ndarray  # [k]: from styles to how many such steps they have gone
    ends: np.ndarray  # [2, 2], in such steps: the typical low and high one, and the extreme ones

    @classmethod
    def of(cls, space: LatentSpace, channels: np.ndarray, shares: np.ndarray) -> "StyleEdit":
        """Moves the channels by these signed `shares` [k] of their standard deviations."""
        natural = space.natural_styles[:, channels]
        deviations = natural.std(axis=0)
        weights = shares / deviations / (shares @ shares)
        middle, gap, _ = otsu(amounts := natural @ weights)
        ends = [(middle - gap / 2, middle + gap / 2), np.percentile(amounts, _ENDS)]
        return cls(channels, shares * deviations, weights, np.array(ends))

    def between(self, without: np.ndarray, with_it: np.ndarray, stretch: float) -> "StyleEdit":
        """With the typical ends of these two kinds of styles, each [n, channels].

        Args:
            stretch: Sets the ends that much further apart, but not beyond the extreme ones.
        """
        kinds = zip((without, with_it), _CLEAR, strict=True)
        ends = np.array([np.percentile(x[:, self.channels] @ self.weights, at) for x, at in kinds])
        extreme = (min(ends[0], self.ends[1, 0]), max(ends[1], self.ends[1, 1]))
        typical = np.clip(ends.mean() + stretch * (ends - ends.mean()), *extreme)
        return self._replace(ends=np.array([typical, extreme]))

    def moved(self, styles: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Styles [n, channels] after `amounts` [n] of a candidate's edit, and the deltas [n, k]."""
        now = (styles[:, self.channels] * self.weights).sum(axis=1, keepdims=True)
        near, far = (np.clip(each - now, (-np.inf, 0), (0, np.inf)) for each in self.ends)
        deltas, moved = (
            np.outer(along(amounts, near, far), self.steps).astype(np.float32),
            styles.copy(),
        )
        moved[:, self.channels] += deltas
        return moved, deltas
