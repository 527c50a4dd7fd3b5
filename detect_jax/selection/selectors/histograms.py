"""Histograms of each neuron's values, for the metrics that match a sample to its pool."""

import numpy as np

SECTIONS = 20


def counts_of(sections: np.ndarray) -> np.ndarray:
    """Sections [..., inputs, neurons] to counts [..., neurons, SECTIONS]."""
    *groups, inputs, neurons = sections.shape
    cells = np.arange(sections.size // max(inputs, 1)).reshape(*groups, 1, -1) * SECTIONS
    total = int(np.prod(groups)) * neurons * SECTIONS
    counts = np.bincount((sections + cells).ravel(), minlength=total)
    return counts.reshape(*groups, neurons, SECTIONS)


def cross_entropy(shares: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """-sum(pool's share x log(sample's share)) over [neurons, SECTIONS], for each sample."""
    sampled = counts / counts.sum(axis=-1, keepdims=True)
    return -np.sum(shares * np.log(np.maximum(sampled, 1e-10)), axis=(-2, -1))
