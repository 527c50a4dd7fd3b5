"""What the folders of image files mean: SPLIT/CLASS/NAME, with either level absent."""

import collections
import logging
from collections.abc import Sequence

import numpy as np

from detect_jax.core.words import some_of
from detect_jax.data import splits
from detect_jax.data.answers import UNLABELLED
from detect_jax.data.dataset import Labels, class_key, class_labels
from detect_jax.data.notes import note_left_out

Folders = tuple[str, ...]

logger = logging.getLogger(__name__)


def in_split(names: Sequence[str], split: str, source: object) -> tuple[np.ndarray, list[Folders]]:
    """The indices of the files in `split`, and every file's folders without its split's."""
    folders = [tuple(name.split("/")[:-1]) for name in names]
    if (level := _split_level(folders, split)) is None:
        return np.arange(len(names)), folders
    of_file = [each[level] if len(each) > level else "" for each in folders]
    counts = collections.Counter(sorted(filter(None, of_file)))
    chosen = splits.chosen_splits(split, list(counts), source)
    sizes = some_of([f"{name} ({count:,})" for name, count in counts.items()])
    logger.info("%s has the splits %s; data.split takes %s.", source, sizes, ", ".join(chosen))
    strays = [name for name, own in zip(names, of_file, strict=True) if not own]
    note_left_out(strays, source, "in no split's folder")
    rest = [each[:level] + each[level + 1 :] if len(each) > level else () for each in folders]
    return np.flatnonzero(np.isin(of_file, chosen)), rest


def folder_classes(
    names: Sequence[str], split: str, source: object, wanted: Sequence[str] = ()
) -> tuple[np.ndarray, Labels | None]:
    """The indices of the files to use, and their classes, numbered alike in every split.

    A folder that tools make for unlabelled images is a class only if it is `wanted`.
    """
    taken, folders = in_split(names, split, source)
    # Splits may be laid out differently, as when the test images have no classes.
    own = [folders[index] for index in taken]
    level = _first_fork(own)
    if level is None and (level := _first_fork(folders)) is None:
        return taken, None
    above = collections.Counter(each[:level] for each in own if len(each) > level).most_common(1)
    inside = [i for i, each in enumerate(folders) if len(each) > level and above]
    inside = [i for i in inside if folders[i][:level] == above[0][0]]
    no_class = UNLABELLED - set(map(class_key, wanted))
    inside = [i for i in inside if folders[i][level].casefold() not in no_class]
    is_taken = np.isin(inside, taken)
    if not is_taken.any():
        return taken, None
    note_left_out([names[i] for i in np.setdiff1d(taken, inside)], source, "in no class's folder")
    classes = [folders[index][level] for index in inside]
    labels = class_labels(classes, apart=_alike_siblings([names[i] for i in inside]))
    return np.array(inside)[is_taken], labels._replace(values=labels.values[is_taken])


def _alike_siblings(names: Sequence[str]) -> set[str]:
    """`a` beside `A` is another class, but `train/Cat` and `val/cat` are one."""
    ends = {tuple(name.split("/")[:-1]) for name in names}
    folders = {each[: depth + 1] for each in ends for depth in range(len(each))}
    seen = collections.Counter((each[:-1], class_key(each[-1])) for each in folders)
    return {key for (_, key), count in seen.items() if count > 1}


def _first_fork(folders: Sequence[Folders]) -> int | None:
    """The first level with several folders, unless as many files lie above it as in them."""
    level = 0
    while True:
        deeper = [each for each in folders if len(each) > level]
        if 2 * len(deeper) <= len(folders):
            return None
        if len({each[level] for each in deeper}) > 1:
            return level
        level += 1


def _split_level(folders: Sequence[Folders], split: str) -> int | None:
    """Splits are the first folders that differ, or lie inside each class's."""
    if split == splits.NONE or (level := _first_fork(folders)) is None:
        return None
    inside: dict[str, set[str]] = collections.defaultdict(set)
    for each in set(folders):
        if len(each) > level:
            inside[each[level]].update(each[level + 1 : level + 2])
    asked = [name for name in splits.asked_for(split) if splits.kind_of(name) is None]
    if _are_splits(list(inside)) or any(name in inside for name in asked):
        return level
    # A lone `train` is a vehicle, unless a sibling has the same folders inside.
    for name in [name for name in inside if splits.kind_of(name) == "train"]:
        if any(len(inside[name] & inside[other]) > 1 for other in inside if other != name):
            return level
    below = sorted(set().union(*inside.values()))
    is_split = all(inside.values()) and all(map(splits.kind_of, below)) and _are_splits(below)
    return level + 1 if is_split else None


def _are_splits(names: Sequence[str]) -> bool:
    """Two kinds of split, and not by chance among many classes such as `train` and `test tube`."""
    kinds = [kind for name in names if (kind := splits.kind_of(name))]
    return len(set(kinds)) > 1 and 2 * len(kinds) >= len(names)
