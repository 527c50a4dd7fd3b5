"""Directions, whose products are cosines."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """[..., width], each of length one. A vector of zeros stays as it is."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)
