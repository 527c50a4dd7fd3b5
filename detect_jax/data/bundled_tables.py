"""Label tables that a tool puts with the images: Hugging Face's, Roboflow's and CVAT's."""

import bisect
import logging
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from detect_jax.core import limits
from detect_jax.core.errors import InputError
from detect_jax.data import label_table, parquet_tables, pictures
from detect_jax.data.image_files import ImageFiles
from detect_jax.data.label_rows import LabelRows, merged
from detect_jax.data.table_file import text_of

_ROBOFLOW, _CVAT = "_classes.csv", "annotations.xml"
_HUGGING_FACE = ("metadata.jsonl", "metadata.csv", "metadata.parquet")
_FILE_COLUMN = re.compile(r"(.*_)?file_name")

logger = logging.getLogger(__name__)


def bundled_rows(files: ImageFiles, names: Sequence[str]) -> tuple[LabelRows | None, list[str]]:
    """The rows of all such tables about the sorted `names`, and the tables that were read."""
    tables: dict[str, LabelRows] = {}
    for name in files.others:
        folder = name.removesuffix(kind := PurePosixPath(name).name)
        if kind not in (_ROBOFLOW, _CVAT, *_HUGGING_FACE):
            continue
        start, end = (bisect.bisect(names, folder + last) for last in ("", "\U0010ffff"))
        inside = [image.removeprefix(folder) for image in names[start:end]]
        if inside and (table := _rows(files, name, inside, start)):
            tables[name] = table
    is_roboflow = all(name.endswith(_ROBOFLOW) for name in tables)
    # Roboflow's splits need not have a column for a class that they lack.
    rows = merged(list(tables.values()), "0" if is_roboflow else "") if tables else None
    return rows, list(tables)


def _rows(files: ImageFiles, name: str, inside: list[str], start: int) -> LabelRows | None:
    """None for a file that only has such a table's name."""
    path = files.source / name
    try:
        content = files.content(name, label_table.most_bytes(path))
    except pictures.DamagedImage as error:
        raise InputError(f"Cannot read the labels in {error.cause}. Mend or remove it.") from error
    if path.name in _HUGGING_FACE and not _has_file_column(content, path):
        logger.warning(
            "%s has no column file_name, and is not read. If it holds labels, give it in "
            "data.labels.",
            path,
        )
        return None
    if path.name == _CVAT and not re.search(rb"<tag\s", content):
        return None
    key = _FILE_COLUMN if path.name in _HUGGING_FACE else None
    return label_table.matched_rows(path, content, inside, first=start, key=key, confined=True)


def _has_file_column(content: bytes, path: Path) -> bool:
    if path.suffix == ".parquet":
        with parquet_tables.opened(path, content) as file:
            return any(map(_FILE_COLUMN.fullmatch, file.schema_arrow.names))
    return "file_name" in text_of(content[: limits.LINE_BYTES], path).casefold()
