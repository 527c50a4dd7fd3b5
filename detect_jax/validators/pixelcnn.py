"""A density validator: an image is valid if PixelCNN++ finds it likely enough."""

import jax
import numpy as np

from detect_jax.models.pixelcnn import PixelCnn, PixelCnnSpec, log_probability
from detect_jax.training.arrays import minimise
from detect_jax.validators.base import Recipe

Spec = PixelCnnSpec


class Scorer(PixelCnn):
    def __call__(self, images: jax.Array) -> jax.Array:
        """Bits per dimension."""
        x = 2 * images - 1
        nats = -log_probability(x, super().__call__(x)).mean(axis=(1, 2))
        return nats / (x.shape[3] * np.log(2))


def fit(images: np.ndarray, recipe: Recipe) -> Scorer:
    spec = Spec(images.shape[1:], recipe.depth or Spec.blocks, recipe.width or Spec.filters)
    steps = {"epochs": recipe.epochs or 10, "batch_size": 16, "learning_rate": 2e-3}
    return minimise(Scorer(spec), _loss, images, "PixelCNN++", recipe.state_path, **steps)


def _loss(scorer: Scorer, images: jax.Array, key: jax.Array) -> jax.Array:
    return scorer(images)
