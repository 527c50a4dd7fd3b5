"""The style space: every layer's channels laid end to end, so that a channel is one integer."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class StyleSpace:
    """Style layers in execution order, such as `b4.conv1`, `b4.torgb`, `b8.conv0`."""

    names: tuple[str, ...]
    sizes: tuple[int, ...]

    @property
    def channels(self) -> int:
        return sum(self.sizes)

    @property
    def slices(self) -> tuple[slice, ...]:
        """Where each layer lies in a style vector."""
        ends = np.cumsum(self.sizes).tolist()
        return tuple(slice(end - size, end) for end, size in zip(ends, self.sizes, strict=True))

    def locate(self, channel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Channels [n] to their layers [n] and their places [n] within those layers."""
        starts = np.array([part.start for part in self.slices])
        layer = np.searchsorted(starts, channel, side="right") - 1
        return layer, channel - starts[layer]


def is_rgb(layer_name: str) -> bool:
    return layer_name.endswith(".torgb")


def resolution_of(layer_name: str) -> int:
    return int(layer_name[1 : layer_name.index(".")])
