"""A source: attributes that cannot be cut out, found by phrases."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from detect_jax.auditing.candidate import WITHOUT, Candidate, Cue, Edited, Scaling
from detect_jax.auditing.hosts import Hosts
from detect_jax.auditing.phrase_search import ALIKE, PhraseSearch
from detect_jax.auditing.phrases import HOLDS, Phrases, Reader
from detect_jax.auditing.record import WORDS
from detect_jax.auditing.statistics import closeness_of, correlations
from detect_jax.auditing.zero_shot import ZeroShot
from detect_jax.regions.objects import Picker
from detect_jax.spaces.photos.family import Place
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.sample import Sample


@dataclasses.dataclass(frozen=True)
class Attribute:
    reader: Reader
    cue: Cue
    direction: np.ndarray  # [width]
    scaling: Scaling

    hosts = None

    @property
    def learned(self) -> dict[str, np.ndarray]:
        return {"direction": self.direction, "scaling": np.array(self.scaling)}

    def score(self, sample: Sample) -> np.ndarray:
        return self.scaling(sample.once(self.reader.vectors) @ self.direction)

    def edited(self, rows: np.ndarray, amounts: np.ndarray) -> Edited:
        raise NotImplementedError("an attribute has no hosts")


def attributes(names: ZeroShot, hosts: Hosts) -> list[Attribute]:
    """For each class, on the `discover` split."""
    phrases, rows = names.phrases, np.flatnonzero(hosts.split == Split.DISCOVER)
    search, answers = PhraseSearch(names, rows, hosts.classes[rows]), hosts.reflected or hosts
    directions = dict[int, np.ndarray]()
    # Of two classes, each one's score mirrors the other's.
    for number in range(len(hosts.labels))[hosts.mirrored :]:
        own = (hosts.members[rows, number], answers.scores[rows, number])
        directions = search.directions(number, *own) | directions
    return [attribute_of(phrases, *each, rows) for each in directions.items()]


def attribute_of(
    phrases: Phrases, phrase: int, direction: np.ndarray, rows: np.ndarray | slice
) -> Attribute:
    """Read along `direction` [width], and scaled to those rows of the photos."""
    present, absent, _ = phrases.named(phrase)
    about = (str(phrase), (phrase,), (f"phrases:{phrase}",), present, absent or WITHOUT)
    cue = Cue(WORDS, "attribute", *about, present, Place.PART, named_by="words")
    return Attribute(phrases.reader, cue, direction, Scaling.of(phrases.vectors[rows] @ direction))


def object_picker(found: Sequence[Attribute], phrases: Phrases | None) -> Picker:
    """For the clusters that come and go with the phrases of things."""

    def picked(presences: np.ndarray) -> Iterator[int]:
        for each in found:
            assert phrases is not None
            if _place(each, phrases) == "object":
                rows = phrases.dataset.rows(Split.DISCOVER)[: len(presences)]
                scores = each.score(phrases.dataset.sample)[rows]
                fits = np.abs(closeness_of(presences, scores, phrases.dataset.classes[rows]))
                yield from np.flatnonzero(fits == max(fits.max(), HOLDS)).tolist()

    return picked


def not_cut_out(
    found: Sequence[Attribute], phrases: Phrases, regions: Sequence[Candidate]
) -> list[Attribute]:
    """A region can be edited, so the scene or the thing that it shows needs no attribute."""
    sample, rows = phrases.dataset.sample, phrases.dataset.rows(Split.DISCOVER)
    known = [x[rows] for x in (each.score(sample) for each in regions) if x is not None]

    def is_new(each: Attribute) -> bool:
        scores = each.score(sample)[rows]
        return all(abs(correlations(x, scores)) < ALIKE for x in known)

    return [x for x in found if _place(x, phrases) not in ("surroundings", "object") or is_new(x)]


def _place(each: Attribute, phrases: Phrases) -> str:
    return phrases.all[each.cue.channels[0]].group.place
