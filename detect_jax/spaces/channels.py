"""Named groups of channels, laid end to end so that a channel is one integer."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np


class ChannelGroup(NamedTuple):
    """Channels that are screened together, such as one layer's styles.

    Its name is only ever shown. All that a stage needs to know is in the other fields.
    """

    name: str
    size: int
    block: str  # a wider name by which users may pick it, with its neighbours
    resolution: int  # in pixels, at which it acts
    colour_only: bool = False  # it recolours the finished picture, as toRGB does
    w_index: int = 0  # which latent feeds it under style mixing


@dataclasses.dataclass(frozen=True)
class StyleSpace:
    """Groups in execution order, such as `b4.conv1`, `b4.torgb`, `b8.conv0`."""

    groups: tuple[ChannelGroup, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(group.name for group in self.groups)

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(group.size for group in self.groups)

    @property
    def channels(self) -> int:
        return sum(self.sizes)

    @property
    def slices(self) -> tuple[slice, ...]:
        """Where each group lies in a style vector."""
        ends = np.cumsum(self.sizes).tolist()
        return tuple(slice(end - size, end) for end, size in zip(ends, self.sizes, strict=True))

    def locate(self, channel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Channels [n] to their groups [n] and their places [n] within those groups."""
        starts = np.array([part.start for part in self.slices])
        group = np.searchsorted(starts, channel, side="right") - 1
        return group, channel - starts[group]

    def named(self, channels: np.ndarray) -> tuple[str, ...]:
        """Each as "layer:place"."""
        return tuple(f"{self.names[x]}:{n}" for x, n in zip(*self.locate(channels), strict=True))

    def by_channel(self, field: str) -> np.ndarray:
        """[channels]: a field of each channel's group."""
        return np.repeat([getattr(group, field) for group in self.groups], self.sizes)

    def described(self) -> dict[str, Any]:
        """As a run's manifest holds it."""
        colour_only = [group.name for group in self.groups if group.colour_only]
        return {"names": self.names, "sizes": self.sizes, "colour_only": colour_only}
