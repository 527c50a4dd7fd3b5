"""A candidate with a direction, "this cue favours that class", and its evidence in one split."""

import dataclasses
from typing import NamedTuple

import numpy as np

from detect_jax.auditing import rules
from detect_jax.auditing.candidate import Candidate, degrees_of, four_groups, sides_of
from detect_jax.auditing.hosts import Hosts
from detect_jax.auditing.pairs import Pairs, hosts_of
from detect_jax.auditing.record import WORDS
from detect_jax.auditing.rules import Edit, Effect, Labels
from detect_jax.auditing.statistics import (
    GOES_WITH,
    Estimate,
    closeness_of,
    correlations,
    observed_effect,
    spread_within,
)
from detect_jax.auditing.zero_shot import ZeroShot
from detect_jax.metrics.threshold import DISTINCT, separation_of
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
    sign: int = 1  # -1 if the cue's absence does so, unless two classes mirror each other
    pairs: Pairs | None = None  # of one split
    look: float = 1 / 2  # the share of its edit's risk that this look at the pairs may spend
    votes: tuple[str, ...] = ()
    followed: float = np.nan  # see `rules.relevance`
    cue_number: int = 0  # equal for candidates that are one cue
    known: dict = dataclasses.field(default_factory=dict)  # of the photos; its variants share it

    @classmethod
    def of(cls, candidate: Candidate, photos: Photos | None, number: int) -> "Hypothesis":
        """Turned to the class that real photos suggest."""
        scores = candidate.score(photos.dataset.sample) if photos else None
        scores = None if scores is None else np.nan_to_num(scores, nan=0.5)
        found = cls(candidate, None if scores is None else photos, scores, number)
        if found.photos is None:
            return found
        hosts = found.photos.hosts
        ways = (dataclasses.replace(found, label=x) for x in hosts.labels)
        effects = (each.observed(Split.DISCOVER) for each in ways)
        found = found.towards(hosts, np.array([each.value if each else 0.0 for each in effects]))
        seen = found.observed(Split.DISCOVER)
        if candidate.hosts or (seen and seen.interval(rules.RISK, 0.5).low > 0):
            return found
        # Otherwise chance would choose, and a model learns what goes with its labels.
        assert scores is not None
        rows = hosts.split == Split.DISCOVER
        ties = correlations(hosts.members[rows] * 1.0, scores[rows])
        return found if np.abs(ties).max() < GOES_WITH else found.towards(hosts, ties)

    def towards(self, hosts: Hosts, effects: np.ndarray) -> "Hypothesis":
        """Of two classes both move alike, and the one that the cue's presence favours is taken.

        Of more, what raises one lowers the margins of all, but moves its own the furthest.
        """
        sizes = np.abs(effects)
        best = np.argmax(
            effects if hosts.mirrored else sizes * hosts.gaps * (sizes >= sizes.max() / 2)
        )
        sign = -1 if effects[best] < 0 and not hosts.mirrored else 1
        return dataclasses.replace(self, label=hosts.labels[best], sign=sign)

    def alternatives(self) -> list["Hypothesis"]:
        labels = self.photos.hosts.labels if self.photos else [self.label]
        signs = (1,) if self.photos and self.photos.hosts.mirrored else (1, -1)
        return [dataclasses.replace(self, label=x, sign=sign) for x in labels for sign in signs]

    def favoured(self, hosts: Hosts) -> int | None:
        """Its class's number among those of the hosts, if they have it."""
        return next(iter(np.flatnonzero(hosts.labels == self.label).tolist()), None)

    def way_against(self, rows: np.ndarray) -> np.ndarray:
        """[rows] of its hosts: 1 where more of the cue speaks against their class, or else -1."""
        return self.sign * np.where(hosts_of(self.candidate).of_class(self.label)[rows], -1, 1)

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

    def clearest_hosts(self, count: int = 4) -> np.ndarray:
        """The rows that its edit turns furthest."""
        assert self.pairs is not None
        hosts, rows = hosts_of(self.candidate), self.pairs.rows
        before, after = hosts.scores[rows, hosts.classes[rows]], self.own_scores()[:, 1]
        is_turned = (before > 0) & (after < 0)
        # An erased object leaves a smear, and a pasted one looks real.
        is_removal = (self.way_against(rows) < 0) & self.candidate.cue.is_real
        return rows[np.lexsort((after - before, is_removal, ~is_turned, before < 0))[:count]]

    def edited(self) -> Estimate | None:
        if self.pairs is None or (own := self.favoured(hosts := hosts_of(self.candidate))) is None:
            return None
        return self.pairs.effect(hosts, own, self.sign)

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
        return four_groups(hosts.of_class(self.label), self.sides * np.isin(hosts.split, splits))

    def count(self, group: np.ndarray) -> int:
        """Of the photos in a bool [photos], with one subject's as one."""
        assert self.photos is not None
        return len(np.unique(self.photos.hosts.units_of(group)))

    def size(self, split: Split) -> float:
        return each.value if (each := self.edited() or self.observed(split)) else 0.0

    def effect(self, split: Split, risk: float) -> Effect:
        """`risk` is that of showing it wrongly.

        An edit's looks share it. So do real images and a tie with the label, which bear it out.
        A wrong all-clear takes just one cue's upper bound, so that needs no share of the risk.
        """
        lines = 2 if self.candidate.hosts else 1
        own, pooled, _, spread = self._in_photos(split)
        estimate = self.edited()
        edited = estimate and estimate.interval(risk * self.look, rules.RISK / 2 * self.look)
        if own is None or pooled is None:
            return Effect(edited, None)
        risks = (risk / lines, rules.RISK / lines)
        # Discovery keeps what looks strong there, so its photos can only raise an upper bound.
        high = max(pooled.interval(*risks).high, own.value)
        return Effect(edited, own.interval(*risks)._replace(high=high), spread)

    def reliance(self, split: Split, risk: float, threshold: float) -> str:
        labels, cue = self.labels(split), self.candidate.cue
        edit = Edit.ROUGH if labels and labels.separation >= DISTINCT else Edit.DRAWN
        edit = Edit.REAL if cue.is_real else Edit.GENERATED if cue.source == WORDS else edit
        effect = self.effect(split, risk)
        return rules.reliance(effect, threshold, self.is_edit_enough(split, risk), edit)

    def is_edit_enough(self, split: Split, risk: float) -> bool:
        labels = self.labels(split)
        return self.candidate.cue.is_real or labels is None or labels.is_tied(risk / 2)

    def labels(self, split: Split) -> Labels | None:
        return self._in_photos(split).labels

    def relevance(self, split: Split) -> str:
        return rules.relevance(self.place, self.labels(split), self.votes, self.followed)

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
        both = (self.sign * self.scores[rows].clip(0, 1), self.seen.scores[rows, own])
        return float(closeness_of(*both, hosts.classes[rows]))

    def observed_in(self, scores: np.ndarray, *splits: Split) -> tuple[Estimate | None, float]:
        """Its effect on the photos' `scores` [photos, classes], and their spread in a class."""
        if self.photos is None or (own := self.favoured(hosts := self.photos.hosts)) is None:
            return None, 0.0
        if sum(map(self.count, self.groups(*splits)[2:])) < rules.FEWEST:
            return None, 0.0
        rows = np.isin(hosts.split, splits)
        scores, classes, is_own = scores[rows, own], hosts.classes[rows], hosts.members[rows, own]
        if "degrees" not in self.known:
            assert self.scores is not None
            self.known["degrees"] = degrees_of(self.scores)
        degrees = self.sign * self.known["degrees"][rows]
        effect = observed_effect(scores, degrees, classes, is_own, hosts.units_of(rows))
        return effect, spread_within(scores, classes, is_own)

    @property
    def is_reflected(self) -> bool:
        """Whether discovery saw it more clearly in mirror images, which then confirm it too."""
        if self.photos is None or (reflected := (hosts := self.photos.hosts).reflected) is None:
            return False
        if (key := (self.label, self.sign)) not in self.known:
            found = (self.observed_in(x.scores, Split.DISCOVER) for x in (hosts, reflected))
            plain, theirs = (x.value / spread if x and spread else 0.0 for x, spread in found)
            self.known[key] = theirs > plain
        return self.known[key]

    @property
    def seen(self) -> Hosts:
        """The photos or their mirror images, whichever its effect is observed in."""
        assert self.photos is not None
        hosts = self.photos.hosts
        return hosts.reflected if hosts.reflected and self.is_reflected else hosts

    def _in_photos(self, split: Split) -> _InPhotos:
        if (key := (self.label, self.sign, split)) not in self.known:
            scores = self.seen.scores if self.photos else np.zeros(0)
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
        own = hosts.of_class(self.label)
        return Labels(
            tuple(map(self.count, self.groups(*splits))),
            (self.count(unclear & own), self.count(unclear & ~own)),
            separation_of(self.scores[rows]),
        )
