"""The tags in an export of CVAT for images, as a table."""

from pathlib import Path
from typing import Any
from xml.parsers import expat

from detect_jax.core import limits
from detect_jax.core.errors import InputError
from detect_jax.data import splits
from detect_jax.data.table_file import Table, table_of

TAGS = "label"


def cvat_table(content: bytes, path: Path) -> Table:
    """A row for each image, with its tags as a list, and a column for each of their attributes."""
    reader = _Reader(path)
    try:
        reader.parser.Parse(content, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{path} is not XML as CVAT writes it ({error}). Export the task again as CVAT for "
            "images."
        ) from error
    return table_of(reader.records, "Line", path)


class _Reader:
    """Keeps no tree, since most of a large export is shapes."""

    def __init__(self, path: Path) -> None:
        self.records: list[tuple[int, dict[str, Any]]] = []
        self._path, self._tag, self._attribute = path, "", ""
        self._open: list[str] = []
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = lambda name: self._open.pop()
        self.parser.CharacterDataHandler = self._text
        self.parser.EntityDeclHandler = self._refuse_entity

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._open.append(name)
        limits.require_count(len(self._open), limits.NESTING, str(self._path), "levels")
        match self._open:
            case ["annotations", "image"]:
                limits.require_count(
                    len(self.records), limits.TABLE_ROWS, str(self._path), "images"
                )
                # A project's subsets are folders, and may repeat a name.
                subset = attributes.get("subset", "")
                record = {
                    "image": f"{subset}/{attributes['name']}" if subset else attributes["name"]
                }
                record |= {"subset": subset} if splits.kind_of(subset) else {}
                self.records.append((self.parser.CurrentLineNumber, record))
            case ["annotations", "image", "tag"]:
                self._tag = attributes["label"]
                tags = self.records[-1][1].setdefault(TAGS, [])
                tags += [] if self._tag in tags else [self._tag]
            case ["annotations", "image", "tag", "attribute"]:
                self._attribute = f"{self._tag}.{attributes['name']}"
                self.records[-1][1][self._attribute] = ""

    def _text(self, text: str) -> None:
        if self._open == ["annotations", "image", "tag", "attribute"]:
            self.records[-1][1][self._attribute] += text

    def _refuse_entity(self, *declaration: object) -> None:
        raise ValueError("it declares an entity")
