"""A toy data set of 8 px blobs in three places, and small networks trained on it."""

import functools

import numpy as np

import detect_jax as dj
from detect_jax.models.presets import fresh_stack
from detect_jax.models.stack import StackSpec
from detect_jax.suite.schema import CASES
from detect_jax.training.arrays import fit
from detect_jax.training.loop import Hyperparameters
from tests import toys

LAYERS = ("conv 4 3 1 same", "relu", "pool 2", "flatten", "dense 24", "relu", "dropout 0.2")
_CENTRES = np.array([[2, 2], [2, 5], [5, 3.5]])


def blobs(count, seed=0):
    """uint8 images [count, 8, 8, 3] and their classes."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    centres = _CENTRES[labels] + random.normal(0, 0.4, (count, 2))
    squares = np.square(np.moveaxis(np.mgrid[:8, :8], 0, -1) - centres[:, None, None]).sum(-1)
    images = np.exp(-squares / 3)[..., None] * random.uniform(0.7, 1, (count, 1, 1, 3))
    return np.round(255 * images).astype(np.uint8), labels


def write_data(path, count=600, seed=0):
    images, labels = blobs(count, seed)
    np.savez(path, images=images, labels=labels)
    return path


@functools.cache
def classifier(seed=0):
    start = fresh_stack(StackSpec(toys.SHAPE, LAYERS, 3), seed)
    return fit(start, *blobs(600), Hyperparameters(8, learning_rate=0.01), seed)


def predictions(workdir, cases, seed=0, column="image"):
    """What the classifier says of the saved files."""
    return dj.load_system(classifier(seed))(toys.read_images(workdir, cases, column)).argmax(axis=1)


def config(experiment, data, **sections):
    base = {"seeds": 24, "data": {"path": data}, "system": {"model": classifier()}}
    return {"experiment": experiment, **base, **sections}


def checked_cases(workdir, least):
    """The run's cases, each of which must flip the model from its file."""
    cases = toys.rows(workdir)
    assert len(cases) >= least and set(CASES.names) <= set(cases[0])
    for column, recorded in (("image", "prediction_after"), ("original", "prediction_before")):
        assert predictions(workdir, cases, column=column).tolist() == [c[recorded] for c in cases]
    assert all(c["flipped"] and c["prediction_after"] != c["prediction_before"] for c in cases)
    return cases
