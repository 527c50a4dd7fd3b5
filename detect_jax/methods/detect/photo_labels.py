"""The kind of task that photos and a model make, and the labels as the model predicts them."""

import numpy as np
from ml_collections import ConfigDict

from detect_jax.core import guesses
from detect_jax.core.batches import slices
from detect_jax.core.errors import InputError
from detect_jax.core.task_settings import make_task
from detect_jax.core.words import some_of
from detect_jax.data.dataset import Dataset, Labels, fixed_order
from detect_jax.data.task_labels import matched_labels, rows_to_check
from detect_jax.spaces.photos.album import FEWEST_IN_CLASS
from detect_jax.spaces.photos.reading import Fit, Shape, read_photos
from detect_jax.systems.config import fitted_task
from detect_jax.systems.system import System

_CHECKED_ON, _SAMPLES = 200, 16


def task_labels(
    config: ConfigDict, system: System, dataset: Dataset, shape: Shape, fit: Fit
) -> np.ndarray | None:
    """[n], or None if they cannot give a verdict.

    Also writes the task's kind and class names into a config that leaves them open.
    """
    given = dataset.labels
    rows = rows_to_check(given, _CHECKED_ON) if given else fixed_order(len(dataset))[:_SAMPLES]
    photos, intact = read_photos(dataset, rows, shape, fit)
    outputs = system(photos[:_SAMPLES] / np.float32(255))
    _settle_task(config, system, outputs, given)
    if given is None or config.task.kind in ("detection", "regression"):
        return None
    if not given.are_attributes and config.task.target is None:
        counts = np.bincount(given.values, minlength=len(given.names))
        _require_enough(dict(zip(given.names, counts, strict=True)))
    labels = _checked_labels(config, system, given, photos, rows[intact])
    task = make_task(**config.task)
    present = [0, 1] if task.yes_or_no else np.unique(labels)
    _require_enough({task.describe(each): np.sum(labels == each) for each in present})
    return labels


def _settle_task(
    config: ConfigDict, system: System, outputs: np.ndarray, labels: Labels | None
) -> None:
    """The default kind, `binary`, gives way where only one other reading fits."""
    task, count = config.task, outputs[0].size
    names_all = labels and labels.are_attributes and len(labels.names) == count
    if task.class_names is None:
        task.class_names = system.class_names or (labels.names if labels and names_all else None)
    if task.kind != "binary" or count == 1:
        return
    if np.squeeze(outputs[0]).ndim > 1:
        task.kind, why = "detection", f"the model's output is a table, {outputs.shape[1:]}"
    elif task.target is None and labels and not labels.are_attributes:
        task.kind, why = "multiclass", "each photo has one class, and the model several outputs"
    else:
        return
    guesses.note(f"The task is taken to be {task.kind}: {why}. task.kind overrides this.")


def _checked_labels(
    config: ConfigDict, system: System, given: Labels, photos: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """As the task's predictions. The model is tried on the uint8 `photos`, which are `rows`."""
    samples = photos[:_SAMPLES] / np.float32(255)
    task = fitted_task(make_task(**config.task), system, config.system, samples)
    batches = (photos[part] / np.float32(255) for part in slices(len(photos), _SAMPLES))
    values = np.concatenate([task.read(system(batch)) for batch in batches])
    labels = matched_labels(given, task, values, rows)
    if config.task.class_names is None and not given.are_attributes:
        pairs = np.unique(np.stack([labels, given.values], axis=1), axis=0)
        # One logit of several has no name for its other side.
        if len(pairs) == (2 * (not task.targets) if task.yes_or_no else values.shape[1]):
            config.task.class_names = tuple(given.names[index] for index in pairs[:, 1])
    return labels


def _require_enough(counts: dict[str, int]) -> None:
    if len(counts) < 2:
        raise InputError(
            f"All the photos are of the class {some_of(list(counts))}. Give photos of at least two "
            "classes, in a folder each."
        )
    if few := [f"{name} ({count})" for name, count in counts.items() if count < FEWEST_IN_CLASS]:
        raise InputError(
            f"Too few photos in {some_of(few)}: a verdict needs {FEWEST_IN_CLASS} in each class, "
            "and some hundreds to be sure. Add photos, or leave the class out with data.classes."
        )
