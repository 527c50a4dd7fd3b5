"""Neuron coverage (Pei et al. 2017) and k-multisection neuron coverage (Ma et al. 2018).

Layers are [n, neurons] each, as `System.activations` gives them.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

OUTSIDE = -1


def scaled_by_layer(layers: Iterable[Any]) -> Any:
    """[n, all neurons], with each input's values in each layer stretched over [0, 1].

    This makes one threshold fit all layers. It takes NumPy or JAX arrays, traced or not.
    """
    scaled = []
    for layer in layers:
        xp = layer.__array_namespace__()
        above = layer - layer.min(axis=1, keepdims=True)
        span = above.max(axis=1, keepdims=True)
        scaled.append(above / xp.where(span > 0, span, 1))
    return xp.concat(scaled, axis=1)


def active_neurons(layers: Iterable[Any], threshold: float) -> Any:
    """Which neurons each input covers: bool [n, all neurons]."""
    return scaled_by_layer(layers) > threshold


def neuron_coverage(active: np.ndarray) -> float:
    """NC: the share of neurons that any row of `active_neurons` covers."""
    return float(np.any(active, axis=0).mean())


def sections_hit(values: np.ndarray, low: np.ndarray, high: np.ndarray, count: int) -> np.ndarray:
    """The section that each value [n, neurons] falls in, or OUTSIDE: int32 [n, neurons].

    Each neuron's range in training, [low, high), is cut into `count` equal sections.
    """
    width = (high - low) / count
    with np.errstate(all="ignore"):
        guess = np.nan_to_num(np.floor((values - low) / width)).clip(-1, count)
    # The division can round a value that lies on an edge to the wrong side of it.
    guess += values >= low + width * (guess + 1)
    guess -= values < low + width * guess
    return np.where((guess >= 0) & (guess < count) & (width > 0), guess, OUTSIDE).astype(np.int32)


def section_coverage(sections: np.ndarray, count: int) -> float:
    """KMNC: the share of all neurons' sections that any row of `sections_hit` covers."""
    neurons = sections.shape[1]
    hit = (sections + count * np.arange(neurons))[sections != OUTSIDE]
    return len(np.unique(hit)) / (count * neurons)
