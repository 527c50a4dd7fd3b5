"""Sheets of verdicts and labels as people fill them in, and what each cell means."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from detect_jax.core.errors import InputError, suggestion
from detect_jax.core.tasks import Task
from detect_jax.core.words import plain
from detect_jax.data.table_file import Row, number_in, read_rows

MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}
NO_ANSWER = MISSING | {"unknown", "unsure", "not sure", "ambiguous", "abstain", "?"}
NO_ANSWER |= {"-", "none", "skip", "uncertain"}
UNLABELLED = {"unlabeled", "unlabelled", "no_label"}  # as Roboflow and CVAT mark such images
YES, NO = {"yes", "y", "true", "1", "+1"}, {"no", "n", "false", "0", "-1"}
_VERDICTS = {
    **dict.fromkeys(("relevant", *YES), "relevant"),
    **dict.fromkeys(("spurious", "irrelevant", "not relevant", *NO), "spurious"),
    **dict.fromkeys(NO_ANSWER, "unknown"),
}
_KEYS = ("input", "image", "file", "name")
_NOT_LABELS = ("prediction", "confidence", "score", "rank", "original")
_RATERS = "answer"  # may be several columns: answer 1, answer 2


@dataclasses.dataclass(frozen=True)
class Sheet:
    path: Path
    rows: list[tuple[int, dict[str, str]]]  # a line's number, and its cells by column

    @classmethod
    def read(cls, path: Path, key: str, answers: Sequence[str], strict: bool = True) -> "Sheet":
        """The rows that name an input, in the column `key` or one of its synonyms.

        The header is the first row with that column and one of `answers`. Two columns need none.
        With `strict`, a sheet is refused if it is empty or has cells that would be left unread.
        """
        columns, body = _header_and_body(path, key, answers)
        sheet = cls(path, [])
        for name in columns if strict else answers:
            if name and columns.count(name) > 1:
                raise InputError(f"{path} has two columns called {name!r}; rename or remove one.")
        for line, cells, *_ in body:
            named = dict(zip(columns, cells, strict=False))
            if strict and len(cells) > len(columns):
                raise InputError(
                    f"Line {line} of {path} has {len(cells)} cells where the header has "
                    f"{len(columns)}. Put quotes around text that holds the separator."
                )
            if named.get(key) and _plain(named[key]) != key:
                sheet.rows.append((line, named))
            elif strict and not named.get(key) and any(named.get(name) for name in answers):
                raise InputError(f"Line {line} of {path} has no {key}; fill it in or remove it.")
        if strict and not sheet.rows:
            raise InputError(f"{path} has a header and no rows; fill it in.")
        return sheet

    def at(self, line: int) -> contextlib.AbstractContextManager[None]:
        """Names the line in any error."""
        return _blaming(f"Line {line} of {self.path}")


def verdict_in(text: str) -> str:
    if _plain(text) not in _VERDICTS:
        known = ("relevant", "spurious", "unknown")
        raise InputError(
            f"{text!r} is no verdict; use {', '.join(known)}.{suggestion(text, known)}"
        )
    return _VERDICTS[_plain(text)]


class Meanings:
    """Turns a label into a class's index or a regression's target, and into NaN if unknown.

    Args:
        classes: The model's number of classes, 0 in a regression. It is given for a pool, whose
            labels may be a data set's: there a name that two classes share is the last of them,
            and 07 is the class named 7 before it is an index.
    """

    def __init__(self, task: Task, classes: int | None = None) -> None:
        self._task, self._of_pool = task, classes is not None
        self._names = task.answers if classes is None else tuple(map(task.describe, range(classes)))
        words = list(map(_plain, self._names))
        self._known: dict[str, float] = dict.fromkeys(NO_ANSWER, math.nan)
        if task.classifies and len(words) == 2:
            self._known |= {word: word in YES for word in YES | NO if word != "+1"}  # it is 1
        self._known |= {w: i for i, w in enumerate(words) if self._of_pool or words.count(w) == 1}

    def of(self, label: str | float) -> float:
        """A class by its name or index, yes or no for two classes, or a regression's number."""
        number = number_in(label) if isinstance(label, str) else float(label)
        if isinstance(label, str):
            if (word := _plain(label)) in self._known:
                return float(self._known[word])
            numeral = math.isfinite(number) and f"{number:g}" in self._known
            if numeral and (self._of_pool or not self._is_index(number)):
                return float(self._known[f"{number:g}"])
            if self._task.classifies and (index := re.fullmatch(r"(?:class )?(\d{1,9})", word)):
                number = float(index[1])
        elif math.isnan(number):
            return number
        if self._is_index(number) if self._task.classifies else math.isfinite(number):
            return number
        if not self._task.classifies:
            raise InputError(f"{label!r} is no number; give one, or unsure")
        names = "".join(f"{name}, " for name in self._names[:12])
        last = f" to {len(self._names) - 1}" if self._names else ""
        raise InputError(
            f"{label!r} is no label; use {names}an index from 0{last} or unsure, or set "
            f"task.class_names.{suggestion(label, self._names)}"
        )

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
        with _blaming(source):
            return np.array([self.of(label) for label in distinct.tolist()], float)[place]

    def _is_index(self, number: float) -> bool:
        return number.is_integer() and 0 <= number < (len(self._names) or 1e9)


def _header_and_body(path: Path, key: str, answers: Sequence[str]) -> tuple[list[str], list[Row]]:
    rows = read_rows(path)
    for index, row in enumerate(rows):
        titles = [_plain(cell) for cell in row.cells]
        found = next((title for title in (key, *_KEYS) if title in titles), None)
        if found and any((_RATERS if t.startswith(_RATERS) else t) in answers for t in titles):
            return [key if title == found else title for title in titles], rows[index + 1 :]
    # A sheet of ours that has lost its label column would pass the model's answers for labels.
    is_ours = any(_plain(row.cells[-1]) in _NOT_LABELS for row in rows[:5])
    if len(answers) > 1 or is_ours or max((len(row.cells) for row in rows), default=0) != 2:
        wanted = " or ".join(f"`{name}`" for name in answers)
        raise InputError(f"{path} has no header with the columns `{key}` and {wanted}; add it.")
    return [key, *answers], rows


@contextlib.contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        end = "" if str(error).endswith((".", "?")) else "."
        raise InputError(f"{source}: {error}{end}") from error


def _plain(text: str) -> str:
    """A spreadsheet may have turned 3 into 3.0."""
    return re.sub(r"^([+-]?\d+)[.,]0+$", r"\1", plain(text))
