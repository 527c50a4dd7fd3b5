"""Unedited images in the three splits, real or generated, with the model's answers on them."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from detect_jax.audit.statistics import class_gaps
from detect_jax.core.batches import slices
from detect_jax.spaces.photos.photo_set import Split, in_turns
from detect_jax.suite import schema
from detect_jax.suite.harness import Harness

UNUSED = -1  # in place of a split: a copy, or an image without a usable answer
_PIXELS_AT_ONCE, _PER_SHARD = 2**22, 1024


@dataclasses.dataclass(frozen=True)
class Images:
    name: str
    number: np.ndarray  # [n]: each one's seed in the run's tables
    split: np.ndarray  # [n]
    shape: tuple[int, int, int]
    read: Callable[[np.ndarray], np.ndarray]  # rows to uint8 [n, h, w, c]
    given_labels: np.ndarray | None  # [n], as the task's predictions

    def parts(self, count: int) -> Iterator[slice]:
        """Of that many images, as many at a time as memory allows."""
        return slices(count, max(_PIXELS_AT_ONCE // (self.shape[0] * self.shape[1]), 1))


@dataclasses.dataclass(frozen=True)
class Hosts(Images):
    """Without labels, the model's own answers are the classes."""

    values: np.ndarray  # [n, outputs], as the task reads them
    classes: np.ndarray  # [n], counting `labels`
    labels: np.ndarray  # [classes]: the prediction that stands for each
    scores: np.ndarray  # [n, classes]: the task's per-example score, in `gaps`
    gaps: np.ndarray  # [classes]: how far the model puts each class from the others
    predictions: np.ndarray  # [n]; NaN where the answer is not finite

    @property
    def correct(self) -> np.ndarray:
        return self.predictions == self.labels[self.classes]

    def rows(self, split: Split, favoured: int | None = None) -> np.ndarray:
        """The classes take turns, or else the `favoured` one and the others do."""
        rows = np.flatnonzero(self.split == split)
        rows = rows[in_turns(self.classes[rows])]
        return rows if favoured is None else rows[in_turns(self.classes[rows] == favoured)]


def observe(harness: Harness, images: Images) -> Hosts:
    task, every = harness.task, np.arange(len(images.number))

    def asked(rows: np.ndarray) -> pa.Table:
        batches = (images.read(rows[part]) / np.float32(255) for part in images.parts(len(rows)))
        return pa.table({"values": list(np.concatenate(list(map(harness.ask, batches))))})

    work = {
        f"{images.name}-{images.number[part.start]}-{part.stop - part.start}": functools.partial(
            asked, every[part]
        )
        for part in slices(len(every), _PER_SHARD)
    }
    tables = harness.once_each("unedited", "Asking about unedited images", work)
    values = schema.matrix(pa.concat_tables(tables), "values")
    predictions, known = predictions_of(harness, values), images.given_labels
    usable = np.isfinite(predictions)
    if known is None:
        known = predictions if task.classifies else np.ones(len(values))
        usable &= task.testable(values)
        # The gap of a class is measured where candidates are chosen.
        usable &= np.isin(known, known[usable & (images.split == Split.DISCOVER)])
    labels = np.unique(known[usable]) if usable.any() else np.ones(1)
    classes, split = np.searchsorted(labels, known).clip(0, len(labels) - 1), images.split.copy()
    split[~usable] = UNUSED
    scores, chosen_on = task.class_margins(values, labels), split == Split.DISCOVER
    gaps = class_gaps(scores[chosen_on], classes[chosen_on]) if chosen_on.any() else np.ones(1)
    return Hosts(
        **vars(dataclasses.replace(images, split=split)),
        values=values,
        classes=classes,
        labels=labels,
        scores=scores / gaps,
        gaps=gaps,
        predictions=predictions,
    )


def predictions_of(harness: Harness, values: np.ndarray) -> np.ndarray:
    """[n], with NaN where the model's values are not finite."""
    task = harness.task
    return np.where(np.isnan(task.certainty(values)), np.nan, task.predict(values))
