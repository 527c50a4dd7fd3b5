"""A data set's labels, numbered as a task's predictions are."""

import numpy as np

from detect_jax.core.tasks import Task
from detect_jax.core.words import plain
from detect_jax.data.dataset import Labels


def as_predictions(labels: Labels, task: Task, outputs: int) -> np.ndarray | None:
    """By name, else by number, else in order. None if the labels are not this task's."""
    known, names = (list(map(plain, each)) for each in (task.answers, labels.names))
    if not task.classifies:
        return None
    if labels.are_attributes:
        if not task.yes_or_no:
            return None
        if known[1] in names:
            return labels.values[:, names.index(known[1])]
        target = task.targets[0] if task.targets else 0
        return labels.values[:, target % len(names)] if len(names) in (1, outputs) else None
    classes = 2 if task.yes_or_no else outputs
    if len(known) == classes and set(names) <= set(known):
        return np.array([known.index(name) for name in names])[labels.values]
    if all(name.isdecimal() and int(name) < classes for name in names):
        return np.array(list(map(int, names)))[labels.values]
    if task.yes_or_no and known[1] in names:  # that class against all others
        return (labels.values == names.index(known[1])).astype(int)
    ordered = len(names) == classes and (outputs == 1 or not task.yes_or_no)
    return labels.values if ordered else None
