"""The user's photos, measured by every cue, and drawn in chunks with their edits."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from detect_jax.auditing.record import in_gate
from detect_jax.auditing.reopened import swapper
from detect_jax.core.batches import slices
from detect_jax.core.progress import progress_bar, quietly
from detect_jax.data.dataset import Dataset
from detect_jax.repair.cues import ChannelCue, Cue, Move, RegionMove, ScoredCue, moves_of, swapped
from detect_jax.repair.examples import Chunk, Examples, Kind
from detect_jax.repair.groups import cells_of, split_evenly
from detect_jax.repair.matching import matched, matches
from detect_jax.spaces.photos.photo_set import in_turns
from detect_jax.spaces.photos.reading import Fit, Shape
from detect_jax.spaces.photos.sample import Labelled, Sample

_PIXELS_AT_ONCE, _SWEPT, _DONORS, _FEWEST_GATED = 2**22, 8, 64, 20


@dataclasses.dataclass(frozen=True)
class Photos:
    dataset: Dataset  # labelled as the model predicts, without its damaged images
    shape: Shape
    fit: Fit
    cues: Sequence[Cue]
    measures: Sequence[np.ndarray]  # [n, channels] for each cue
    gated: np.ndarray  # bool [n]: whether the replay may test a photo, its copy or its subject

    @classmethod
    def measured(
        cls, dataset: Dataset, shape: Shape, fit: Fit, cues: Sequence[Cue], gate: pa.Table
    ) -> "Photos":
        """One pass, which keeps no pixels, so that a large data set gives all its rare photos."""
        unmeasured = cls(dataset, shape, fit, cues, (), np.zeros(len(dataset), bool))
        intact, found, gated = [], [], []
        with progress_bar("Measuring the cues in the photos", len(dataset)) as advance:
            for rows in unmeasured.chunks(np.arange(len(dataset))):
                kept, sample = unmeasured.read(rows)
                intact.append(kept)
                with quietly():
                    found.append([cue.measures(sample) for cue in cues])
                gated.append(in_gate(gate, sample.pixels))
                advance(len(rows))
        measures = [np.concatenate(parts) for parts in zip(*found, strict=True)]
        dataset = dataset.subset(np.concatenate(intact))
        subjects, in_it = (
            Labelled(dataset, None).subjects(np.arange(len(dataset))),
            np.concatenate(gated),
        )
        in_it |= np.isin(subjects, subjects[in_it]) & (subjects != "")
        return cls(dataset, shape, fit, cues, measures, in_it)

    def __len__(self) -> int:
        return len(self.dataset)

    @property
    def labels(self) -> np.ndarray:
        assert self.dataset.labels is not None
        return self.dataset.labels.values

    @property
    def sides(self) -> np.ndarray:
        """[n, cues]."""
        columns = [cue.sides(each) for cue, each in zip(self.cues, self.measures, strict=True)]
        return np.array(columns, int).reshape(len(columns), len(self)).T

    @property
    def cells(self) -> np.ndarray:
        return cells_of(self.labels, self.sides)

    def favoured(self, cue: int) -> int:
        """The class that the run names, or else the one whose photos differ most in the cue."""
        if (named := self.cues[cue].favoured) is not None:
            return named
        classes, sides = np.unique(self.labels), self.sides[:, cue]
        means = np.array([sides[self.labels == each].mean() for each in classes])
        return int(classes[np.abs(means - np.median(means)).argmax()])

    def subset(self, rows: np.ndarray) -> "Photos":
        rows = np.arange(len(self))[rows]
        measures = [each[rows] for each in self.measures]
        part = {"dataset": self.dataset.subset(rows), "gated": self.gated[rows]}
        return dataclasses.replace(self, measures=measures, **part)

    def held_out(self, share: float, seed: int) -> np.ndarray:
        """Bool [n]: the gate's photos. If they lack a class, others make up the `share`."""
        if self.gated.sum() >= _FEWEST_GATED and set(self.labels[self.gated]) == set(self.labels):
            return self.gated
        held, rest = self.gated.copy(), np.flatnonzero(~self.gated)
        lacking = max(share * len(self) - held.sum(), 0) / max(len(rest), 1)
        held[rest] = split_evenly(self.cells[rest], lacking, seed)
        return held

    def read(self, rows: np.ndarray) -> tuple[np.ndarray, Sample]:
        """With those of the rows that are intact."""
        with quietly():
            return Labelled(self.dataset, None).read(rows, self.shape, self.fit)[::-1]

    def moves(self, known: Sequence[list[Move]] = ()) -> list[list[Move]]:
        """A channel's are taken from those `known`. A region's donors are always these photos."""
        found = []
        for place, (cue, sides) in enumerate(zip(self.cues, self.sides.T, strict=True)):
            if not isinstance(cue, ChannelCue):
                found.append(self._region_moves(cue, sides))
            elif known:
                found.append(known[place])
            else:
                nearest = {x: np.argsort(sides != x, kind="stable")[:_SWEPT] for x in (-1, 1)}
                samples = {side: self.read(rows)[1].pixels for side, rows in nearest.items()}
                found.append(moves_of(cue, self.measures[place], self.labels, samples))
        return found

    def count_edits(self, moves: list[list[Move]], most: int) -> int:
        return min(most, len(self)) * (any(moves) + any(self._are_real(moves)))

    def with_edits(
        self,
        moves: list[list[Move]],
        most: int,
        seed: int,
        counts: np.ndarray | None = None,
        matched_share: float = 0.0,
    ) -> Iterator[Chunk]:
        """Every photo, and `most` of them again with cues swapped.

        A region is also swapped for another of its own side, so that seams say nothing.

        Args:
            matched_share: Of the drawn edits, to be made like real photos where there are such.
        """
        random, sides, are_real = np.random.default_rng(seed), self.sides, self._are_real(moves)
        is_edited = random.permutation(len(self)) < most
        ways = self._ways(random, np.array(list(map(bool, moves)), bool))
        counts = np.ones(len(self)) if counts is None else counts
        is_edited &= ways.any(axis=1)
        photos = Examples(
            np.full(len(self), Kind.PHOTO), self.labels, sides, np.arange(len(self)), counts
        )
        edits = photos._replace(kinds=np.full(len(self), Kind.EDITED), sides=ways)
        controls = photos._replace(kinds=np.full(len(self), Kind.CONTROL), sides=-ways * are_real)
        is_swap = is_edited & controls.sides.any(axis=1)
        is_matched = is_edited & ~is_swap & (random.random(len(self)) < matched_share)
        for match in matches(self.labels, sides, ways * is_matched[:, None]):
            is_edited[match.edited] = False
            real = self.read(next(self.chunks(random.permutation(match.real))))[1].pixels
            for rows, sample in map(self.read, self.chunks(match.edited)):
                edited = swapped(sample, moves, ways[rows], (seed, rows[0]))
                yield edits.rows(rows), matched(edited, real)
        for rows, sample in map(self.read, self.chunks(np.arange(len(self)))):
            yield photos.rows(rows), sample.pixels
            for made, is_wanted in ((edits, is_edited), (controls, is_swap)):
                if len(some := rows[is_wanted[rows]]):
                    hosts = sample.rows(is_wanted[rows])
                    yield made.rows(some), swapped(hosts, moves, made.sides[some], (seed, some[0]))

    def _region_moves(self, cue: ScoredCue, sides: np.ndarray) -> list[Move]:
        """Each side's donors come from all the classes in turn."""
        rows, order = np.random.default_rng(0).permutation(len(self)), list[int]()
        for own in (rows[sides[rows] == side] for side in (-1, 1)):
            order += own[in_turns(self.labels[own])][:_DONORS].tolist()
        if cue.region is None or not order:
            return []
        rows, donors = self.read(np.array(order))
        with quietly():
            return [RegionMove(swap)] if (swap := swapper(cue.region, donors, sides[rows])) else []

    def _are_real(self, moves: list[list[Move]]) -> np.ndarray:
        return np.array([any(isinstance(x, RegionMove) for x in own) for own in moves], bool)

    def _ways(self, random: np.random.Generator, movable: np.ndarray) -> np.ndarray:
        """[n, cues]. Half swap all cues, so that none stands in for another, and half swap one."""
        pairs = zip(self.cues, self.measures, strict=True)
        ways = np.array([cue.ways(measures) for cue, measures in pairs], int)
        ways, count = ways.reshape(-1, len(self)).T * movable, movable.sum()
        picked = random.integers(2 * count or 1, size=(len(self), 1))
        return ways * ((picked == np.cumsum(movable) - 1) | (picked >= count))

    def chunks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        size = max(_PIXELS_AT_ONCE // (self.shape[0] * self.shape[1]), 1)
        return (rows[part] for part in slices(len(rows), size))
