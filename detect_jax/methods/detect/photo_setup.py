"""From `data` and a model to the run's photos: their size, labels and splits."""

import logging
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from detect_jax.core.errors import InputError
from detect_jax.core.sharing import shared
from detect_jax.core.store import MANIFEST, RunStore
from detect_jax.core.task_settings import make_task
from detect_jax.core.words import some_of
from detect_jax.data import config as data_config
from detect_jax.data.batching import dataset_fingerprint
from detect_jax.data.label_transfer import labelled_alike
from detect_jax.judges.config import judge_kind
from detect_jax.methods.detect.class_choice import Choice, chosen_classes
from detect_jax.methods.detect.photo_labels import middle_of, task_labels, with_halves
from detect_jax.methods.detect.placed_labels import with_places
from detect_jax.spaces.photos.photo_set import (
    FEWEST_IN_CLASS,
    THREE_WAYS,
    PhotoSet,
    Split,
    read_photo_set,
)
from detect_jax.spaces.photos.reading import Fit, Shape, read_photos, working_shape
from detect_jax.spaces.photos.sample import Labelled
from detect_jax.systems.config import fitted_task
from detect_jax.systems.system import System

_MOST_PHOTOS, _FEWEST_PHOTOS, _MOST_BYTES = 3000, 400, 3000 * 512 * 512 * 3
# A cue of one class in more than these is too rare among the photos for the sources to learn it.
_MOST_CLASSES, _PHOTOS_A_CLASS = 12, 50
_SAMPLES = 16

logger = logging.getLogger(__name__)


class Prepared(NamedTuple):
    photos: PhotoSet
    data_hash: str
    classes: Choice | None  # of labelled photos


def photos_for(config: ConfigDict, system: System, store: RunStore) -> Prepared:
    """Writes the task's kind and class names, if they are left open."""
    dataset = data_config.dataset_from(config)
    _require_unchanged(store, data_hash := dataset_fingerprint(dataset), config)
    shape, fit = working_shape(dataset, system)
    most = config.evidence.photos or int(
        np.clip(_MOST_BYTES // np.prod(shape), _FEWEST_PHOTOS, _MOST_PHOTOS)
    )
    data, test, choice = task_labels(config, system, dataset, shape, fit), None, None
    if data.labels is None and (asked := _asked(config)):
        raise InputError(f"{asked} needs labelled photos. Give their labels, or leave it out.")
    if data.labels is not None:
        choice = _classes(config, system, data, most, shape, fit)
        test = _test_split(config, data, choice.tested)
        data = _only(data, choice.tested)
    is_audited = choice or (judge_kind(config.judge) != "none" and not config.paper)
    ways = THREE_WAYS if is_audited else (Split.DISCOVER,)
    labelled = (
        np.r_[x.classes, x.labels if x.labels is not None else ()] for x in (data, test) if x
    )
    key = (data_hash, shape, repr(fit.settings), *(each.tobytes() for each in labelled))
    key += (None if data.places is None else data.places.tobytes(),)
    photos = shared(key, lambda: read_photo_set(data, shape, fit, most, test, ways))
    if choice:
        _require_in_both(photos)
    if (is_copy := photos.is_copy).any():
        names = np.array(photos.names)
        pairs = list(map("{} ({})".format, names[is_copy], names[photos.original[is_copy]]))
        logger.warning("These count once with the photo that they copy: %s.", some_of(pairs, 4))
    return Prepared(photos, data_hash, choice)


def _asked(config: ConfigDict) -> str | None:
    return next((key for key in ("ask", "data.attributes") if config[key]), None)


def _classes(
    config: ConfigDict, system: System, data: Labelled, photos: int, shape: Shape, fit: Fit
) -> Choice:
    most = config.evidence.classes or int(np.clip(photos // _PHOTOS_A_CLASS, 2, _MOST_CLASSES))
    if most * FEWEST_IN_CLASS > photos and len(np.unique(data.classes)) * FEWEST_IN_CLASS > photos:
        raise InputError(
            f"{most:,} classes need {most * FEWEST_IN_CLASS:,} photos, and the run takes "
            f"{photos:,}. Raise evidence.photos, or lower evidence.classes."
        )
    task = make_task(**config.task)
    if len(np.unique(data.classes)) > most:
        samples = read_photos(data.dataset, np.arange(_SAMPLES), shape, fit, progress=False)[0]
        task = fitted_task(task, system, config.system, samples / np.float32(255))
    if not len((choice := chosen_classes(data, most, (system, task), shape, fit)).tested):
        raise InputError(
            f"No class has the {FEWEST_IN_CLASS} photos that a verdict needs. Add photos."
        )
    return choice


def _only(data: Labelled, classes: np.ndarray) -> Labelled:
    return data._replace(groups=np.where(np.isin(data.classes, classes), data.classes, np.nan))


def _require_in_both(photos: PhotoSet) -> None:
    for split in (Split.DISCOVER, Split.CONFIRM) if photos.subjects.any() else ():
        if len(np.unique(photos.classes[photos.split == split])) < len(photos.class_labels):
            raise InputError(
                f"data.subjects leaves a class without photos to {split.name.lower()} on: one "
                "subject's photos stay together, and join the test split if any is in it. Name a "
                "column with many subjects. To test a site or a device, use data.attributes."
            )


def _require_unchanged(store: RunStore, data_hash: str, config: ConfigDict) -> None:
    """Before the photos are read and their channels learned, which takes long."""
    if (store.path / MANIFEST).exists() and store.has_results():
        stored = store.manifest().get("hashes", {}).get("data")
        if stored and stored != data_hash:
            raise InputError(
                f"{store.path} holds another run: the photos in {config.data.path}, or their "
                "labels, have changed since it began. Restore them, or choose another --workdir."
            )


def _test_split(config: ConfigDict, data: Labelled, classes: np.ndarray) -> Labelled | None:
    """Unless it lacks one of these classes, which the gate would then not test."""
    train = data.dataset
    assert data.labels is not None
    if (test := data_config.test_split_from(config, train)) is None:
        return None
    if test.attributes.keys() != train.attributes.keys() or (
        train.annotations and not test.annotations
    ):
        return None
    if data.places is not None:
        alike = (
            test.annotations
            and train.annotations
            and test.annotations.names == train.annotations.names
        )
        found = with_places(test, data.places) if alike else None
    elif train.targets:
        found = with_halves(test, middle_of(data.labels)) if test.targets else None
    else:
        labels = labelled_alike(test.labels, train.labels, data.labels)
        found = None if labels is None else Labelled(test, labels)
    return _only(found, classes) if found and np.isin(classes, found.classes).all() else None
