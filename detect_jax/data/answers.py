"""Sheets of verdicts and labels, as people fill them in."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from detect_jax.core.errors import InputError, suggestion
from detect_jax.core.tasks import Task
from detect_jax.core.words import plain
from detect_jax.data.cell_numbers import number_in
from detect_jax.data.table_file import read_numbered_rows

_UNSURE = {"unknown", "unsure", "not sure", "ambiguous", "abstain", "?", "n/a", "na", "#n/a"}
_YES, _NO = {"yes", "y", "true", "1", "+1"}, {"no", "n", "false", "0", "-1"}
_VERDICTS = {
    **dict.fromkeys(("relevant", *_YES), "relevant"),
    **dict.fromkeys(("spurious", "irrelevant", "not relevant", *_NO), "spurious"),
    **dict.fromkeys(_UNSURE, "unknown"),
}


@dataclasses.dataclass(frozen=True)
class Sheet:
    path: Path
    columns: list[str]
    rows: list[tuple[int, dict[str, str]]]  # a line's number, and its cells by column

    @classmethod
    def read(cls, path: Path, key: str, others: Sequence[str]) -> "Sheet":
        """The header is the first row with a column `key`, and one that starts like `others`."""
        rows = read_numbered_rows(path)
        for header in rows:
            columns = list(map(_plain, header.cells))
            if key in columns and any(name.startswith(tuple(others)) for name in columns):
                break
        else:
            raise InputError(
                f"{path} has no header with the columns {key} and {' or '.join(others)}; add it."
            )
        sheet = cls(path, columns, [])
        for name in {name for name in columns if name and columns.count(name) > 1}:
            raise InputError(f"{path} has two columns called {name!r}; rename or remove one.")
        for line, cells in rows[rows.index(header) + 1 :]:
            named = dict(zip(columns, cells, strict=False))
            if len(cells) > len(columns):
                raise InputError(
                    f"Line {line} of {path} has {len(cells)} cells where the header has "
                    f"{len(columns)}. Put quotes around text that holds the separator."
                )
            if named.get(key) and _plain(named[key]) != key:
                sheet.rows.append((line, named))
            elif not named.get(key) and any(named.get(name) for name in others):
                raise InputError(f"Line {line} of {path} has no {key}; fill it in or remove it.")
        if not sheet.rows:
            raise InputError(f"{path} has a header and no rows; fill it in.")
        return sheet

    @contextlib.contextmanager
    def at(self, line: int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            end = "" if str(error).endswith((".", "?")) else "."
            raise InputError(f"Line {line} of {self.path}: {error}{end}") from error


def verdict_in(text: str) -> str:
    if _plain(text) not in _VERDICTS:
        known = ("relevant", "spurious", "unknown")
        raise InputError(
            f"{text!r} is no verdict; use {', '.join(known)}.{suggestion(text, known)}"
        )
    return _VERDICTS[_plain(text)]


def label_in(text: str, task: Task) -> float | None:
    """A class by its name or number, yes or no, or a regression's number. None is unsure."""
    word, names = _plain(text), list(map(_plain, task.answers))
    if names.count(word) == 1:
        return float(names.index(word))
    if word in _UNSURE:
        return None
    if not task.classifies:
        if math.isfinite(number := number_in(text)):
            return number
        raise InputError(f"{text!r} is no number; give one, or unsure")
    if task.yes_or_no and word in _YES | _NO:
        return float(word in _YES)
    if (index := re.fullmatch(r"(?:class )?(\d{1,9})", word)) and int(index[1]) < (
        len(names) or 1e9
    ):
        return float(index[1])
    listed = ", ".join(task.answers[:12]) or "a class's number"
    raise InputError(
        f"{text!r} is no label; use {listed} or unsure.{suggestion(text, task.answers)}"
    )


def _plain(text: str) -> str:
    """A spreadsheet may have turned 3 into 3.0."""
    return re.sub(r"^([+-]?\d+)[.,]0+$", r"\1", plain(text))
