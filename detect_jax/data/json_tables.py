"""JSON Lines, a JSON list of records, and Label Studio's list of tasks, as tables."""

import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from detect_jax.core import limits
from detect_jax.core.errors import InputError, first_line
from detect_jax.data.label_columns import ANNOTATION_ID
from detect_jax.data.table_file import Table, table_of, text_of

Record = dict[str, Any]

_WHOLE_IMAGE = ("choices", "taxonomy")  # Label Studio's kinds of result


def json_table(content: bytes, path: Path) -> Table:
    text = text_of(content, path)
    if not text[:1000].lstrip().startswith("["):
        return table_of(_records(_lines(text, path), "Line", path), "Line", path)
    limits.require_size(len(content), limits.JSON_BYTES, str(path))
    items = enumerate(_parsed(text, str(path)), 1)
    return table_of(_records(items, "Item", path), "Item", path)


def _lines(text: str, path: Path) -> Iterator[tuple[int, object]]:
    count = max(text.count("\n"), text.count("\r"))
    limits.require_count(count, limits.TABLE_ROWS, str(path), "lines")
    lines = io.StringIO(text, newline=None)
    for number, line in enumerate(iter(lambda: lines.readline(limits.LINE_BYTES + 1), ""), 1):
        if len(line) > limits.LINE_BYTES:
            raise InputError(
                f"Line {number} of {path} is too long: the limit is {limits.LINE_BYTES:,} "
                "characters. Write one record on each line, and keep images in files."
            )
        if line.strip():
            # Files that were joined may have a byte-order mark each.
            yield number, _parsed(line.removeprefix("\ufeff"), f"Line {number} of {path}")


def _parsed(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{place} is not JSON ({first_line(error)}). Give a list of records, or one whole "
            "record on each line."
        ) from error


def _records(
    items: Iterable[tuple[int, object]], unit: str, path: Path
) -> Iterator[tuple[int, Record]]:
    for number, item in items:
        if not isinstance(item, dict):
            raise InputError(
                f'{unit} {number} of {path} is no record. Write it as {{"file_name": "a.png", '
                '"label": "cat"}.'
            )
        if not (isinstance(item.get("data"), dict) and "annotations" in item):
            yield number, item
            continue
        try:
            yield from ((number, record) for record in _annotations(item))
        except (TypeError, KeyError, AttributeError) as error:
            raise InputError(
                f"{unit} {number} of {path} is not a task as Label Studio writes it "
                f"({first_line(error)}). Export the project again."
            ) from error


def _annotations(task: Record) -> list[Record]:
    """A record for each, as in the tool's own CSV. A model's predictions are no labels."""
    records = []
    for annotation in task["annotations"]:
        answers: Record = {}
        for result in () if annotation.get("was_cancelled") else annotation["result"]:
            # A value with more than its answer describes a region.
            if result.get("type") in _WHOLE_IMAGE and len(result["value"]) == 1:
                answers.setdefault(str(result["from_name"]), []).append(result["value"])
        for name, values in answers.items():
            if len(values) == 1 and len(choices := values[0].get("choices", ())) == 1:
                answers[name] = choices[0]
        records.append(answers)
    # An input may have the name of an answer, and must not stand in for one that is missing.
    inputs = {f"data.{name}": value for name, value in task["data"].items()}
    return [inputs | {ANNOTATION_ID: None} | answers for answers in records or [{}]]
