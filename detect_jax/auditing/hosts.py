"""Unedited images in the three splits, real or generated, with the model's answers on them."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from detect_jax.auditing.statistics import centred, class_gaps
from detect_jax.core.batches import slices
from detect_jax.core.truth import Truth
from detect_jax.spaces.photos.photo_set import Split, in_turns
from detect_jax.spaces.photos.sample import truths_at
from detect_jax.suite import schema
from detect_jax.suite.harness import Harness

UNUSED = -1  # in place of a split: a copy, or an image without a usable answer
_PIXELS_AT_ONCE, _PER_SHARD = 2**22, 1024
_SKILL_LEFT = 2 / 3  # of the accuracy above chance


@dataclasses.dataclass(frozen=True)
class Images:
    name: str
    number: np.ndarray  # [n]: each one's seed in the run's tables
    split: np.ndarray  # [n]
    shape: tuple[int, int, int]
    read: Callable[[np.ndarray], np.ndarray]  # rows to uint8 [n, h, w, c]
    given_labels: np.ndarray | None  # [n], as the task's predictions
    _: dataclasses.KW_ONLY
    given_classes: np.ndarray | None = None  # [n]: its class's label, where that is not its own
    units: np.ndarray | None = None  # [n]: equal for images that count as one
    truths: np.ndarray | None = None  # [n] of `Truth`

    def units_of(self, rows: np.ndarray | slice) -> np.ndarray:
        return (self.number if self.units is None else self.units)[rows]

    def parts(self, count: int) -> Iterator[slice]:
        """Of that many images, as many at a time as memory allows."""
        return slices(count, max(_PIXELS_AT_ONCE // (self.shape[0] * self.shape[1]), 1))


@dataclasses.dataclass(frozen=True)
class Hosts(Images):
    """Without labels, the model's own answers are the classes."""

    values: np.ndarray  # [n, outputs], as the task reads them
    classes: np.ndarray  # [n], counting `labels`
    labels: np.ndarray  # [classes]: the prediction that stands for each
    members: np.ndarray  # bool [n, classes]: its own, and those of any other objects in it
    scores: np.ndarray  # [n, classes]: the task's per-example score, in `gaps`
    gaps: np.ndarray  # [classes]: how far the model puts each class from the others
    predictions: np.ndarray  # [n]; NaN where the answer is not finite
    correct: np.ndarray  # bool [n]
    reflected: "Hosts | None" = None  # the answers on their mirror images; see `with_reflections`

    @functools.cached_property
    def mirrored(self) -> bool:
        """Whether there are two classes, and what favours one speaks as much against the other."""
        sums = self.scores @ self.gaps
        return len(self.labels) == 2 and bool(np.nanmax(np.abs(sums)) < 0.01 * self.gaps[0])

    def tally(self, rows: np.ndarray) -> dict[str, int]:
        """Of the images in a bool [n], as the record counts them."""
        return {
            "photos": int(rows.sum()),
            "subjects": len(np.unique(self.units_of(rows))),
            "correct": int(self.correct[rows].sum()),
        }

    def of_class(self, label: float) -> np.ndarray:
        """Bool [n]."""
        return self.members @ (self.labels == label)

    def rows(self, split: Split, favoured: int | None = None) -> np.ndarray:
        """The classes take turns, or else the `favoured` one and the others do."""
        rows = np.flatnonzero(self.split == split)
        rows = rows[in_turns(self.units_of(rows))]
        rows = rows[in_turns(self.classes[rows])]
        return rows if favoured is None else rows[in_turns(self.members[rows, favoured])]


def observe(harness: Harness, images: Images) -> Hosts:
    task, every = harness.task, np.arange(len(images.number))

    def asked(rows: np.ndarray) -> pa.Table:
        values = [
            harness.ask(images.read(some) / np.float32(255), truths_at(images.truths, some))
            for some in map(rows.__getitem__, images.parts(len(rows)))
        ]
        return pa.table({"values": list(np.concatenate(values))})

    work = {
        f"{images.name}-{images.number[part.start]}-{part.stop - part.start}": functools.partial(
            asked, every[part]
        )
        for part in slices(len(every), _PER_SHARD)
    }
    tables = harness.once_each("unedited", "Asking about unedited images", work)
    values = schema.matrix(pa.concat_tables(tables), "values")
    predictions, given = predictions_of(harness, values), images.given_labels
    usable, known = np.isfinite(predictions), images.given_classes
    if (known := given if known is None else known) is None:
        known = predictions if task.classifies else np.ones(len(values))
        usable &= task.testable(values)
        # The gap of a class is measured where candidates are chosen.
        usable &= np.isin(known, known[usable & (images.split == Split.DISCOVER)])
    labels = np.unique(known[usable]) if usable.any() else np.ones(1)
    classes, split = np.searchsorted(labels, known).clip(0, len(labels) - 1), images.split.copy()
    split[~usable] = UNUSED
    members = classes[:, None] == np.arange(len(labels))
    if task.needs_truth and images.truths is not None:
        members |= [np.isin(labels, each.classes[~each.crowd]) for each in images.truths]
    scores, chosen_on = task.class_margins(values, labels), split == Split.DISCOVER
    gaps = class_gaps(scores[chosen_on], members[chosen_on]) if chosen_on.any() else np.ones(1)
    if given is not None and not task.classifies:
        scores = _beyond(scores, centred(given, classes), classes, chosen_on)
    return Hosts(
        **vars(dataclasses.replace(images, split=split)),
        values=values,
        classes=classes,
        labels=labels,
        members=members,
        scores=scores / gaps,
        gaps=gaps,
        predictions=predictions,
        correct=task.agrees(predictions, labels[classes] if given is None else given),
    )


def with_reflections(harness: Harness, hosts: Hosts) -> Hosts:
    """A model knows its training photos by heart, and falls back on its cues in mirror images.

    They are left out if it does as well on them, and where a mirror changes the answer, as it does
    for writing.
    """
    if hosts.given_labels is None:
        return hosts
    known = {x.name: getattr(hosts, x.name) for x in dataclasses.fields(Images)}
    known |= {"name": f"{hosts.name}-reflected", "read": lambda x: hosts.read(x)[:, :, ::-1]}
    if hosts.truths is not None:
        known["truths"] = np.fromiter(map(Truth.mirrored, hosts.truths), object)
    theirs, rows = observe(harness, Images(**known)), hosts.split == Split.DISCOVER
    if not rows.any() or (theirs.split != hosts.split).any():
        return hosts

    def accuracy(each: Hosts) -> float:
        """A regression has no chance level but that of its two halves."""
        halves = (each.scores[rows] - each.scores[rows].mean(axis=0)).argmax(axis=1)
        return np.mean(
            each.correct[rows] if harness.task.classifies else halves == each.classes[rows]
        )

    mirrored, usual = accuracy(theirs), accuracy(hosts)
    is_telling = mirrored < usual and mirror_keeps_labels(mirrored, usual, len(hosts.labels))
    return dataclasses.replace(hosts, reflected=theirs) if is_telling else hosts


def mirror_keeps_labels(mirrored: float, usual: float, classes: int) -> bool:
    """From a model's accuracy on mirror images, and on the photos themselves."""
    return mirrored - 1 / classes >= _SKILL_LEFT * (usual - 1 / classes)


def _beyond(
    scores: np.ndarray, within: np.ndarray, classes: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Less what follows the labelled value `within` [n] its half, which a cue may go with too."""
    slopes = (
        within[rows] @ centred(scores[rows], classes[rows]) / (within[rows] @ within[rows] + 1e-9)
    )
    return scores - np.outer(within, slopes)


def predictions_of(harness: Harness, values: np.ndarray) -> np.ndarray:
    """[n], with NaN where the model's values are not finite."""
    task = harness.task
    return np.where(np.isnan(task.certainty(values)), np.nan, task.predict(values))
