"""Reads the data sets. A photo is known by its file, as DATA_SET/PATH."""

import csv
import functools
import io
import re
import zipfile
from pathlib import Path

from PIL import Image

from benchmarks.real.trials import Row

_SHOTS = 20  # TrashNet numbers an object's shots in a row, so blocks of this many stay together


class Sources:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._zip = functools.cache(self._opened)
        self.rows = functools.cache(self._rows)

    def image(self, source: str) -> Image.Image:
        data, _, path = source.partition("/")
        file = self._folder / source if data == "celeba" else io.BytesIO(self._zip(data).read(path))
        return Image.open(file).convert("RGB")

    def outline(self, source: str) -> Image.Image | None:
        """The subject's mask, where the data set has one."""
        if not source.startswith("pets/"):
            return None
        return Image.open(io.BytesIO(self._zip("pets").read(f"masks/{Path(source).stem}.png")))

    def _opened(self, data: str) -> zipfile.ZipFile:
        name = "clothing_160" if data == "clothing" else data
        return zipfile.ZipFile(self._folder / data / f"{name}.zip")

    def _rows(self, data: str) -> list[Row]:
        """Each has a `source_file`, and the `subject` whose photos stay in one split."""
        if data == "celeba":
            return self._faces()
        if data == "clothing":
            paths = sorted(name for name in self._zip(data).namelist() if name.endswith(".jpg"))
            return [
                {"source_file": f"{data}/{path}", "subject": path, "label": path.split("/")[1]}
                for path in paths
            ]
        table = csv.DictReader(self._zip(data).read("meta.csv").decode().splitlines())
        return [
            row | {"source_file": f"{data}/images/{row['file']}", "subject": _subject(data, row)}
            for row in table
        ]

    def _faces(self) -> list[Row]:
        people = {path.name: path.parent.name for path in self._folder.glob("celeba/images/*/*")}
        with (self._folder / "celeba/attributes.csv").open(newline="") as file:
            return [
                row | {"source_file": f"celeba/images/{who}/{row['filename']}", "subject": who}
                for row in csv.DictReader(file)
                if (who := people.get(row["filename"]))
            ]


def _subject(data: str, row: Row) -> str:
    if data == "waste":
        return f"{row['label']}-{int(re.sub(r'[^0-9]', '', row['file'])) // _SHOTS}"
    return row.get("patient") or row["file"]
