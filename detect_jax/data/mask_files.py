"""Tells the masks among a data set's image files from its photos.

A name or a place only makes files suspect, since photos of people in masks have such names too.
Their pixels decide.
"""

import collections
import contextlib
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from detect_jax.core.errors import InputError
from detect_jax.data import splits
from detect_jax.data.dataset import class_key, fixed_order

_MASK = re.compile(r"mask|segm|\bsegs?\b|trimap|\bmattes?\b")
_ANNOTATION = re.compile(r"\bgt|truth|annot|\blabels?\b|\bmanual\b|\balpha\b")
_SEPARATOR = re.compile(r"[-_. ]")
_SAMPLES, _GROUPS = 8, 32

Group = tuple[str, list[int]]  # what its files have in common, and their positions


def masks_among(
    names: Sequence[str], picture: Callable[[int], np.ndarray], classes: Collection[str] = ()
) -> set[int]:
    """The positions of the masks.

    Args:
        picture: From a position to uint8 [h, w, c].
        classes: The `class_key`s of folders that hold photos, by the user's word.
    """
    paths = [name.rpartition("/") for name in names]
    files = [(folder, *file.casefold().rpartition(".")[::2]) for folder, _, file in paths]
    masks: set[int] = set()
    for groups in (_by_name(files), _by_folder(files, classes)):
        suspects = {position for _, group in groups for position in group}
        for mark, group in sorted(groups, key=lambda each: -len(each[1]))[:_GROUPS]:
            group = [position for position in group if position not in masks]
            if not group or _share_flat(group, picture) < 0.75:
                continue
            rest = sorted(set(range(len(names))) - masks - set(group))
            rest = [position for position in rest if position not in suspects] or rest
            # Drawings and scans are as flat as masks.
            is_named = _MASK.search(_words(mark)) and _have_partners(group, rest, files)
            if rest and (is_named or _share_flat(rest, picture) <= 0.25):
                masks.update(group)
    return masks


def _by_name(files: Sequence[tuple[str, ...]]) -> list[Group]:
    """Files that add to the name of one beside them, share it, or call themselves masks."""
    count = collections.Counter((folder, stem) for folder, stem, _ in files)
    groups = collections.defaultdict(list)
    for position, (folder, stem, suffix) in enumerate(files):
        added = next((rest for core, rest in _cuts(stem) if (folder, core) in count), None)
        if added is None and (word := _MASK.search(_words(stem))):
            added = word[0]
        if added is not None or count[folder, stem] > 1:
            groups[re.sub(r"\d+", "0", added or ""), suffix].append(position)
    return [(added, group) for (added, _), group in groups.items()]


def _by_folder(files: Sequence[tuple[str, ...]], classes: Collection[str]) -> list[Group]:
    marks = {}
    for folder in {folder for folder, _, _ in files}:
        parts = [part for part in folder.split("/") if class_key(part) not in classes]
        named = list(filter(_is_for_masks, parts))
        marks[folder] = named[-1] if named else None
    groups = collections.defaultdict(list)
    for position, (folder, _, _) in enumerate(files):
        if mark := marks[folder]:
            groups[mark].append(position)
    return list(groups.items())


def _is_for_masks(folder: str) -> bool:
    words = _words(folder)
    if splits.kind_of(folder):  # `seg_train` holds photos
        words = re.sub(r"\bseg\b", "", words)
    return bool(_MASK.search(words) or _ANNOTATION.search(words))


def _cuts(stem: str) -> Iterator[tuple[str, str]]:
    """Each start and end of a name, with what is left of it."""
    for cut in _SEPARATOR.finditer(stem):
        yield stem[: cut.start()], stem[cut.start() :]
        yield stem[cut.end() :], stem[: cut.end()]


def _words(name: str) -> str:
    return re.sub(r"[\W\d_]+", " ", name.casefold())


def _have_partners(group: list[int], rest: list[int], files: Sequence[tuple[str, ...]]) -> bool:
    stems = {files[position][1] for position in rest}
    own = [files[position][1] for position in group]
    return 2 * sum(s in stems or any(c in stems for c, _ in _cuts(s)) for s in own) > len(own)


def _share_flat(positions: list[int], picture: Callable[[int], np.ndarray]) -> float:
    def verdicts() -> Iterator[bool]:
        for index in fixed_order(len(positions))[: 2 * _SAMPLES].tolist():
            with contextlib.suppress(InputError):  # a damaged file is named when it is used
                yield _is_flat(picture(positions[index]))

    found = list(itertools.islice(verdicts(), _SAMPLES))
    return sum(found) / len(found) if found else 0.5


def _is_flat(pixels: np.ndarray) -> bool:
    """Areas of a few colours; or black and white, with edges that JPEG or resizing has blurred."""
    step = max(pixels.shape[:2]) // 512 + 1
    pixels = pixels[::step, ::step].astype(np.int32)
    colours = pixels @ 256 ** np.arange(pixels.shape[2])
    changes = np.count_nonzero(colours[:, 1:] != colours[:, :-1])
    if len(np.unique(colours)) <= 64 and changes <= colours.size / 4:
        return True
    is_black, is_white = (pixels < 32).all(axis=2), (pixels > 223).all(axis=2)
    return bool(is_black.any() and is_white.any() and np.mean(is_black | is_white) >= 0.95)
