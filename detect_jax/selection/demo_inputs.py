"""A pool for a run with no options: generated images, model-labelled by the bundled judge."""

from pathlib import Path

import numpy as np

from detect_jax.core.batches import map_in_batches
from detect_jax.data import png
from detect_jax.selection.inputs import Inputs
from detect_jax.spaces.loading import load_generator
from detect_jax.systems.loading import load_system

_POOL, _TRAINING = 1000, 500


def demo_inputs(weights: Path) -> tuple[Inputs, Inputs]:
    """The pool, and stand-ins for the training data: images that the tested model gets right."""
    generator = load_generator(weights / "generator")
    latents = np.random.default_rng(1).standard_normal((_POOL + _TRAINING, generator.z_dim))
    made = map_in_batches(lambda z: generator.synthesize(generator.styles(z)), 50, latents)
    images = png.to_bytes((made + 1) / 2)
    truth, said = (load_system(weights / m)(images / 255)[:, 0] > 0 for m in ("judge", "biased"))

    def inputs(rows: np.ndarray) -> Inputs:
        names, arrays = list(map(str, rows)), {"inputs": images[rows]}
        return Inputs(names, truth[rows].astype(float), arrays=arrays, model_labelled=True)

    return inputs(np.arange(_POOL)), inputs(_POOL + np.flatnonzero((truth == said)[_POOL:]))
