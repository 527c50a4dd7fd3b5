"""Label tables as people save them: CSV with any separator and encoding, or CelebA's TXT."""

import collections
import logging
import unicodedata
from collections.abc import Sequence, Set
from pathlib import Path, PurePosixPath

import numpy as np

from detect_jax.core.errors import InputError
from detect_jax.data.answers import MISSING, NO, YES
from detect_jax.data.dataset import Labels, class_labels, index_of
from detect_jax.data.table_file import SEPARATORS, Row, read_text, split_rows

_AMBIGUOUS = -1

logger = logging.getLogger(__name__)


def read_label_table(
    path: Path, image_names: Sequence[str], columns: Sequence[str] = (), blank: Set[str] = MISSING
) -> tuple[np.ndarray, Labels]:
    """The positions in `image_names` that the table labels, and their labels.

    The image names anchor the reading: the separator and the file column are those that match
    the most images, and the header is the row above the first match. A row with one of the words
    in `blank` is left out.
    """
    lookup = _lookup(image_names)
    rows, key = _best_reading(read_text(path), lookup, path)
    matched = [row for row in rows if len(row.cells) > key and _key(row.cells[key]) in lookup]
    names = _header([row for row in rows if row.line < matched[0].line], matched, key)
    chosen = _chosen_columns(names, key, columns)

    found: dict[int, Row] = {}
    for row in matched:
        position, cells = lookup[_key(row.cells[key])], _cells(row, chosen, len(names), path)
        if position == _AMBIGUOUS:
            raise InputError(
                f"Line {row.line} of {path} names {row.cells[key]!r}, which fits several images. "
                "Give each file's path inside the data folder."
            )
        if any(cell.casefold() in blank for cell in cells):
            continue
        earlier = found.setdefault(position, Row(row.line, cells))
        if list(map(str.casefold, earlier.cells)) != list(map(str.casefold, cells)):
            raise InputError(
                f"Lines {earlier.line} and {row.line} of {path} label {row.cells[key]!r} "
                "differently. Remove one."
            )
    if not found:
        raise InputError(f"No row of {path} has all its labels. Fill them in, or set data.columns.")
    if missing := len(image_names) - len(found):
        counts = f"{missing} of {len(image_names)} images"
        logger.warning("%s have no label in %s; they are left out.", counts, path.name)
    positions = sorted(found)
    labels = _labels([found[p] for p in positions], [names[c] for c in chosen], path)
    return np.array(positions), labels


def _key(name: str) -> str:
    """Equal for the ways that Windows, macOS and people write one path."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./").casefold()


def _lookup(image_names: Sequence[str]) -> dict[str, int]:
    """Every tail of each path, with and without its suffix, to the image's position."""
    lookup: dict[str, int] = {}
    for position, name in enumerate(map(_key, image_names)):
        parts = PurePosixPath(name).parts
        for tail in ("/".join(parts[start:]) for start in range(len(parts))):
            for spelling in (tail, tail.rpartition(".")[0]):
                lookup[spelling] = _AMBIGUOUS if spelling in lookup else position
    return lookup | {_key(name): position for position, name in enumerate(image_names)}


def _best_reading(text: str, lookup: dict[str, int], path: Path) -> tuple[list[Row], int]:
    best: tuple[tuple[int, int], list[Row], int] = ((0, 0), [], 0)
    for separator in f"{SEPARATORS} ":
        rows = split_rows(text, separator)
        named = collections.defaultdict(set)
        for row in rows:
            for column, cell in enumerate(row.cells if len(row.cells) > 1 else ()):
                if _key(cell) in lookup:
                    named[column].add(cell)
        for column, cells in sorted(named.items()):
            # Whole file names outrank row numbers that happen to equal a file's stem.
            score = (sum("." in cell for cell in cells), len(cells))
            best = max(best, (score, rows, column), key=lambda reading: reading[0])
        if best[1]:
            return best[1:]
    raise InputError(
        f"No row of {path} has an image's name beside a label. One column must hold file names "
        f"such as {next(iter(lookup))!r}."
    )


def _header(above: list[Row], matched: list[Row], key: int) -> list[str]:
    width = collections.Counter(len(row.cells) for row in matched).most_common(1)[0][0]
    suffix = PurePosixPath(matched[0].cells[key]).suffix.lower()
    for row in reversed(above):
        # A row about an image that the folder lacks is no header.
        if suffix and len(row.cells) > key and row.cells[key].lower().endswith(suffix):
            continue
        named = [cell for cell in row.cells if cell]
        if len(set(named)) < len(named):  # such as a row of units under the header
            continue
        if len(row.cells) >= width:
            return row.cells
        if len(row.cells) == width - 1 > 1 and key == 0:  # CelebA does not name its file column
            return ["file", *row.cells]
    return [f"column {number + 1}" for number in range(width)]


def _chosen_columns(names: list[str], key: int, wanted: Sequence[str]) -> list[int]:
    if wanted:
        return [index_of(name, names, "label column") for name in wanted]
    # A column without a name is a spreadsheet's margin, or a data frame's row numbers.
    return [column for column, name in enumerate(names) if name and column != key]


def _cells(row: Row, chosen: list[int], width: int, path: Path) -> list[str]:
    if len(row.cells) > width:
        raise InputError(
            f"Line {row.line} of {path} has {len(row.cells)} cells where the table has {width}. "
            "Put quotes around a label that holds the separator."
        )
    cells = [row.cells[column] if column < len(row.cells) else "" for column in chosen]
    return [_whole_number(" ".join(cell.split())) for cell in cells]


def _whole_number(cell: str) -> str:
    """1.0 and 1,0 are 1."""
    digits, point, zeros = cell.replace(",", ".").partition(".")
    whole = digits.lstrip("+-").isdecimal() and point and zeros in ("0", "00")
    return digits if whole else cell


def _labels(rows: list[Row], names: list[str], path: Path) -> Labels:
    cells = np.array([[cell.casefold() for cell in row.cells] for row in rows])
    binary = np.isin(cells, [*YES, *NO])
    three_valued = (cells == "0").any(axis=0) & (cells == "-1").any(axis=0)
    if binary.all() and not three_valued.any():
        return Labels(np.isin(cells, list(YES)).astype(np.int8), tuple(names))
    if len(names) == 1:
        return class_labels([row.cells[0] for row in rows])
    row, column = np.argwhere(~binary | (three_valued & (cells == "-1")))[0]
    raise InputError(
        f"{path} has several label columns, and {names[column]!r} is not plain yes or no "
        f"({rows[row].cells[column]!r} on line {rows[row].line}). Name the columns to use in "
        f"data.columns, from {', '.join(names[:12])}."
    )
