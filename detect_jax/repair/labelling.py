"""The user's training and test photos, labelled as the model predicts."""

import numpy as np
from ml_collections import ConfigDict

from detect_jax.auditing.stored import has_record, open_record
from detect_jax.core import guesses, overrides
from detect_jax.core.errors import InputError
from detect_jax.core.store import RunStore
from detect_jax.data.batching import dataset_fingerprint
from detect_jax.data.config import dataset_from
from detect_jax.data.dataset import Dataset
from detect_jax.data.label_transfer import labelled_alike
from detect_jax.data.task_labels import labels_for_model
from detect_jax.repair import mixture
from detect_jax.repair.subject import Subject
from detect_jax.spaces.photos.reading import Fit, Shape
from detect_jax.suite.reopening import stored_source

_AT_ONCE = 32
_FILES = ("path", "labels", "masks")


def take_photos_of(run: RunStore, config: ConfigDict) -> None:
    """Into a config that names none, if the run was DETECT on labelled photos."""
    if config.data.path or not (
        has_record(run) and (stored := run.manifest()["config"]["data"])["path"]
    ):
        return
    for key in set(stored) & set(config.data):
        name = f"data.{key}"
        if config[name] is None or config[name] == "train":
            value = stored_source(run, name, name) if key in _FILES else stored[key]
            overrides.assign(config, name, value)
    if (open_record(run).summary["dataset"] or {}).get("has_test_split") and not config.test.path:
        for key in set(config.data) - {"split"}:  # which is the run's gate
            overrides.assign(config, f"test.{key}", config.data[key])
    guesses.note(
        f"The repair trains on the run's photos, {config.data.path}. data.path overrides this."
    )
    is_classified = run.manifest()["config"]["task"]["kind"] in ("binary", "multiclass")
    if is_classified and run.manifest()["hashes"].get("data") not in (
        None,
        dataset_fingerprint(dataset_from(config)),
    ):
        guesses.note(
            "Those photos, or their labels, have changed since the run. The repair takes them as "
            "they are now; run the audit again if the shortcut may have changed with them."
        )


def labelled_data(
    config: ConfigDict, subject: Subject, shape: Shape
) -> tuple[Dataset, Dataset | None]:
    """The test photos are None without `test.path`. The model is tried on images of `shape`."""
    data = dataset_from(config)
    originals = labelled(config, subject, shape, data, config.data.path)
    if not config.test.path:
        return originals, None
    assert originals.labels is not None
    test = dataset_from(config, "test")
    values = labelled_alike(test.labels, data.labels, originals.labels.values)
    if values is not None:
        return originals, mixture.relabelled(test, values, subject.task)
    if test.labels and test.labels.are_attributes:
        return originals, mixture.labelled_for(
            subject.task, subject.outputs, test, config.test.path
        )
    return originals, labelled(config, subject, shape, test, config.test.path)


def labelled(
    config: ConfigDict, subject: Subject, shape: Shape, dataset: Dataset, path: str
) -> Dataset:
    """With its classes matched to the model's outputs, which is tried on images of `shape`."""
    task = subject.task
    if dataset.labels is None or not config.check_labels:
        return mixture.labelled_for(task, subject.outputs, dataset, path)

    def values(images: np.ndarray) -> np.ndarray:
        return task.read(subject.system(images / np.float32(255)))

    try:
        photos = Fit(subject.preprocess).loaded(dataset, shape)
        numbers = labels_for_model(photos, task, values, _AT_ONCE, shape)
    except InputError as error:
        raise InputError(
            f"{error} A repair has the task and preprocessing of its suite; here, order the "
            "classes with data.classes, or test.classes. check_labels=false takes the labels as "
            "they are."
        ) from error
    return mixture.relabelled(dataset, numbers, task)
