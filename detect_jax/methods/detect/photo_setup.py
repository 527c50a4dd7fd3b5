"""From `data` and a model to an album: the photos' size, the task's kind, and checked labels."""

import numpy as np
from ml_collections import ConfigDict

from detect_jax.core.errors import InputError
from detect_jax.data.config import dataset_from
from detect_jax.methods.detect.photo_labels import task_labels
from detect_jax.spaces.photos.album import FEWEST_IN_CLASS, Album, make_album
from detect_jax.spaces.photos.reading import working_shape
from detect_jax.systems.system import System

_MOST_PHOTOS, _FEWEST_PHOTOS, _MOST_BYTES = 3000, 400, 2**28


def album_for(config: ConfigDict, system: System) -> Album:
    """Also writes the task's kind and class names into a config that leaves them open."""
    dataset = dataset_from(config)
    shape, fit = working_shape(dataset, system)
    most = config.evidence.photos or photos_that_fit(shape)
    labels = task_labels(config, system, dataset, shape, fit)
    if labels is not None and (classes := len(np.unique(labels))) * FEWEST_IN_CLASS > most:
        raise InputError(
            f"{classes:,} classes need {classes * FEWEST_IN_CLASS:,} photos, and the run "
            f"takes {most:,}. Raise evidence.photos, or pick some classes with data.classes."
        )
    return make_album(dataset, labels, shape, fit, most)


def photos_that_fit(shape: tuple[int, ...]) -> int:
    return int(np.clip(_MOST_BYTES // np.prod(shape), _FEWEST_PHOTOS, _MOST_PHOTOS))
