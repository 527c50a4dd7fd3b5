"""A candidate with a direction, "this cue favours that class", and its evidence in one split."""

import dataclasses
from typing import NamedTuple

import numpy as np

from detect_jax.audit import rules
from detect_jax.audit.candidate import Candidate, sides_of
from detect_jax.audit.hosts import Hosts
from detect_jax.audit.pairs import Pairs, hosts_of
from detect_jax.audit.rules import Effect, Labels
from detect_jax.audit.statistics import (
    Estimate,
    centred,
    closeness_of,
    edit_effect,
    observed_effect,
)
from detect_jax.audit.zero_shot import ZeroShot
from detect_jax.metrics.threshold import separation_of
from detect_jax.spaces.photos.family import Place
from detect_jax.spaces.photos.photo_set import PhotoSet, Split


class Photos(NamedTuple):
    """The user's labelled photos, and the model's answers on them."""

    dataset: PhotoSet
    hosts: Hosts
    names: ZeroShot | None = None


class _InPhotos(NamedTuple):
    effect: Estimate | None  # in one split
    pooled: Estimate | None  # in that and the earlier ones
    labels: Labels | None
    spread: float


@dataclasses.dataclass(frozen=True, eq=False)
class Hypothesis:
    candidate: Candidate
    photos: Photos | None  # if the cue can be read off them
    scores: np.ndarray | None  # [photos]
    number: int = 0  # in the order of proposal
    label: float = np.nan  # of the class that it favours
    sign: int = 1  # -1 if the cue's absence does so, which takes more than two classes
    pairs: Pairs | None = None  # of one split
    votes: tuple[str, ...] = ()
    followed: float = np.nan  # see `rules.relevance`
    cue_number: int = 0  # equal for candidates that are one cue
    known: dict = dataclasses.field(default_factory=dict)  # of the photos; its variants share it

    @classmethod
    def of(cls, candidate: Candidate, photos: Photos | None, number: int) -> "Hypothesis":
        """Turned to the class that real photos suggest."""
        scores = candidate.score(photos.dataset.pixels) if photos else None
        found = cls(candidate, None if scores is None else photos, scores, number)
        if found.photos is None:
            return found
        labels = found.photos.hosts.labels
        effects = (dataclasses.replace(found, label=x).observed(Split.DISCOVER) for x in labels)
        return found.towards(labels, np.array([each.value if each else 0.0 for each in effects]))

    def towards(self, labels: np.ndarray, effects: np.ndarray) -> "Hypothesis":
        """Of two classes both move alike, and the one that the cue's presence favours is taken."""
        best = np.argmax(effects if len(labels) == 2 else np.abs(effects))
        sign = -1 if effects[best] < 0 and len(labels) != 2 else 1
        return dataclasses.replace(self, label=labels[best], sign=sign)

    def alternatives(self) -> list["Hypothesis"]:
        labels = self.photos.hosts.labels if self.photos else [self.label]
        signs = (1,) if len(labels) == 2 else (1, -1)
        return [dataclasses.replace(self, label=x, sign=sign) for x in labels for sign in signs]

    def favoured(self, hosts: Hosts) -> int | None:
        """Its class's number among those of the hosts, if they have it."""
        return next(iter(np.flatnonzero(hosts.labels == self.label).tolist()), None)

    def way_against(self, rows: np.ndarray) -> np.ndarray:
        """[rows] of its hosts: 1 where more of the cue speaks against their class, or else -1."""
        hosts = hosts_of(self.candidate)
        return self.sign * np.where(hosts.labels[hosts.classes[rows]] == self.label, -1, 1)

    def ends_against(self) -> np.ndarray:
        """[pairs]: the end, 0 or 1, at which the cue speaks against its host's class."""
        assert self.pairs is not None
        return (self.way_against(self.pairs.rows) > 0).astype(int)

    def own_scores(self) -> np.ndarray:
        """[pairs, 2]: of each host's own class, with the cue agreeing and with it against."""
        assert self.pairs is not None
        each, against = np.arange(len(self.pairs.rows)), self.ends_against()
        own = self.pairs.scores[each, :, hosts_of(self.candidate).classes[self.pairs.rows]]
        return np.stack([own[each, 1 - against], own[each, against]], axis=1)

    def edited(self) -> Estimate | None:
        if self.pairs is None or (own := self.favoured(hosts := hosts_of(self.candidate))) is None:
            return None
        changes = self.sign * self.pairs.changes[:, own]
        return edit_effect(changes, hosts.classes[self.pairs.rows] == own)

    def observed(self, split: Split) -> Estimate | None:
        return self._in_photos(split).effect

    @property
    def sides(self) -> np.ndarray:
        """[photos]: 1 on the side that favours its class, -1 on the other, and 0 between."""
        assert self.scores is not None
        return self.sign * sides_of(self.scores)

    def groups(self, *splits: Split) -> list[np.ndarray]:
        """Four bool [photos]: where cue and label agree, and then the counter-examples."""
        assert self.photos is not None
        hosts = self.photos.hosts
        own, sides = hosts.labels[hosts.classes] == self.label, self.sides
        sides = sides * np.isin(hosts.split, splits)
        return [(own == of) & (sides == side) for of, side in ((1, 1), (0, -1), (1, -1), (0, 1))]

    def size(self, split: Split) -> float:
        return each.value if (each := self.edited() or self.observed(split)) else 0.0

    def effect(self, split: Split, risk: float) -> Effect:
        """`risk` is that of showing it wrongly.

        An edit has two chances at that: its two looks, or real images and a tie with the label.
        A wrong all-clear takes just one cue's upper bound, so that needs no share of the risk.
        """
        lines = 2 if self.candidate.hosts else 1
        own, pooled, _, spread = self._in_photos(split)
        edited = (estimate := self.edited()) and estimate.interval(risk / 2, rules.RISK / 4)
        if own is None or pooled is None:
            return Effect(edited, None)
        risks = (risk / lines, rules.RISK / lines)
        # Discovery keeps what looks strong there, so its photos can only raise an upper bound.
        high = max(pooled.interval(*risks).high, own.value)
        return Effect(edited, own.interval(*risks)._replace(high=high), spread)

    def reliance(self, split: Split, risk: float, threshold: float) -> str:
        labels = self._in_photos(split).labels
        is_edit_enough = self.candidate.cue.is_real or labels is None or labels.is_tied(risk / 2)
        may_fail = labels is not None and labels.leap and not self.candidate.cue.is_real
        return rules.reliance(self.effect(split, risk), threshold, is_edit_enough, may_fail)

    def relevance(self, split: Split) -> str:
        return rules.relevance(self.place, self._in_photos(split).labels, self.votes, self.followed)

    @property
    def place(self) -> Place:
        place, names = self.candidate.cue.place, self.photos and self.photos.names
        is_subject = place is Place.SURROUNDINGS and names and names.is_about_scenes
        return Place.SUBJECT if is_subject else place

    def closeness(self) -> float:
        """How well its score tells the model's, over all and within the classes, from -1 to 1."""
        if self.photos is None or (own := self.favoured(hosts := self.photos.hosts)) is None:
            return 0.0
        assert self.scores is not None
        rows = hosts.split == Split.DISCOVER
        both = (self.sign * self.scores[rows].clip(0, 1), hosts.scores[rows, own])
        return float(closeness_of(*both, hosts.classes[rows]))

    def observed_in(self, scores: np.ndarray, *splits: Split) -> tuple[Estimate | None, float]:
        """Its effect on the photos' `scores` [photos, classes], and their spread in a class."""
        if self.photos is None or (own := self.favoured(hosts := self.photos.hosts)) is None:
            return None, 0.0
        if sum(group.sum() for group in self.groups(*splits)[2:]) < rules.FEWEST:
            return None, 0.0
        rows = np.isin(hosts.split, splits)
        scores, classes = scores[rows, own], hosts.classes[rows]
        effect = observed_effect(scores, self.sides[rows], classes, classes == own)
        # The class that it favours and the others weigh alike here too.
        halves = (centred(scores, classes)[x] for x in (classes == own, classes != own) if x.any())
        return effect, float(np.mean([each.var() for each in halves]) ** 0.5)

    def _in_photos(self, split: Split) -> _InPhotos:
        if (key := (self.label, self.sign, split)) not in self.known:
            scores = self.photos.hosts.scores if self.photos else np.zeros(0)
            own, spread = self.observed_in(scores, split)
            pooled = self.observed_in(scores, *list(Split)[: split + 1])[0] if split else own
            self.known[key] = _InPhotos(own, pooled, self._labels(split), spread)
        return self.known[key]

    def _labels(self, split: Split) -> Labels | None:
        """They are no answers of the model, so those of earlier splits count too.

        The score's separation does not, since a learned one is fitted to the first split.
        """
        if self.photos is None or self.scores is None:
            return None
        if not (rows := (hosts := self.photos.hosts).split == split).any():
            return None
        splits = list(Split)[: split + 1]
        unclear = np.isin(hosts.split, splits) & (self.sides == 0)
        own = hosts.labels[hosts.classes] == self.label
        return Labels(
            tuple(int(group.sum()) for group in self.groups(*splits)),
            (int((unclear & own).sum()), int((unclear & ~own).sum())),
            separation_of(self.scores[rows]),
        )
