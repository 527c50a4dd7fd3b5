"""Original data and counterfactuals as one data set, labelled as the task predicts."""

import dataclasses

import numpy as np
import pyarrow as pa

from detect_jax.core.errors import InputError
from detect_jax.core.tasks import Task
from detect_jax.data import png
from detect_jax.data.batching import first_intact
from detect_jax.data.dataset import Dataset, Labels
from detect_jax.data.task_labels import as_predictions
from detect_jax.suite.schema import column
from detect_jax.suite.stored import Suite

PAPERS_SHARE = 0.2


def labelled_for(task: Task, outputs: int, dataset: Dataset, path: str) -> Dataset:
    """The data with one label an image, numbered by name, number or order, unchecked."""
    if dataset.labels is None:
        raise InputError(
            f"{path} has no labels. Give a subfolder for each class, or a label table."
        )
    if (values := as_predictions(dataset.labels, task, outputs)) is None:
        raise InputError(
            f"The labels of {path} ({', '.join(dataset.labels.names[:12])}) do not fit the model's "
            f"{', '.join(task.answers[:12]) or 'outputs'}. Rename them, or pick them in order with "
            "the section's classes or columns."
        )
    return relabelled(dataset, values, task)


def relabelled(dataset: Dataset, values: np.ndarray, task: Task) -> Dataset:
    return dataclasses.replace(dataset, labels=Labels(values.astype(np.int32), task.answers))


def as_dataset(
    suite: Suite, cases: pa.Table, task: Task, rows: tuple[int, int] | None, key: str = "image"
) -> Dataset:
    """`rows` of each image are kept: the original data lack the generator's bars."""
    paths, kept = suite.paths(cases, key), slice(*rows or (None,))
    labels = Labels(column(cases, "label").astype(np.int32), task.answers)

    def read(position: int) -> np.ndarray:
        return png.read_bytes(paths[position])[kept]

    return Dataset(read, np.arange(len(paths)), labels)


def mixed(originals: Dataset, counterfactuals: Dataset, share: float, seed: int) -> Dataset:
    """Every counterfactual once, among as many originals as make them `share` of the whole.

    With a share of 0 this is the control: as many images as the paper's share gives, all original.
    """
    assert originals.labels is not None and counterfactuals.labels is not None
    made = len(counterfactuals) if share else 0
    wanted = round(len(counterfactuals) / (share or PAPERS_SHARE)) - made
    picks = np.resize(np.random.default_rng(seed).permutation(len(originals)), wanted)
    picks = np.array([first_intact(originals, int(pick))[0] for pick in picks], np.int64)

    def read(position: int) -> np.ndarray:
        if position < made:
            return counterfactuals.picture(position)
        return originals.picture(picks[position - made])

    values = np.concatenate([counterfactuals.labels.values[:made], originals.labels.values[picks]])
    return Dataset(read, np.arange(len(values)), originals.labels._replace(values=values))
