"""A large generator's images at a size that still holds all that the model sees."""

import functools
import hashlib

import numpy as np

from detect_jax.core.batches import slices
from detect_jax.data import png
from detect_jax.encoders.cache import FeatureCache, usual_folder
from detect_jax.engine.whole_images import Render, whole_images
from detect_jax.spaces.base import EditSpace
from detect_jax.systems.preprocess import Preprocess

_LEAST_SIDE = 256  # for SigLIP, and for a reader of the report
_AT_ONCE, _HELD_BYTES = 16, 2**27


def reduction_for(space: EditSpace, steps: Preprocess) -> int:
    """A factor of the images' sides. It is 1 for a model that takes any size, or counts rows."""
    height, width, _ = space.image_shape
    if not steps.size or steps.rows:
        return 1
    most = min(height, width) / max(_LEAST_SIDE, max(steps.size) / steps.crop)
    return max(x for x in range(1, max(int(most), 1) + 1) if height % x == width % x == 0)


class ReducedImages:
    """They are kept in the feature cache, so a resumed run or another model draws none again."""

    def __init__(self, space: EditSpace, factor: int) -> None:
        height, width, planes = space.image_shape
        self.shape = (height // factor, width // factor, planes)
        self._space, self._factor = space, factor
        self._prefix = f"images {space.fingerprint()} {factor}".encode()
        self._cache, self._held = FeatureCache(usual_folder()), dict[bytes, bytes]()

    def __call__(self, styles: np.ndarray) -> np.ndarray:
        """Styles [n, channels] to uint8 [n, h, w, c]."""
        images, styles = np.empty((len(styles), *self.shape), np.uint8), styles.astype(np.float32)
        for part in slices(len(styles), _AT_ONCE):
            keys = [hashlib.sha256(self._prefix + x.tobytes()).digest() for x in styles[part]]
            found = {key: self._held[key] for key in keys if key in self._held}
            found |= self._cache.get([key for key in keys if key not in found])
            if new := {key: row for row, key in enumerate(keys) if key not in found}:
                drawn = png.to_bytes(self._render(styles[part][list(new.values())]))
                self._cache.put(made := dict(zip(new, (x.tobytes() for x in drawn), strict=True)))
                found |= made
            # The first are the unedited ones, which are read again and again.
            if len(self._held) * images[0].nbytes < _HELD_BYTES:
                self._held |= found
            images[part] = [np.frombuffer(found[key], np.uint8).reshape(self.shape) for key in keys]
        return images

    @functools.cached_property
    def _render(self) -> Render:
        return whole_images(self._space, self._factor)
