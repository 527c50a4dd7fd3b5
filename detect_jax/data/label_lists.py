"""Cells that hold several labels, and how they are told from classes with long names."""

import collections
import json
import re
from collections.abc import Collection

from detect_jax.core import guesses
from detect_jax.core.errors import InputError
from detect_jax.data.dataset import class_key

Parts = tuple[str, ...]

_SEPARATORS = "|;,+/& "
_MOST_PARTS = 100  # more are a sentence
_QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")
_DECIMAL_COMMA = re.compile(r"\d+(,\d+)?")


def is_structure(cell: str) -> bool:
    """Boxes, points and the like, which label no image as a whole."""
    return _is_bracketed(cell) and _bracketed(cell) is None


def lists_in(
    cells: Collection[str], column: str, labels: Collection[str], classes: Collection[str]
) -> dict[str, Parts] | None:
    """The labels in each of a column's distinct cells, or None if each cell is one class.

    Args:
        column: Names the column in messages.
        labels: The `class_key`s that the user takes for labels in lists.
        classes: Those that the user takes for classes.
    """
    named = [cell for cell in cells if class_key(cell) in classes]
    if any(map(_is_bracketed, cells)) and not any(map(_is_bracketed, named)):
        return {cell: _bracketed(cell) or () if _is_bracketed(cell) else (cell,) for cell in cells}
    for separator in _SEPARATORS:
        if not any(separator in cell for cell in cells) or any(separator in c for c in named):
            continue
        parts = {cell: _cut(cell, separator) for cell in cells}
        keyed = {cell: tuple(map(class_key, each)) for cell, each in parts.items()}
        if separator == "|" or (labels and set(labels) <= set().union(*keyed.values())):
            return parts
        if _are_lists(keyed, separator, column, bool(classes)):
            return parts
    return None


def _are_lists(parts: dict[str, Parts], separator: str, column: str, is_settled: bool) -> bool:
    """`polar bear` beside `bear` is chance. In lists, most words recur in other company."""
    long = {cell: each for cell, each in parts.items() if 1 < len(each) <= _MOST_PARTS}
    if (nested := _nested(long, parts.values())) is None:
        return False
    uses = collections.Counter(
        part for each in set(map(frozenset, parts.values())) for part in each
    )
    recur = 2 * sum(all(uses[part] > 1 for part in each) for each in long.values()) > len(long)
    recur &= all(len(set(each)) == len(each) for each in long.values())  # a grade such as 3+3
    is_certain = {
        ";": True,
        ",": recur and not all(map(_DECIMAL_COMMA.fullmatch, parts)),
        " ": recur and all(map(str.isdecimal, uses)),
    }
    if is_certain.get(separator) or is_settled:
        return bool(is_certain.get(separator))
    as_list = (
        f"put | between the labels, or name the one to test in data.columns, as {parts[nested][0]}"
    )
    if recur:
        raise InputError(
            f"{nested!r} in {column} is either a list of labels or one class's name. If cells are "
            f"lists, {as_list}. If they are classes, list them in data.classes."
        )
    guesses.note(f"{nested!r} in {column} is taken for one class. If it is a list, {as_list}.")
    return False


def _nested(long: dict[str, Parts], everything: Collection[Parts]) -> str | None:
    """A cell that holds another: one of its parts, or all but one."""
    known = set(map(frozenset, everything))
    for cell in sorted(long):
        whole = frozenset(long[cell])
        if len(whole) > 1 and any({one} in known or whole - {one} in known for one in whole):
            return cell
    return None


def _cut(cell: str, separator: str) -> Parts:
    return tuple(filter(None, map(str.strip, cell.split(separator))))


def _is_bracketed(cell: str) -> bool:
    return cell[:1] + cell[-1:] in ("[]", "{}")


def _bracketed(cell: str) -> Parts | None:
    """As JSON, Python and NumPy print a list. None if it holds anything but labels."""
    try:
        return _labels_in(json.loads(cell))
    except (ValueError, RecursionError):
        inside = cell[1:-1]
    if re.search(r"[\[{]|['\"] ?:", inside):
        return None
    if quoted := _QUOTED.findall(inside):
        return tuple(single or double for single, double in quoted if single or double)
    words = tuple(word.rstrip(".") for word in _cut(inside, "," if "," in inside else " "))
    return None if any(re.match(r"-?\d*\.\d", word) for word in words) else words


def _labels_in(value: object, depth: int = 0) -> Parts | None:
    match value:
        case bool():
            return (str(int(value)),)
        case str():
            return (value,) if value else ()
        case int() | float():
            return (str(int(value)),) if value % 1 == 0 else None
        # Label Studio's forms. With other keys they describe a region.
        case {"choices": list(labels), **rest} if not rest and depth < 2:
            return _labels_in(labels)
        case {"taxonomy": list(paths), **rest} if not rest and depth < 2:
            return _labels_in(
                [path[-1] if isinstance(path, list) and path else {} for path in paths]
            )
        case list() if not depth:
            parts = [_labels_in(each, 1) for each in value]
            return None if None in parts else tuple(one for each in parts for one in each or ())
    return None
