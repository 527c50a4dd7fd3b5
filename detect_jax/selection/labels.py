"""The labels that come back for a pool, matched to its inputs by name."""

import logging
import math
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detect_jax.core.errors import InputError
from detect_jax.data.answers import Meanings, Sheet
from detect_jax.data.table_file import number_in

OWN_LABELS = "pool"  # in `labels`, for those that came with the pool

logger = logging.getLogger(__name__)


def read_answers(path: Path, names: Sequence[str], meanings: Meanings) -> np.ndarray:
    """The labels [n] of a table with the columns `input` and `label`, or with just two."""
    sheet = Sheet.read(path, "input", ("label",), strict=False)
    places = {_key(name).casefold(): index for index, name in enumerate(names)}
    places |= {_key(name): index for index, name in enumerate(names)}
    labels, lines, strangers = np.full(len(names), np.nan), dict[int, int](), []
    for line, cells in sheet.rows:
        name, label = cells["input"], cells.get("label", "")
        spellings = (_key(name), _key(name).casefold(), f"{number_in(name):.15g}")
        index = next((places[each] for each in spellings if each in places), None)
        if index is None:
            strangers += [f"{name!r} on line {line}"] if label else []
            continue
        with sheet.at(line):
            value = meanings.of(label)
        if not math.isnan(value):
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


def _key(name: str) -> str:
    """An apostrophe is what keeps a name such as -1.png from being a formula."""
    name = unicodedata.normalize("NFKC", name).strip().removeprefix("'")
    return name.replace("\\", "/").removeprefix("./")
