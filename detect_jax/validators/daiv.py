"""DAIV: an image is valid if a VAE is likely to reconstruct it.

Dola, Dwyer and Soffa (2021), Distribution-Aware Testing of Neural Networks Using Generative Models.
"""

import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.models.vae import Vae, VaeSpec, negative_elbo
from detect_jax.training.arrays import minimise
from detect_jax.validators.base import FitOptions

TITLE = "DAIV"
Spec = VaeSpec
_LATENT, _HIDDEN, _DRAWS = 200, 512, 8


class Scorer(Vae):
    def __call__(self, images: jax.Array) -> jax.Array:
        """Minus the mean log-density per pixel, over draws from the image's posterior."""
        mean, log_variance = self.encode(images)
        # The same draws for every image, so that a verdict does not depend on chance or order.
        noise = np.random.RandomState(0).randn(_DRAWS, 1, self.spec.latent).astype(np.float32)
        densities = self.log_density(images, mean + jnp.exp(log_variance / 2) * noise)
        return -densities.mean(axis=0) / images[0].size


def fit(images: np.ndarray, options: FitOptions) -> Scorer:
    hidden = options.width or _HIDDEN
    scorer = Scorer(Spec(images.shape[1:], hidden, min(_LATENT, hidden), gaussian=True))
    return minimise(scorer, negative_elbo, images, TITLE, options.state_path, options.epochs or 30)
