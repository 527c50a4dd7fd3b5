"""Accuracy by group, and the one figure that recipes are compared by."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from detect_jax.repair.examples import Examples, Kind

KINDS = ("real", "edited", "mirrored")
_FEW = 10  # images of one kind in a group, which count half as much as many would
_TELLING = 30  # counter-examples. Fewer cannot show even a gain of 25 points
_RESAMPLES = 1000
ONE_ERROR = 16  # the percentile that is a standard error below an estimate


class Group(NamedTuple):
    """One side of a cue, in the class that it favours or in the others. Bool [n] each."""

    cue: int
    favoured: bool
    side: int
    real: np.ndarray
    edited: np.ndarray
    mirrored: np.ndarray

    @property
    def agrees(self) -> bool:
        """Equal for a cue's two usual groups, and for its two groups of counter-examples."""
        return self.favoured == (self.side > 0)


class Scorer:
    def __init__(self, examples: Examples, favoured: Sequence[int]) -> None:
        self.examples, self.favoured, self.photos = examples, favoured, examples.are(Kind.PHOTO)
        self.cases, edits = examples.are(Kind.SWAPPED, Kind.CASE), examples.are(Kind.EDITED)
        mirrored = examples.are(Kind.MIRRORED)
        self.groups = [
            Group(cue, own, side, rows & self.photos, rows & edits, rows & mirrored)
            for cue, label in enumerate(favoured)
            for own in (True, False)
            for side in (-1, 1)
            for rows in [((examples.labels == label) == own) & (examples.sides[:, cue] == side)]
        ]

    def accuracy(self, hits: np.ndarray) -> float:
        """On the photos as they are."""
        return float(hits[self.photos].mean())

    @property
    def is_too_small(self) -> bool:
        """Whether a cue has no edit, and too few counter-examples for any gain to show.

        Without a measured cue, the suite's cases are all that can show one.
        """
        if not self.groups:
            return bool(0 < self.cases.sum() < _TELLING)
        return any(
            not any(each.edited.any() for each in four) and _rarer(four, "real").sum() < _TELLING
            for four in self._by_cue
        )

    @property
    def _by_cue(self) -> list[list[Group]]:
        return [self.groups[at : at + 4] for at in range(0, len(self.groups), 4)]

    def owed_to_cues(self, hits: np.ndarray) -> float:
        """The accuracy that would go if the cues were against the label in half of the photos."""
        rare = (_rarer(four, kind) for four in self._by_cue for kind in ("real", "mirrored"))
        against = (self.examples.are(Kind.EDITED), self.cases, *rare)
        least = min((hits[rows].mean() for rows in against if rows.sum() >= _FEW), default=1)
        return max(self.accuracy(hits) - float(least), 0) / 2

    def worst_groups(self, hits: np.ndarray, draws: np.ndarray | None = None) -> np.ndarray:
        """[draws, cues], and a last column for the suite's cases if there are any.

        Real, edited and mirrored photos count alike, however many there are: a model knows its rare
        training photos by heart, and edits are not quite real. Only a handful counts for less.
        A group of a few images is filled up with the others that go with the label as it does, and
        those with all of the cue's, so that no single photo is the worst group.
        """
        weights = np.ones((1, len(hits))) if draws is None else draws

        def share(rows: np.ndarray) -> np.ndarray:
            counts = weights[:, rows].sum(axis=1)
            return np.where(counts, weights[:, rows] @ hits[rows] / counts.clip(1), np.nan)

        def blended(some: Sequence[Group], otherwise: np.ndarray | None = None) -> np.ndarray:
            kinds = np.any([(each.real, each.edited, each.mirrored) for each in some], axis=0)
            shares = np.array(list(map(share, kinds)))
            trust = [[rows.sum() / (rows.sum() + _FEW)] for rows in kinds] * ~np.isnan(shares)
            total = trust.sum(axis=0)
            own = np.where(total, np.nansum(trust * shares, axis=0) / total.clip(1e-9), np.nan)
            lacking = max(1 - kinds[:2].sum() / _FEW, 0)
            return own if otherwise is None else own + lacking * (otherwise - own)

        def filled(four: Sequence[Group]) -> list[np.ndarray]:
            whole = blended(four)
            alike = {
                agrees: blended([x for x in four if x.agrees == agrees], whole)
                for agrees in (True, False)
            }
            return [blended([each], alike[each.agrees]) for each in four]

        sets = list(map(filled, self._by_cue))
        if self.cases.any():
            labels = self.examples.labels
            sets.append([share(self.cases & (labels == x)) for x in np.unique(labels[self.cases])])
        return np.nan_to_num(np.stack([np.fmin.reduce(each) for each in sets], axis=1))

    def score(self, hits: np.ndarray) -> float:
        return float(self.worst_groups(hits).mean())

    def resampled_gains(self, hits: np.ndarray, others: np.ndarray) -> np.ndarray:
        """As `worst_groups`. Images are resampled with their counterfactuals."""
        kept, source = np.unique(self.examples.sources, return_inverse=True)
        evenly = np.full(len(kept), 1 / len(kept))
        draws = np.random.default_rng(0).multinomial(len(kept), evenly, _RESAMPLES)[:, source]
        return self.worst_groups(hits, draws) - self.worst_groups(others, draws)

    def gain(self, hits: np.ndarray, others: np.ndarray) -> list[float]:
        """In score, with a 95% interval."""
        gains = self.resampled_gains(hits, others).mean(axis=1)
        return [self.score(hits) - self.score(others), *np.percentile(gains, (2.5, 97.5)).tolist()]

    def leads(self, hits: np.ndarray, others: np.ndarray) -> bool:
        """By a standard error, which is enough to choose by."""
        return bool(np.percentile(self.resampled_gains(hits, others).mean(axis=1), ONE_ERROR) > 0)

    def beats(self, hits: np.ndarray, others: np.ndarray) -> bool:
        """By a higher score, which is clear in itself or in the counterfactuals.

        On photos that a model was trained on, only those show its shortcut.
        """
        gain, least, _ = self.gain(hits, others)
        swapped = self.cases | self.examples.are(Kind.EDITED)
        by_source = np.unique(self.examples.sources[swapped], return_inverse=True)[1]
        mended = np.bincount(by_source, hits[swapped].astype(int) - others[swapped])
        return bool(gain > 0 and (least > 0 or mended.sum() > 2 * np.linalg.norm(mended)))

    def figures(self, hits: np.ndarray) -> dict[str, Any]:
        """For the summary. A tally is the right answers, and the images."""

        def tally(rows: np.ndarray) -> list[int]:
            return [int(hits[rows].sum()), int(rows.sum())]

        groups = [{kind: tally(getattr(each, kind)) for kind in KINDS} for each in self.groups]

        def worst(kind: str) -> list[int] | None:
            """None while a rare group is too small to tell, even together with its like."""
            found = []
            for at, (right, count) in enumerate(each[kind] for each in groups):
                more = groups[at ^ 3][kind] if count < _FEW else (0, 0)
                found.append([right + more[0], count + more[1]])
            is_told = found and min(count for _, count in found) >= _FEW
            return min(found, key=lambda each: each[0] / each[1]) if is_told else None

        return {
            "original": self.accuracy(hits),
            "generated": float(hits[self.cases].mean()) if self.cases.any() else None,
            "worst_group": worst("real"),
            "worst_edited": worst("edited"),
            "groups": groups,
            "score": self.score(hits),
        }


def _rarer(four: Sequence[Group], kind: str) -> np.ndarray:
    """Bool [n]: a cue's counter-examples of one of `KINDS`."""
    halves = ([getattr(x, kind) for x in four if x.agrees == agrees] for agrees in (True, False))
    return min((np.any(each, axis=0) for each in halves), key=np.sum)
