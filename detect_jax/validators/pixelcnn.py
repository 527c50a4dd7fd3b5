"""A density validator: an image is valid if PixelCNN++ finds it likely enough.

Salimans et al. (2017), PixelCNN++: Improving the PixelCNN with Discretized Logistic Mixture
Likelihood and Other Modifications.
"""

import jax
import numpy as np

from detect_jax.models.pixelcnn import PixelCnn, PixelCnnSpec, log_probability
from detect_jax.training.arrays import minimise
from detect_jax.validators.base import FitOptions, own_score

TITLE = "PixelCNN++"
Spec = PixelCnnSpec


class Scorer(PixelCnn):
    def __call__(self, images: jax.Array) -> jax.Array:
        """Bits per dimension."""
        x = 2 * images - 1
        nats = -log_probability(x, super().__call__(x)).mean(axis=(1, 2))
        return nats / (x.shape[3] * np.log(2))


def fit(images: np.ndarray, options: FitOptions) -> Scorer:
    spec = Spec(images.shape[1:], options.depth or Spec.blocks, options.width or Spec.filters)
    epochs, state = options.epochs or 10, options.state_path
    return minimise(Scorer(spec), own_score, images, TITLE, state, epochs, 16, learning_rate=2e-3)
