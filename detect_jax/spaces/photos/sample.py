"""Photos as the model gets them, with all that the user has said about each."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from detect_jax.core.progress import Advance, ignore_progress
from detect_jax.core.truth import BACKGROUND, IGNORED, Truth, visible_share
from detect_jax.data.annotations import Annotations
from detect_jax.data.dataset import Dataset
from detect_jax.spaces.photos.reading import Fit, Shape, read_photos

_Found = TypeVar("_Found")


@dataclasses.dataclass(frozen=True, eq=False)
class Sample:
    pixels: np.ndarray  # uint8 [n, h, w, c]
    attributes: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    truths: np.ndarray | None = None  # [n] of `Truth`
    _found: dict[object, Any] = dataclasses.field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.pixels)

    def rows(self, rows: np.ndarray | slice) -> "Sample":
        attributes = {name: values[rows] for name, values in self.attributes.items()}
        return Sample(self.pixels[rows], attributes, truths_at(self.truths, rows))

    def once(self, find: Callable[["Sample"], _Found]) -> _Found:
        """`find(self)`, so that all the cues which one encoder sees share its pass."""
        if find not in self._found:
            self._found[find] = find(self)
        return self._found[find]

    def remember(self, find: Callable[["Sample"], _Found], found: _Found) -> None:
        self._found[find] = found


class Labelled(NamedTuple):
    """A data set in a model's terms."""

    dataset: Dataset
    labels: np.ndarray | None  # [n]: the right prediction
    groups: np.ndarray | None = None  # see `classes`
    places: np.ndarray | None = None  # the model's class for each of the annotations', or -1

    @property
    def classes(self) -> np.ndarray:
        """[n]: the label of each one's class in the audit, and NaN for one that it leaves out."""
        known = self.labels if self.groups is None else self.groups
        return np.zeros(len(self.dataset)) if known is None else known.astype(float)

    def subjects(self, rows: np.ndarray) -> np.ndarray:
        """Text [rows]; empty where a photo stands alone."""
        known, positions = self.dataset.subjects, self.dataset.positions[rows]
        return np.full(len(rows), "", object) if known is None else known[positions].astype(object)

    def read(
        self, rows: np.ndarray, shape: Shape, fit: Fit, advance: Advance = ignore_progress
    ) -> tuple[Sample, np.ndarray]:
        """With those of the rows that are intact."""
        pixels, intact = read_photos(self.dataset, rows, shape, fit, progress=False)
        advance(len(rows))
        positions, truths = self.dataset.positions[rows := rows[intact]], None
        if (known := self.dataset.annotations) is not None:
            truths = np.empty(len(rows), object)
            for at, (position, main) in enumerate(zip(positions.tolist(), rows, strict=True)):
                truths[at] = self._truth(known, position, main, shape[:2], fit)
        attributes = {name: values[positions] for name, values in self.dataset.attributes.items()}
        return Sample(pixels, attributes, truths), rows

    def _truth(
        self, known: Annotations, position: int, row: int, frame: tuple[int, int], fit: Fit
    ) -> Truth:
        bare = Truth(
            np.zeros((0, 4)), np.zeros(0, int), np.zeros(0, bool), np.zeros(frame, "i2"), -1
        )
        if not known.has(position):
            return bare
        placement = fit.placement(known.size(position), frame)
        height, width = (max(round(x), 1) for x in np.multiply(placement.extent[::-1], frame))
        mask = placement.sampled(known.mask(position, (height, width)), frame)
        if self.places is None or self.labels is None:
            return bare._replace(mask=mask)
        objects, numbers = known.objects(position), np.r_[BACKGROUND, self.places + 1, IGNORED]
        boxes, classes = placement.framed(objects.boxes), self.places[objects.classes]
        kept = (classes >= 0) & ((shown := visible_share(boxes)) > 0)
        crowd, mask = objects.crowd | (shown < 0.5), numbers[mask].astype("i2")
        return Truth(
            boxes[kept].clip(0, 1), classes[kept], crowd[kept], mask, int(self.labels[row])
        )


def joined(samples: Sequence[Sample]) -> Sample:
    if len(samples) == 1:
        return samples[0]
    names = samples[0].attributes
    truths = [each.truths for each in samples if each.truths is not None]
    return Sample(
        np.concatenate([each.pixels for each in samples]),
        {name: np.concatenate([each.attributes[name] for each in samples]) for name in names},
        np.concatenate(truths) if truths else None,
    )


def merged(samples: list[Sample], order: np.ndarray) -> Sample:
    """`joined(samples).rows(order)`. It empties the list as it goes, so no photo is held twice."""
    rest = joined([dataclasses.replace(x, pixels=x.pixels[:, :0].copy()) for x in samples])
    pixels, places = np.empty((len(order), *samples[0].pixels.shape[1:]), np.uint8), order.argsort()
    while samples:
        count = len(samples[0])
        pixels[places[:count]], places = samples.pop(0).pixels, places[count:]
    return dataclasses.replace(rest.rows(order), pixels=pixels)


def truths_at(truths: np.ndarray | None, rows: np.ndarray | slice) -> np.ndarray | None:
    return None if truths is None else truths[rows]
