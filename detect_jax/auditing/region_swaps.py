"""A source: surroundings, objects and parts, exchanged between real photos.

Donors come from the `discover` split, so the hosts of another split are independent trials.
"""

import dataclasses
import hashlib
from collections.abc import Iterator

import numpy as np

from detect_jax.auditing.candidate import (
    ANYWHERE,
    WITHOUT,
    Candidate,
    Cue,
    Edited,
    Scaling,
    sides_of,
)
from detect_jax.auditing.hosts import Hosts
from detect_jax.auditing.record import REGIONS
from detect_jax.auditing.statistics import centred
from detect_jax.core.graded import GradedSegmentation
from detect_jax.core.tasks import Task
from detect_jax.regions import swaps
from detect_jax.regions.layout import Layout
from detect_jax.regions.objects import presence
from detect_jax.spaces.photos.family import Place
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.sample import Sample

_OFFERED = 8  # donors for each host, of which the best fit is taken
FEWEST_DONORS, _SURE = 4, 0.9
_SHOWN = 16  # photos of each side, to name a scene by
_SCENES = 2  # ways in which surroundings vary most, besides those that go with a class
_NEW = 0.7  # the cosine below which such a way is another
_ROOM = 0.1  # of a photo, which a donor's surroundings must fill
_NAMED_BY = {
    "scene": ("surroundings", "subject"),
    "object": ("object", "subject"),
    "part": ANYWHERE,
}


@dataclasses.dataclass(frozen=True)
class Swap:
    """Fills a region from a donor of one kind or the other."""

    layout: Layout
    hosts: Hosts | None
    cue: Cue
    region: np.ndarray | None  # bool [clusters], or None for the surroundings
    donors: tuple[np.ndarray, np.ndarray]  # the rows without the cue, and those with it
    measure: tuple[np.ndarray, Scaling] | None = None  # a direction among scenes

    @property
    def learned(self) -> dict[str, np.ndarray]:
        if self.measure is None:
            return self.layout.segmenter.learned | {"region": np.asarray(self.region)}
        scene = {"direction": self.measure[0], "scaling": np.array(self.measure[1])}
        return self.layout.segmenter.learned | scene

    def score(self, sample: Sample) -> np.ndarray | None:
        if self.measure is None:
            return None
        direction, scaling = self.measure
        return scaling(sample.once(self.layout.segmenter.maps).scenes @ direction)

    def edited(self, rows: np.ndarray, amounts: np.ndarray) -> Edited:
        photos, amounts, chosen = self.layout.sample.pixels, _steps(amounts), []
        for row, needed, amount in zip(rows, self._maps(rows), amounts, strict=True):
            offered = _offered(self.donors[int(amount > 0)], row)
            chosen.append(offered[np.tensordot(self._maps(offered), needed).argmax()])
        outlines = self.layout.surroundings if self.region is None else self._maps
        own, theirs = outlines(rows), outlines(donors := np.array(chosen, int))
        edited = swaps.swapped(photos[rows], own, photos[donors], theirs, np.abs(amounts))
        return Edited(edited, amounts[:, None])

    def without_subjects(self, rows: np.ndarray) -> tuple[np.ndarray, ...] | None:
        """Some of those photos on either side of a scene, if both sides have enough."""
        scores, rows = self.score(self.layout.sample), with_room(self.layout, rows)
        assert scores is not None
        sides = [rows[sides_of(scores[rows]) == side][:_SHOWN] for side in (-1, 1)]
        if min(map(len, sides)) < FEWEST_DONORS:
            return None
        pixels = self.layout.sample.pixels
        return tuple(swaps.blanked(pixels[x], self.layout.surroundings(x)) for x in sides)

    def _maps(self, rows: np.ndarray) -> np.ndarray:
        maps = self.layout.maps
        if self.region is None:
            return 1 - maps.subjects[rows].astype(np.float32)
        return maps.of(self.region, rows)


@dataclasses.dataclass(frozen=True)
class Prop:
    """Takes an object out of the photos that have it, and puts a donor's into the others."""

    layout: Layout
    hosts: Hosts | None
    cue: Cue
    number: int  # among the layout's objects
    donors: np.ndarray
    spares_subject: bool = False  # whose every pixel is a label, for a segmenter

    @property
    def learned(self) -> dict[str, np.ndarray]:
        return self.layout.segmenter.learned | {"object": np.array([self.number])}

    def score(self, sample: Sample) -> np.ndarray:
        objects = sample.once(self.layout.segmenter.maps).objects
        return presence(objects[..., self.number]).astype(float)

    def edited(self, rows: np.ndarray, amounts: np.ndarray) -> Edited:
        photos, maps, amounts = self.layout.sample.pixels, self.layout.maps, _steps(amounts)
        has_it = presence((objects := maps.objects[..., self.number])[rows]) > 0.5
        subjects, owners = maps.subjects[rows].astype(np.float32), rows.copy()
        for place in np.flatnonzero(~has_it):
            things = objects[offered := _offered(self.donors, rows[place])].astype(np.float32)
            hidden = np.tensordot(things, subjects[place]) / things.sum(axis=(1, 2))
            owners[place] = offered[hidden.argmin()]
        edited, theirs = photos[rows], objects[owners]
        out, put = amounts < 0, (amounts > 0) & ~has_it
        erasing = (photos[owners[out]], theirs[out], subjects[out], has_it[out], -amounts[out])
        edited[out] = swaps.erased(edited[out], *erasing)
        edited[put] = swaps.pasted(edited[put], photos[owners[put]], theirs[put], amounts[put])
        if self.spares_subject:
            edited = np.where(self.layout.surroundings(rows)[..., None] > 0.5, edited, photos[rows])
        return Edited(edited, amounts[:, None])


def region_swaps(layout: Layout, hosts: Hosts, knows_subject: bool, task: Task) -> list[Candidate]:
    """`knows_subject` says that it is given, or that the class names are understood.

    Otherwise nothing tells which region the task is about, and each part is tested by itself.
    A model that locates its subject is right to see a piece of one wherever that is pasted.
    """
    rows, found = np.flatnonzero(hosts.split == Split.DISCOVER), list[Candidate]()
    segmenter, classes = layout.segmenter, hosts.classes[rows]

    def cue(family: str, learned: np.ndarray, place: Place) -> Cue:
        # By content, so that no stored answer is taken for another region's.
        key = hashlib.sha256(segmenter.clusters.centres.tobytes() + learned.tobytes()).hexdigest()
        about = (key[:12], (len(found),), (f"regions:{len(found)}",), None, WITHOUT, "with it")
        return Cue(REGIONS, family, *about, place, is_real=True, phrase_places=_NAMED_BY[family])

    roomy = with_room(layout, rows)
    for direction in _directions(layout.maps.scenes[roomy], hosts.classes[roomy]):
        scaling = Scaling.of(measures := layout.maps.scenes[roomy] @ direction)
        low, high = (roomy[sides_of(scaling(measures)) == side] for side in (-1, 1))
        if min(len(low), len(high)) >= FEWEST_DONORS:
            named = cue("scene", direction, Place.SURROUNDINGS if knows_subject else Place.PART)
            found.append(Swap(layout, hosts, named, None, (low, high), (direction, scaling)))
    for number, probe in enumerate(segmenter.probes.T):
        donors = with_object(layout, number, rows)
        if len(donors) >= FEWEST_DONORS and not (
            task.needs_truth and _is_on_subject(layout, number, donors)
        ):
            named, spares = cue("object", probe, Place.PART), isinstance(task, GradedSegmentation)
            found.append(Prop(layout, hosts, named, number, donors, spares))
    for region in () if knows_subject else layout.parts(rows, classes):
        for own in _one_against_the_rest(classes):
            named = cue("part", np.append(region, own), Place.PART)
            found.append(Swap(layout, hosts, named, region, (rows[~own], rows[own])))
    return found


def with_room(layout: Layout, rows: np.ndarray) -> np.ndarray:
    """Those of the rows that have enough surroundings to give."""
    return rows[layout.maps.subjects[rows].mean(axis=(1, 2), dtype=np.float32) <= 1 - _ROOM]


def with_object(layout: Layout, number: int, rows: np.ndarray) -> np.ndarray:
    return rows[presence(layout.maps.objects[rows, ..., number]) >= _SURE]


def _is_on_subject(layout: Layout, number: int, rows: np.ndarray) -> bool:
    there = layout.maps.objects[rows, ..., number] > 0.5
    return bool(layout.maps.subjects[rows][there].mean(dtype=np.float32) > 0.5)


def _directions(scenes: np.ndarray, classes: np.ndarray) -> Iterator[np.ndarray]:
    """Each class's surroundings as a whole, and then the main ways in which the rest vary."""
    if not len(scenes):
        return
    known = []
    for own in _one_against_the_rest(classes):
        difference = scenes[own].mean(axis=0) - scenes[~own].mean(axis=0)
        known.append(difference / (np.linalg.norm(difference) + 1e-9))
        yield known[-1]
    for axis in np.linalg.svd(centred(scenes, classes), full_matrices=False)[2][:_SCENES]:
        if all(abs(each @ axis) < _NEW for each in known):
            yield axis * np.sign(axis[np.abs(axis).argmax()])


def _one_against_the_rest(classes: np.ndarray) -> list[np.ndarray]:
    kinds = np.unique(classes)
    return [classes == each for each in kinds[len(kinds) <= 2 :]]


def _offered(donors: np.ndarray, host: int) -> np.ndarray:
    others = donors[donors != host] if len(donors) > 1 else donors
    return np.random.default_rng(host).permutation(others)[:_OFFERED]


def _steps(amounts: np.ndarray) -> np.ndarray:
    """A swap goes no further than the donor."""
    return np.clip(amounts, -1, 1).astype(np.float32)
