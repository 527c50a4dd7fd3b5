"""The labels that come back: a table as people fill it in, and what each cell means."""

import logging
import math
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from detect_jax.core.errors import InputError, suggestion
from detect_jax.core.tasks import Task
from detect_jax.core.words import plain
from detect_jax.data.cell_numbers import number_in
from detect_jax.data.table_file import Row, read_numbered_rows

_UNKNOWN = ("", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none", "skip")
_YES_NO = {"yes": 1, "true": 1, "y": 1, "no": 0, "false": 0, "n": 0, "-1": 0}

logger = logging.getLogger(__name__)


class Meanings:
    """Turns a label into a class's index or a regression's target, and into NaN if unknown."""

    def __init__(self, task: Task, classes: int) -> None:
        self._task, self._classes = task, classes
        self._names = [task.describe(index) for index in range(classes)]
        self._known: dict[str, float] = dict.fromkeys(_UNKNOWN, math.nan)
        self._known |= _YES_NO if classes == 2 else {}
        self._known |= {plain(name): index for index, name in enumerate(self._names)}

    def of_all(self, labels: np.ndarray, source: str) -> np.ndarray:
        """[n] for labels [n], or for rows [n, k] of attributes or of one-hot classes."""
        if labels.ndim == 2:
            column = self._task.targets[0] if self._task.targets and labels.shape[1] > 1 else 0
            one_hot = not self._task.targets and labels.shape[1] > 1
            if column >= labels.shape[1] or (one_hot and (labels.sum(axis=1) != 1).any()):
                raise InputError(
                    f"{source} has {labels.shape[1]} labels for each input; keep the one to test."
                )
            labels = labels.argmax(axis=1) if one_hot else labels[:, column]
        distinct, place = np.unique(labels, return_inverse=True)
        return np.array([self.of(label, source) for label in distinct.tolist()], float)[place]

    def of(self, label: Any, source: str) -> float:
        if isinstance(label, str):
            number = number_in(label)
            # A spreadsheet may have turned the name 3 into 3.0.
            for spelling in (plain(label), f"{number:g}" if math.isfinite(number) else None):
                if spelling in self._known:
                    return self._known[spelling]
        elif math.isnan(number := float(label)):
            return number
        if number in range(self._classes) or (not self._classes and math.isfinite(number)):
            return number
        if not self._classes:
            raise InputError(f"{source} has the label {label!r}; give a number, or leave it empty.")
        raise InputError(
            f"{source} has the label {label!r}. Use {', '.join(self._names[:12])}, or an index "
            f"from 0 to {self._classes - 1}; or set task.class_names."
            + suggestion(label, self._names)
        )


def read_answers(path: Path, names: Sequence[str], meanings: Meanings) -> np.ndarray:
    """The labels [n] of a table with the columns `input` and `label`, or with just two."""
    rows, name_column, label_column = _body(path)
    places = {_key(name).casefold(): index for index, name in enumerate(names)}
    places |= {_key(name): index for index, name in enumerate(names)}
    labels, lines, strangers = np.full(len(names), np.nan), dict[int, int](), []
    for line, cells in rows:
        name, label = (cells[c] if c < len(cells) else "" for c in (name_column, label_column))
        spellings = (_key(name), _key(name).casefold(), f"{number_in(name):.15g}")
        index = next((places[each] for each in spellings if each in places), None)
        if index is None:
            strangers += [f"{name!r} on line {line}"] if name and label else []
        elif not math.isnan(value := meanings.of(label, f"Line {line} of {path}")):
            if lines.setdefault(index, line) != line and labels[index] != value:
                raise InputError(
                    f"Lines {lines[index]} and {line} of {path} label {name!r} differently. "
                    "Remove one."
                )
            labels[index] = value
    if strangers and not lines:
        raise InputError(
            f"{path} names no input of the pool, but {strangers[0]}. Use the names in "
            f"to_label.csv, such as {names[0]!r}."
        )
    if strangers:
        logger.warning(
            "%d rows of %s name no input of the pool, first %s; they are left out.",
            *(len(strangers), path.name, strangers[0]),
        )
    return labels


def _body(path: Path) -> tuple[list[Row], int, int]:
    rows = read_numbered_rows(path)
    for index, row in enumerate(rows):
        titles = list(map(plain, row.cells))
        key = next((title for title in ("input", "image", "file", "name") if title in titles), None)
        if key and "label" in titles:
            if titles.count("label") > 1:
                raise InputError(f"{path} has two columns named label; rename one.")
            return rows[index + 1 :], titles.index(key), titles.index("label")
    if max((len(row.cells) for row in rows), default=0) != 2:
        raise InputError(f"{path} needs the columns `input` and `label`, as to_label.csv has.")
    return rows, 0, 1


def _key(name: str) -> str:
    """An apostrophe is what keeps a name such as -1.png from being a formula."""
    name = unicodedata.normalize("NFKC", name).strip().removeprefix("'")
    return name.replace("\\", "/").removeprefix("./")
