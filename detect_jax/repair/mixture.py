"""Original data and counterfactuals as one data set, labelled as the task predicts."""

import dataclasses

import numpy as np
import pyarrow as pa

from detect_jax.data import pictures
from detect_jax.data.dataset import Dataset, Labels, index_of
from detect_jax.detect.schema import column
from detect_jax.detect.suite import Suite
from detect_jax.errors import InputError
from detect_jax.tasks import Task

PAPERS_SHARE = 0.2


def labelled_for(task: Task, dataset: Dataset, path: str) -> Dataset:
    """The data with one label an image, numbered as the model's predictions are."""
    if dataset.labels is None:
        raise InputError(
            f"{path} has no labels. Give a subfolder for each class, or a label table."
        )
    values, names = dataset.labels
    if dataset.labels.are_attributes:
        if not task.yes_or_no or (len(names) > 1 and max(task.targets, default=0) >= len(names)):
            raise InputError(f"Name the one label column of {path} that is the task, in columns.")
        values = values[:, _attribute(task, names)]
    else:
        values = _class_numbers(task, names, path)[values]
    return dataclasses.replace(dataset, labels=Labels(values.astype(np.int32), task.answers))


def as_dataset(suite: Suite, cases: pa.Table, task: Task, rows: tuple[int, int] | None) -> Dataset:
    """`rows` of each image are kept: the original data lack the generator's bars."""
    paths, kept = suite.paths(cases), slice(*rows or (None,))
    labels = Labels(column(cases, "label").astype(np.int32), task.answers)

    def read(position: int) -> np.ndarray:
        return pictures.read(paths[position])[kept]

    return Dataset(read, np.arange(len(paths)), labels)


def mixed(originals: Dataset, counterfactuals: Dataset, share: float, seed: int) -> Dataset:
    """Every counterfactual once, among as many originals as make them `share` of the whole.

    With a share of 0 this is the control: as many images as the paper's share gives, all original.
    """
    assert originals.labels is not None and counterfactuals.labels is not None
    made = len(counterfactuals) if share else 0
    wanted = round(len(counterfactuals) / (share or PAPERS_SHARE)) - made
    picks = np.resize(np.random.default_rng(seed).permutation(len(originals)), wanted)

    def read(position: int) -> np.ndarray:
        if position < made:
            return counterfactuals.picture(position)
        return originals.picture(picks[position - made])

    values = np.concatenate([counterfactuals.labels.values[:made], originals.labels.values[picks]])
    return Dataset(read, np.arange(len(values)), originals.labels._replace(values=values))


def _attribute(task: Task, names: tuple[str, ...]) -> int:
    if len(names) == 1:
        return 0
    try:
        return index_of(task.answers[1], names, "attribute")
    except InputError:
        if not task.targets:
            raise
        return task.targets[0]


def _class_numbers(task: Task, names: tuple[str, ...], path: str) -> np.ndarray:
    """By name where the names fit. Else in order, which needs all of the classes."""
    try:
        return np.array([index_of(name, task.answers, "class") for name in names])
    except InputError:
        if all(name.isdecimal() for name in names) and not task.yes_or_no:
            return np.array(list(map(int, names)))
        if task.answers and len(names) != len(task.answers):
            raise InputError(
                f"{path} has the classes {', '.join(names[:12])}, and the task "
                f"{', '.join(task.answers[:12])}. Rename them, or list them in order in classes."
            ) from None
        return np.arange(len(names))
