"""Tables as rows of text: from records, or from text with any separator and encoding."""

import codecs
import collections
import csv
import io
import json
import math
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from detect_jax.core import limits
from detect_jax.core.errors import InputError

SEPARATORS = ",;\t|"


class Row(NamedTuple):
    line: int
    cells: list[str]
    unclosed: bool = False  # a quote that opens on this line swallows the next ones
    width: int = 0  # with the empty cells at its end, where a separator shows them


class Table(NamedTuple):
    titles: list[str]
    rows: list[Row]
    unit: str = "Line"  # what a row's number counts
    class_names: Mapping[str, tuple[str, ...]] = {}  # by title, of the numbers in a column


def table_of(records: Iterable[tuple[int, Mapping[str, object]]], unit: str, path: Path) -> Table:
    """Numbered records, which need not have the same keys."""
    columns: dict[str, int] = {}
    rows: list[Row] = []
    for number, record in records:
        own = {columns.setdefault(key, len(columns)): value for key, value in record.items()}
        limits.require_count(len(columns), limits.TABLE_COLUMNS, str(path), "columns")
        limits.require_count(len(rows) * len(columns), limits.TABLE_CELLS, str(path), "cells")
        rows.append(Row(number, [cell_of(own.get(column)) for column in range(len(columns))]))
    return Table(list(map(cell_of, columns)), rows, unit)


def cell_of(value: object) -> str:
    """As a CSV file would hold it. What is too large to be a label becomes an empty structure."""
    try:
        text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    except RecursionError:
        return "{}"
    text = text.replace("\0", "").strip() if len(text) <= limits.CELL_CHARACTERS else "{}"
    return text if text.isascii() else text.encode(errors="replace").decode()  # lone surrogates


def read_rows(path: Path) -> list[Row]:
    """The rows that are not blank, without empty cells at their ends.

    The separator is the one that cuts the most rows into the same number of cells.
    """

    def regularity(rows: list[Row]) -> tuple[int, int]:
        widths = collections.Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        return widths.total(), max(widths, key=widths.__getitem__, default=0)

    text = read_text(path)
    rows = max((split_rows(text, separator) for separator in SEPARATORS), key=regularity)
    require_closed_quotes(rows, path)
    return rows


def require_closed_quotes(rows: list[Row], path: Path) -> None:
    for row in rows:
        if row.unclosed:
            raise InputError(
                f"Line {row.line} of {path} opens a quote that does not close where its cell ends. "
                "Close or remove it."
            )


def read_text(path: Path) -> str:
    return text_of(limits.read_bytes(path, limits.TEXT_BYTES), path)


def text_of(content: bytes, path: Path) -> str:
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a spreadsheet workbook; save it as CSV.")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def split_rows(text: str, separator: str) -> list[Row]:
    lines = io.StringIO(text.replace("\0", ""), newline="").readlines()
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
    reader, rows, start = csv.reader(lines, **dialect), [], 0
    try:
        for cells in reader:
            own, start = lines[start : reader.line_num], reader.line_num
            is_open = len(own) > 1 or (start == len(lines) and own[0].count('"') == 1)
            unclosed = is_open and not _is_well_quoted(own, dialect)
            cells = [cell.strip().replace("\u2212", "-") for cell in cells]
            width = 0 if separator == " " else len(cells)
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(Row(start - len(own) + 1, cells, unclosed, width))
    except csv.Error:  # a cell of more than 131,072 characters
        rows.append(Row(start + 1, [""], unclosed=True))
    return rows


def _is_well_quoted(lines: list[str], dialect: dict[str, Any]) -> bool:
    try:
        return bool(list(csv.reader(lines, strict=True, **dialect)))
    except csv.Error:
        return False


def number_in(cell: str) -> float:
    """The number, with a decimal point or a decimal comma, or else NaN."""
    try:
        return float(unicodedata.normalize("NFKC", cell).removeprefix("'").replace(",", "."))
    except ValueError:
        return math.nan
