"""Text tables as people save them: any separator and encoding, with blank rows."""

import codecs
import collections
import csv
import io
import math
import unicodedata
from pathlib import Path
from typing import NamedTuple

from detect_jax.core import limits
from detect_jax.core.errors import InputError

SEPARATORS = ",;\t|"


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(path: Path) -> list[Row]:
    """The rows that are not blank, without empty cells at their ends.

    The separator is the one that cuts the most rows into the same number of cells.
    """

    def regularity(rows: list[Row]) -> tuple[int, int]:
        widths = collections.Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        return widths.total(), max(widths, key=widths.__getitem__, default=0)

    text = read_text(path)
    return max((split_rows(text, separator) for separator in SEPARATORS), key=regularity)


def read_text(path: Path) -> str:
    content = limits.read_bytes(path, limits.TEXT_BYTES)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a spreadsheet workbook; save it as CSV.")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def split_rows(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for cells in reader:
            cells = [cell.replace("\0", "").strip().replace("\u2212", "-") for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(Row(reader.line_num, cells))
    except csv.Error:
        return []
    return rows


def number_in(cell: str) -> float:
    """The number, with a decimal point or a decimal comma, or else NaN."""
    try:
        return float(unicodedata.normalize("NFKC", cell).removeprefix("'").replace(",", "."))
    except ValueError:
        return math.nan
