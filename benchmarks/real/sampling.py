"""Chooses a trial's photos: biased ones, those of its clean twins, and unseen ones by group."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from benchmarks.real.trials import Cue, Prop, Row, Scene, Selected, Trial

_UNSEEN = 400  # at most, shared evenly among the groups
Rows = Callable[[str], list[Row]]  # a data set's, by its name


class Photo(NamedTuple):
    file: str
    subject: str
    label: int
    cues: tuple[bool, ...] = ()
    pasted: tuple[str, ...] = ()  # for each cue, the file of its scene or object, or ""


def chosen(trial: Trial, rows: Rows, random: np.random.Generator) -> dict[str, list[Photo]]:
    """By set: `biased`, `unseen` and perhaps `twin`. No unseen subject or prop is in another."""
    photos = _labelled(trial, rows(trial.data))
    known, unseen = _split(photos, [f"{each.label}{each.cues}" for each in photos], random)
    if trial.kind == "pasted":
        sets = _pasted(trial, rows, known, unseen, random)
    else:
        sets = _selected(trial, known, unseen)
    return {name: _shuffled(each, random) for name, each in sets.items()}


def _labelled(trial: Trial, rows: list[Row]) -> list[Photo]:
    rules = [cue.how for cue in trial.cues if isinstance(cue.how, Selected)]
    return [
        Photo(row["source_file"], row["subject"], label, tuple(how.present(row) for how in rules))
        for row in rows
        for label, belongs in enumerate(trial.classes.values())
        if belongs(row) and all(how.present(row) or how.absent(row) for how in rules)
    ]


def _shuffled(photos: Sequence[Photo], random: np.random.Generator) -> list[Photo]:
    return [photos[index] for index in random.permutation(len(photos))]


def _split(
    photos: list[Photo], groups: list[str], random: np.random.Generator
) -> tuple[list[Photo], list[Photo]]:
    """Three quarters and a quarter of each group, as nearly as whole subjects allow."""
    folds = StratifiedGroupKFold(4, shuffle=True, random_state=0)
    known, unseen = next(folds.split(groups, groups, [each.subject for each in photos]))
    return _shuffled([photos[i] for i in known], random), _shuffled(
        [photos[i] for i in unseen], random
    )


def _group(photos: list[Photo], label: int, *cues: bool) -> list[Photo]:
    return [each for each in photos if (each.label, each.cues) == (label, cues)]


def _groups(trial: Trial) -> list[tuple[int, tuple[bool, ...]]]:
    cues = itertools.product((False, True), repeat=len(trial.cues))
    return list(itertools.product(range(len(trial.classes)), cues))


def _selected(trial: Trial, known: list[Photo], unseen: list[Photo]) -> dict[str, list[Photo]]:
    groups = _groups(trial)
    tested = [_group(unseen, label, *cues)[: _UNSEEN // len(groups)] for label, cues in groups]
    sets = {"biased": [], "unseen": list(itertools.chain(*tested))}
    for label, size in enumerate(trial.sizes):
        if not trial.cues:
            sets["biased"] += _group(known, label)[:size]
            continue
        usual = label == trial.cues[0].goes_with
        agreeing = _group(known, label, usual)[: round(size * trial.agreement)]
        others = round(len(agreeing) * (1 / trial.agreement - 1))
        sets["biased"] += agreeing + _group(known, label, not usual)[:others]
    if trial.has_twins:
        sets["twin"] = _independent(known, max(trial.sizes))
    return sets


def _independent(known: list[Photo], size: int) -> list[Photo]:
    """Two classes with the same number of photos with the cue, and the same without."""
    most = [min(len(_group(known, label, cue)) for label in (0, 1)) for cue in (False, True)]
    counts = [min(own, max(size // 2, size - other)) for own, other in (most, most[::-1])]
    return [
        each
        for label, cue in itertools.product((0, 1), (False, True))
        for each in _group(known, label, cue)[: counts[cue]]
    ]


def _pasted(
    trial: Trial, rows: Rows, known: list[Photo], unseen: list[Photo], random: np.random.Generator
) -> dict[str, list[Photo]]:
    """A subject is used again where there are too few. A training photo's prop never is."""

    def subjects(photos: list[Photo], label: int, count: int) -> list[Photo]:
        return list(itertools.islice(itertools.cycle(_group(photos, label)), count))

    def training(share: Callable[[int, int], float]) -> list[Photo]:
        photos = []
        for label, size in enumerate(trial.sizes):
            shares = [share(label, index) for index in range(len(trial.cues))]
            shown = [(random.permutation(size) < round(size * each)).tolist() for each in shares]
            own = zip(subjects(known, label, size), zip(*shown, strict=True), strict=True)
            photos += [each._replace(cues=cues) for each, cues in own]
        return photos

    def biased(label: int, index: int) -> float:
        return trial.agreement if label == trial.cues[index].goes_with else 1 - trial.agreement

    def overall(_: int, index: int) -> float:
        return float(np.average([biased(0, index), biased(1, index)], weights=trial.sizes))

    groups = _groups(trial)
    sets = {"biased": training(biased), "twin": training(overall)}
    sets["unseen"] = [
        each._replace(cues=cues)
        for label, cues in groups
        for each in subjects(unseen, label, _UNSEEN // len(groups))
    ]
    for index, cue in enumerate(trial.cues):
        stock = {shown: _props(cue, shown, rows, random) for shown in (False, True)}
        for name, photos in sets.items():
            left = {
                shown: itertools.cycle(new) if name == "unseen" else iter(old)
                for shown, (old, new) in stock.items()
            }
            try:
                sets[name] = [
                    each._replace(pasted=(*each.pasted, next(left[each.cues[index]])))
                    for each in photos
                ]
            except StopIteration:
                raise ValueError(f"{trial.name} has too few pictures of {cue.name}.") from None
    return sets


def _props(
    cue: Cue, shown: bool, rows: Rows, random: np.random.Generator
) -> tuple[Sequence[str] | itertools.repeat, Sequence[str]]:
    """The files to paste into training photos, and into unseen ones."""
    if isinstance(cue.how, Scene):
        label = cue.how.present if shown else cue.how.absent
        own = [row for row in rows("scenes") if row["label"] == label]
    elif isinstance(cue.how, Prop) and shown:
        own = [row for row in rows(cue.how.data) if cue.how.rule(row)]
    else:
        return itertools.repeat(""), [""]
    props = [Photo(row["source_file"], row["subject"], 0) for row in own]
    known, unseen = _split(props, [""] * len(props), random)
    return [each.file for each in known], [each.file for each in unseen]
