"""The user's photos, measured by every cue, and drawn in chunks with their edits."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from detect_jax.audit.record import in_gate
from detect_jax.core.batches import slices
from detect_jax.core.progress import progress_bar
from detect_jax.data.dataset import Dataset
from detect_jax.repair.cues import ChannelCue, Cue, Move, moves_of, swapped
from detect_jax.repair.examples import Chunk, Examples, Kind
from detect_jax.repair.groups import cells_of, split_evenly
from detect_jax.repair.matching import matched, matches
from detect_jax.spaces.photos.reading import Fit, Shape, read_photos

_PIXELS_AT_ONCE, _SWEPT = 2**22, 8


@dataclasses.dataclass(frozen=True)
class Photos:
    dataset: Dataset  # labelled as the model predicts, without its damaged images
    shape: Shape
    fit: Fit
    cues: Sequence[Cue]
    measures: Sequence[np.ndarray]  # [n, channels] for each cue
    gated: np.ndarray  # bool [n]: whether the replay may test a photo, or a copy of it

    @classmethod
    def measured(
        cls, dataset: Dataset, shape: Shape, fit: Fit, cues: Sequence[Cue], gate: pa.Table
    ) -> "Photos":
        """One pass, which keeps no pixels, so that a large data set gives all its rare photos."""
        unmeasured = cls(dataset, shape, fit, cues, (), np.zeros(len(dataset), bool))
        intact, found, gated = [], [], []
        with progress_bar("Measuring the cues in the photos", len(dataset)) as advance:
            for rows in unmeasured._chunks(np.arange(len(dataset))):
                kept, pixels = unmeasured.read(rows)
                intact.append(kept)
                found.append([cue.measures(pixels) for cue in cues])
                gated.append(in_gate(gate, pixels))
                advance(len(rows))
        measures = [np.concatenate(parts) for parts in zip(*found, strict=True)]
        dataset = dataset.subset(np.concatenate(intact))
        return cls(dataset, shape, fit, cues, measures, np.concatenate(gated))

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
        """Bool [n]: the gate's photos, and as many others from every group as make up the share."""
        held, rest = self.gated.copy(), np.flatnonzero(~self.gated)
        lacking = max(share * len(self) - held.sum(), 0) / max(len(rest), 1)
        held[rest] = split_evenly(self.cells[rest], lacking, seed)
        return held

    def read(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the rows that are intact, and their uint8 pixels."""
        pixels, intact = read_photos(self.dataset, rows, self.shape, self.fit, progress=False)
        return rows[intact], pixels

    def moves(self) -> list[list[Move]]:
        found = []
        for cue, measures, sides in zip(self.cues, self.measures, self.sides.T, strict=True):
            nearest = {side: np.argsort(sides != side, kind="stable")[:_SWEPT] for side in (-1, 1)}
            samples = {side: self.read(rows)[1] for side, rows in nearest.items()}
            found.append(
                moves_of(cue, measures, self.labels, samples) if isinstance(cue, ChannelCue) else []
            )
        return found

    def with_edits(
        self,
        moves: list[list[Move]],
        most: int,
        seed: int,
        counts: np.ndarray | None = None,
        matched_share: float = 0.0,
    ) -> Iterator[Chunk]:
        """Every photo, and `most` of them again with cues swapped.

        Args:
            matched_share: Of the edits, to be made like real photos where there are such.
        """
        random, sides = np.random.default_rng(seed), self.sides
        is_edited = random.permutation(len(self)) < most
        ways, counts = self._ways(random), np.ones(len(self)) if counts is None else counts
        is_edited &= ways.any(axis=1)
        photos = Examples(
            np.full(len(self), Kind.PHOTO), self.labels, sides, np.arange(len(self)), counts
        )
        edits = photos._replace(kinds=np.full(len(self), Kind.EDITED), sides=ways)
        is_matched = is_edited & (random.random(len(self)) < matched_share)
        for match in matches(self.labels, sides, ways * is_matched[:, None]):
            is_edited[match.edited] = False
            real = self.read(next(self._chunks(random.permutation(match.real))))[1]
            for rows, pixels in map(self.read, self._chunks(match.edited)):
                edited = swapped(pixels, moves, ways[rows], (seed, rows[0]))
                yield edits.rows(rows), matched(edited, real)
        for rows in self._chunks(np.arange(len(self))):
            rows, pixels = self.read(rows)
            yield photos.rows(rows), pixels
            if len(some := rows[is_edited[rows]]):
                edited = swapped(pixels[is_edited[rows]], moves, ways[some], (seed, some[0]))
                yield edits.rows(some), edited

    def _ways(self, random: np.random.Generator) -> np.ndarray:
        """[n, cues]. Half swap all cues, so that none stands in for another, and half swap one."""
        pairs = zip(self.cues, self.measures, strict=True)
        ways = np.array([cue.ways(measures) for cue, measures in pairs], int)
        ways, count = ways.reshape(-1, len(self)).T, len(self.cues)
        picked = random.integers(2 * count or 1, size=(len(self), 1))
        return ways * ((picked == np.arange(count)) | (picked >= count))

    def _chunks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        size = max(_PIXELS_AT_ONCE // (self.shape[0] * self.shape[1]), 1)
        return (rows[part] for part in slices(len(rows), size))
