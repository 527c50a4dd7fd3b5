"""What every validator is: an anomaly score, and one calibration that turns it into a verdict."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from detect_jax.core.batches import images_per_batch, map_in_batches
from detect_jax.data.batching import Shape
from detect_jax.models.rounding import eight_bit
from detect_jax.systems.preprocess import Preprocess
from detect_jax.systems.system import DevicePart


class FitOptions(NamedTuple):
    """How a validator is fitted. None is the method's published value."""

    epochs: int | None = None
    width: int | None = None
    depth: int | None = None
    state_path: Path | None = None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Validator:
    """A pytree, so that a generator can differentiate it inside its own programs.

    Attributes:
        scorer: Maps images [n, *shape], or `model`'s features of them, to scores [n]. The higher
            the score, the less like the training data.
        spread: The standard deviation of held-out images' scores.
    """

    scorer: nnx.Module
    model: DevicePart | None
    shape: Shape = dataclasses.field(metadata={"static": True})
    threshold: float = 0.0
    spread: float = 1.0

    def scores(self, images: np.ndarray) -> np.ndarray:
        """[n] of images [n, h, w, c] in [0, 1], of any size."""
        images = np.asarray(images, np.float32)
        size = images_per_batch(images.shape[1:])
        return map_in_batches(lambda batch: _scores(self, batch), size, images)

    def accepts(self, images: np.ndarray) -> np.ndarray:
        return self.scores(images) <= self.threshold

    def excess(self, scores: jax.Array) -> jax.Array:
        """How far past the threshold, on a scale that one wild score cannot dominate."""
        return jnp.arcsinh((scores - self.threshold) / self.spread)

    def __call__(self, images: jax.Array) -> jax.Array:
        return self.scorer(model_inputs(self.model, at_shape(images, self.shape)))


def at_shape(images: jax.Array, shape: Shape) -> jax.Array:
    """Resized and in 8 bits, as the training images were."""
    size = None if images.shape[1:3] == shape[:2] else shape[:2]
    return eight_bit(Preprocess(channels=shape[2], size=size)(images))


def model_inputs(model: DevicePart | None, images: jax.Array) -> jax.Array:
    return images if model is None else model.activations(images)["features"]


def own_score(scorer: nnx.Module, images: jax.Array, key: jax.Array) -> jax.Array:
    """The loss of a scorer that learns to score its training images low."""
    return scorer(images)


def calibrated(validator: Validator, held_out: np.ndarray, acceptance: float) -> Validator:
    """Sets the threshold so that this share of uint8 images, unseen in fitting, is accepted."""
    scores = validator.scores(held_out / np.float32(255))
    threshold = float(np.quantile(scores, acceptance, method="higher"))
    return dataclasses.replace(validator, threshold=threshold, spread=float(scores.std()) or 1.0)


@jax.jit
def _scores(validator: Validator, images: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return validator(images)
