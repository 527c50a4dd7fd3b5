"""From `data` and a model to the run's photos: their size, labels and splits."""

import logging

import numpy as np
from ml_collections import ConfigDict

from detect_jax.core.errors import InputError
from detect_jax.core.store import MANIFEST, RunStore
from detect_jax.core.words import some_of
from detect_jax.data import config as data_config
from detect_jax.data.batching import dataset_fingerprint
from detect_jax.data.dataset import Dataset
from detect_jax.data.label_transfer import labelled_alike
from detect_jax.judges.config import judge_kind
from detect_jax.methods.detect.photo_labels import task_labels
from detect_jax.spaces.photos.photo_set import (
    FEWEST_IN_CLASS,
    THREE_WAYS,
    PhotoSet,
    Split,
    read_photo_set,
)
from detect_jax.spaces.photos.reading import working_shape
from detect_jax.systems.system import System

_MOST_PHOTOS, _FEWEST_PHOTOS, _MOST_BYTES = 3000, 400, 2**28

logger = logging.getLogger(__name__)


def photos_for(config: ConfigDict, system: System, store: RunStore) -> tuple[PhotoSet, str]:
    """With a hash of the data. Writes the task's kind and class names, if they are left open."""
    dataset = data_config.dataset_from(config)
    _require_unchanged(store, data_hash := dataset_fingerprint(dataset), config)
    shape, fit = working_shape(dataset, system)
    most = config.evidence.photos or int(
        np.clip(_MOST_BYTES // np.prod(shape), _FEWEST_PHOTOS, _MOST_PHOTOS)
    )
    labels = task_labels(config, system, dataset, shape, fit)
    if labels is not None and (classes := len(np.unique(labels))) * FEWEST_IN_CLASS > most:
        raise InputError(
            f"{classes:,} classes need {classes * FEWEST_IN_CLASS:,} photos, and the run "
            f"takes {most:,}. Raise evidence.photos, or pick some classes with data.classes."
        )
    is_audited = labels is not None or (judge_kind(config.judge) != "none" and not config.paper)
    ways = THREE_WAYS if is_audited else (Split.DISCOVER,)
    test = None if labels is None else _test_split(config, dataset, labels)
    photos = read_photo_set((dataset, labels), shape, fit, most, test, ways)
    if (is_copy := photos.is_copy).any():
        names = np.array(photos.names)
        pairs = list(map("{} ({})".format, names[is_copy], names[photos.original[is_copy]]))
        logger.warning("These count once with the photo that they copy: %s.", some_of(pairs, 4))
    return photos, data_hash


def _require_unchanged(store: RunStore, data_hash: str, config: ConfigDict) -> None:
    """Before the photos are read and their channels learned, which takes long."""
    if (store.path / MANIFEST).exists() and store.has_results():
        stored = store.manifest().get("hashes", {}).get("data")
        if stored and stored != data_hash:
            raise InputError(
                f"{store.path} holds another run: the photos in {config.data.path}, or their "
                "labels, have changed since it began. Restore them, or choose another --workdir."
            )


def _test_split(
    config: ConfigDict, dataset: Dataset, labels: np.ndarray
) -> tuple[Dataset, np.ndarray] | None:
    """Unless it lacks a class, which the gate would then not test."""
    if (test := data_config.test_split_from(config, dataset)) is None:
        return None
    values = labelled_alike(test.labels, dataset.labels, labels)
    return None if values is None or set(values) != set(labels) else (test, values)
