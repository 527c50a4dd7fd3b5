"""A source: surroundings, objects and parts, exchanged between real photos.

Donors come from the `discover` split, so the hosts of another split are independent trials.
"""

import dataclasses
import hashlib
from collections.abc import Iterator

import numpy as np

from detect_jax.audit.candidate import Candidate, Cue, Edited, Scaling, sides_of
from detect_jax.audit.hosts import Hosts
from detect_jax.audit.record import REGIONS
from detect_jax.audit.statistics import centred
from detect_jax.regions import swaps
from detect_jax.regions.layout import Layout
from detect_jax.regions.objects import presence
from detect_jax.spaces.photos.family import Place
from detect_jax.spaces.photos.photo_set import Split

_OFFERED = 8  # donors for each host, of which the best fit is taken
_FEWEST_DONORS, _SURE = 4, 0.9
_SCENES = 2  # ways in which surroundings vary most, besides those that go with a class
_NEW = 0.7  # the cosine below which such a way is another
_ROOM = 0.1  # of a photo, which a donor's surroundings must fill


@dataclasses.dataclass(frozen=True)
class Swap:
    """Fills a region from a donor of one kind or the other."""

    layout: Layout
    hosts: Hosts
    cue: Cue
    region: np.ndarray  # bool [clusters]
    donors: tuple[np.ndarray, np.ndarray]  # the rows without the cue, and those with it
    measure: tuple[np.ndarray, Scaling] | None = None  # a direction among scenes

    def score(self, images: np.ndarray) -> np.ndarray | None:
        if self.measure is None:
            return None
        direction, scaling = self.measure
        return scaling(self.layout.maps_of(images).scenes @ direction)

    def edited(self, rows: np.ndarray, amounts: np.ndarray) -> Edited:
        photos, maps, amounts = self.layout.photos, self.layout.maps, _steps(amounts)
        own, chosen = maps.of(self.region, rows), []
        for row, needed, amount in zip(rows, own, amounts, strict=True):
            offered = _offered(self.donors[int(amount > 0)], row)
            chosen.append(offered[np.tensordot(maps.of(self.region, offered), needed).argmax()])
        theirs = maps.of(self.region, donors := np.array(chosen, int))
        edited = swaps.swapped(photos[rows], own, photos[donors], theirs, np.abs(amounts))
        return Edited(edited, amounts[:, None])


@dataclasses.dataclass(frozen=True)
class Prop:
    """Takes an object out of the photos that have it, and puts a donor's into the others."""

    layout: Layout
    hosts: Hosts
    cue: Cue
    number: int  # among the layout's objects
    donors: np.ndarray

    def score(self, images: np.ndarray) -> np.ndarray:
        return presence(self.layout.maps_of(images).objects[..., self.number]).astype(float)

    def edited(self, rows: np.ndarray, amounts: np.ndarray) -> Edited:
        photos, maps, amounts = self.layout.photos, self.layout.maps, _steps(amounts)
        has_it = presence((objects := maps.objects[..., self.number])[rows]) > 0.5
        subjects, owners = maps.of(self.layout.clusters.on_subject, rows), rows.copy()
        for place in np.flatnonzero(~has_it):
            things = objects[offered := _offered(self.donors, rows[place])].astype(np.float32)
            hidden = np.tensordot(things, subjects[place]) / things.sum(axis=(1, 2))
            owners[place] = offered[hidden.argmin()]
        edited, theirs = photos[rows], objects[owners]
        out, put = amounts < 0, (amounts > 0) & ~has_it
        edited[out] = swaps.erased(
            edited[out], photos[owners[out]], theirs[out], subjects[out], -amounts[out]
        )
        edited[put] = swaps.pasted(edited[put], photos[owners[put]], theirs[put], amounts[put])
        return Edited(edited, amounts[:, None])


def region_swaps(layout: Layout, hosts: Hosts, knows_subject: bool) -> list[Candidate]:
    """`knows_subject` says that the class names are understood.

    Otherwise nothing tells which region the task is about, and each part is tested by itself.
    """
    rows, found = np.flatnonzero(hosts.split == Split.DISCOVER), list[Candidate]()
    around, classes = ~layout.clusters.on_subject, hosts.classes[rows]

    def cue(family: str, learned: np.ndarray, place: Place) -> Cue:
        # By content, so that no stored answer is taken for another region's.
        key = hashlib.sha256(layout.clusters.centres.tobytes() + learned.tobytes()).hexdigest()[:12]
        about = (key, (len(found),), (f"regions:{len(found)}",), None)
        return Cue(REGIONS, family, *about, "without it", "with it", place, is_real=True)

    roomy = rows[layout.maps.of(around, rows).mean(axis=(1, 2)) >= _ROOM]
    for direction in _directions(layout.maps.scenes[roomy], hosts.classes[roomy]):
        scaling = Scaling.of(measures := layout.maps.scenes[roomy] @ direction)
        low, high = (roomy[sides_of(scaling(measures)) == side] for side in (-1, 1))
        if min(len(low), len(high)) >= _FEWEST_DONORS:
            named = cue("scene", direction, Place.SURROUNDINGS if knows_subject else Place.PART)
            found.append(Swap(layout, hosts, named, around, (low, high), (direction, scaling)))
    for number, probe in enumerate(layout.probes.T):
        donors = rows[presence(layout.maps.objects[rows, ..., number]) >= _SURE]
        if len(donors) >= _FEWEST_DONORS:
            found.append(Prop(layout, hosts, cue("object", probe, Place.PART), number, donors))
    for region in () if knows_subject else layout.parts(rows, classes):
        for own in _one_against_the_rest(classes):
            named = cue("part", np.append(region, own), Place.PART)
            found.append(Swap(layout, hosts, named, region, (rows[~own], rows[own])))
    return found


def _directions(scenes: np.ndarray, classes: np.ndarray) -> Iterator[np.ndarray]:
    """Each class's surroundings as a whole, and then the main ways in which the rest vary."""
    if len(np.unique(classes)) < 2:
        return
    known = []
    for own in _one_against_the_rest(classes):
        difference = scenes[own].mean(axis=0) - scenes[~own].mean(axis=0)
        known.append(difference / (np.linalg.norm(difference) + 1e-9))
        yield known[-1]
    for axis in np.linalg.svd(centred(scenes, classes), full_matrices=False)[2][:_SCENES]:
        if np.abs(np.array(known) @ axis).max() < _NEW:
            yield axis * np.sign(axis[np.abs(axis).argmax()])


def _one_against_the_rest(classes: np.ndarray) -> list[np.ndarray]:
    kinds = np.unique(classes)
    return [classes == each for each in kinds[len(kinds) == 2 :]]


def _offered(donors: np.ndarray, host: int) -> np.ndarray:
    others = donors[donors != host] if len(donors) > 1 else donors
    return np.random.default_rng(host).permutation(others)[:_OFFERED]


def _steps(amounts: np.ndarray) -> np.ndarray:
    """A swap goes no further than the donor."""
    return np.clip(amounts, -1, 1).astype(np.float32)
