"""What a repair learns from, chooses on and is tested on: photos, edits and the suite's cases."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from detect_jax.core.batches import slices
from detect_jax.core.errors import InputError
from detect_jax.repair import groups
from detect_jax.repair.counterfactuals import Counterfactuals, read_cases
from detect_jax.repair.cues import Move
from detect_jax.repair.drawing import Drawn
from detect_jax.repair.examples import Chunk, Examples, Kind
from detect_jax.repair.photos import Photos
from detect_jax.repair.views import count_views, views
from detect_jax.suite.schema import column
from detect_jax.suite.stored import Suite

_VALIDATION_SHARE = 0.15
_MATCHED_SHARE = 0.5  # of the training edits. Those that choose and test are never matched
_FEWEST_PHOTOS = 20
_CASES_AT_ONCE = 64


class Limits(NamedTuple):
    photos: int
    counterfactuals: int  # edited photos, and as many of the suite's cases


@dataclasses.dataclass(frozen=True)
class Part:
    photos: Photos
    counts: np.ndarray  # how many photos of the data each stands for
    moves: list[list[Move]]
    suite: Suite
    cases: pa.Table
    drawn: Drawn | None
    rows: tuple[int, int] | None  # of the cases' images, without the generator's bars
    most_edits: int
    is_training: bool
    seed: int
    mirrors: bool

    def __len__(self) -> int:
        edits = self.photos.count_edits(self.moves, self.most_edits)
        more = count_views(self.photos, self.mirrors, self.is_training)
        more += 2 * len(self.drawn.labels) if self.drawn else 0
        return len(self.photos) + edits + more + len(self.cases) + len(self._seeds())

    def chunks(self) -> Iterator[Chunk]:
        real = self.photos.with_edits(
            self.moves, self.most_edits, self.seed, self.counts, _MATCHED_SHARE * self.is_training
        )
        is_swap = column(self.cases, "oracle") == "confidence"
        return itertools.chain(
            real,
            views(self.photos, self.counts, self.mirrors, self.is_training),
            self.drawn.chunks(len(self.moves)) if self.drawn else (),
            self._generated(self.cases, "image", np.where(is_swap, Kind.SWAPPED, Kind.CASE)),
            self._generated(seeds := self._seeds(), "original", np.full(len(seeds), Kind.SEED)),
        )

    def _seeds(self) -> pa.Table:
        """One case of each seed whose label its cases share."""
        swaps = self.cases.filter(column(self.cases, "oracle") == "confidence")
        return swaps.take(np.unique(column(swaps, "original"), return_index=True)[1])

    def _generated(self, cases: pa.Table, name: str, kinds: np.ndarray) -> Iterator[Chunk]:
        labels, sides = (
            column(cases, "label").astype(int),
            np.zeros((len(cases), len(self.moves)), int),
        )
        # By file, since a run and its child number their seeds alike.
        known = np.unique(column(self.cases, "original"))
        sources = -1 - np.searchsorted(known, column(cases, "original"))
        examples = Examples(kinds, labels, sides, sources, np.ones(len(cases)))
        for part in slices(len(cases), _CASES_AT_ONCE):
            fitting = (self.rows, self.photos.fit, self.photos.shape)
            images = read_cases(self.suite, cases[part], name, *fitting)
            yield examples.rows(np.arange(len(cases))[part]), images


class Material(NamedTuple):
    training: Part
    validation: Part
    test: Part


def split_photos(photos: Photos, test: Photos | None, share: float, seed: int) -> list[Photos]:
    """For training, validation and the test. Each group of `photos` is spread evenly."""
    if len(photos) < _FEWEST_PHOTOS:
        raise InputError(
            f"A repair needs {_FEWEST_PHOTOS} photos, and is better with hundreds of each class; "
            f"data.path has {len(photos)}."
        )
    if test is None:
        share = float(np.clip(share, 2 / len(photos), 1 - 10 / len(photos)))
        is_test = photos.held_out(share, seed)
        photos, test = photos.subset(~is_test), photos.subset(is_test)
    if len(photos := photos.subset(~photos.gated)) < _FEWEST_PHOTOS // 2:
        raise InputError(
            "Nearly all photos in data.path are those that the replay tests, and a repair never "
            "trains on them. Give the model's training photos."
        )
    decides = groups.split_evenly(photos.cells, _VALIDATION_SHARE, seed + 1)
    return [photos.subset(~decides), photos.subset(decides), test]


def material(
    photos: list[Photos],
    suite: Suite,
    cases: Counterfactuals,
    drawn: Drawn | None,
    rows: tuple[int, int] | None,
    limits: Sequence[Limits],
    seed: int,
    mirrors: bool,
) -> Material:
    """`limits` are those of training, and of each of the other two parts.

    Args:
        mirrors: Whether a photo's mirror image has its label.
    """
    moves, parts = photos[0].moves(), []
    for place, (own, made) in enumerate(zip(photos, cases, strict=True)):
        most = limits[place > 0]
        # Only training can weigh a photo by how many it stands for.
        cells = np.zeros(len(own), int) if place else own.cells
        kept, counts = groups.at_most(cells, most.photos, seed)
        some = np.sort(np.random.default_rng(seed).permutation(len(made))[: most.counterfactuals])
        fresh = None if place or not drawn else Drawn(*(x[: most.counterfactuals] for x in drawn))
        made_from = (own.moves(moves) if place else moves, suite, made.take(some), fresh, rows)
        editing = (most.counterfactuals, place == 0, seed + place, mirrors)
        parts.append(Part(own.subset(kept), counts, *made_from, *editing))
    return Material(*parts)
