"""What the engine and the stages may ask of an edit space. They ask nothing else.

tests/spaces/test_contract.py holds every space to what is written here.
"""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.spaces.channels import StyleSpace
from detect_jax.spaces.edits import Edits


class Renderer(Protocol):
    """Draws a space's images inside the engine's XLA programs.

    It is a pytree whose leaves are its weights, and its methods are pure and traceable. Images are
    float32 [n, h, w, c] with -1 for black and 1 for white, and the engine clips them. No row
    depends on the others in its batch. `dtype` is the least precision that the caller accepts;
    a renderer may use more.
    """

    def synthesize(self, styles: jax.Array, dtype: jnp.dtype) -> jax.Array:
        """Styles [n, channels] to whole images, differentiably."""
        ...

    def remember(self, styles: jax.Array) -> Any:
        """All that `edit` needs of seeds [n, channels]: a pytree of arrays with n rows each."""
        ...

    def edit(self, memory: Any, edits: Edits, dtype: jnp.dtype) -> jax.Array:
        """What `synthesize` draws once each edit's channel has moved, to 1e-4 in float32.

        `edits.seed` counts rows of `memory`. A batch may span seeds and groups, but never mixes
        `colour_only` groups with others. The engine batches like groups together.
        """
        ...


class Footprint(NamedTuple):
    """In bytes for one image. Batch sizes follow from it."""

    seed: int  # what `remember` keeps
    largest: int  # the largest array on the way to the image
    attached: int = 0  # columns of a seed's row after its channels, which only the renderer reads
    is_rounding_faster: bool = False  # on a CPU with bfloat16, and by enough to compile for it


class EditSpace(Protocol):
    """Numbered seeds, and channels that can be moved one at a time.

    A seed is a row of styles: one value for each channel, and then any `footprint.attached`
    columns, such as a photo's pixels. The same number always gives the same row, whichever seeds
    are drawn with it.
    """

    @property
    def channels(self) -> StyleSpace: ...

    @property
    def image_shape(self) -> tuple[int, int, int]: ...

    @property
    def footprint(self) -> Footprint: ...

    def styles(self, seeds: np.ndarray) -> np.ndarray:
        """Seed numbers [n] to float32 [n, channels + attached]."""
        ...

    def deviations(self) -> np.ndarray:
        """[channels]: each channel's natural range, as its standard deviation over seeds."""
        ...

    def fingerprint(self) -> str:
        """A hash that differs between spaces whose channels draw different things."""
        ...

    def renderer(self, platform: str, fast: bool) -> Renderer:
        """The plain renderer is the reference. A space without a fast one gives it for both."""
        ...


@runtime_checkable
class BoundedSpace(EditSpace, Protocol):
    """An edit space whose channels may move only so far. No stage goes further."""

    def limits(self, seeds: np.ndarray, wanted: np.ndarray | None = None) -> np.ndarray:
        """[n, channels, 2]: the lowest delta, at most 0, and the highest, at least 0.

        Both are 0 for a channel that is not `wanted`, which is bool [channels].
        """
        ...

    def title(self, channel: int) -> str | None:
        """What the channel changes, where that is known without looking."""
        ...


def to_unit_range(images: jax.Array) -> jax.Array:
    """A renderer's images to the [0, 1] that systems take."""
    return (jnp.clip(images, -1, 1) + 1) / 2
