"""Finds the images that a table names, and the column that names them."""

import collections
import functools
import os
import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from detect_jax.core.errors import InputError
from detect_jax.core.words import plain
from detect_jax.data.pictures import is_image_name

AMBIGUOUS = -1
# As pandas, R, polars and people title row numbers.
_ROW_NUMBERS = re.compile(r"|unnamed: \d+|level 0|x|\.\.\.1|#|no|nr|index|idx|row( ?(n\w*|id))?")
_LABELS = re.compile(r"(label|class|category|target|choice)(s|es)?( ?(name|id))?|y|ground truth")
# Label Studio puts eight hex digits before the name of a file that is uploaded.
_UPLOAD = re.compile(r"(?:.*/)?upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)")
_IDS = re.compile(r"\bid\b|file|image|img|photo|picture|frame|\bname|path")


class ImageNames:
    """A cell may be the end of an image's path, with or without its suffix, or have more folders.

    Args:
        home: The name of the folder that holds the images.
    """

    def __init__(self, names: Sequence[str], home: str = "") -> None:
        keys = list(map(_key, names))
        self._tails: dict[str, int] = {}
        for position, key in enumerate(keys):
            parts = key.split("/")
            for tail in ("/".join(parts[start:]) for start in range(len(parts))):
                for spelling in {tail, tail.rpartition(".")[0] or tail}:
                    self._tails[spelling] = AMBIGUOUS if spelling in self._tails else position
        shared = os.path.commonprefix([key.split("/")[:-1] for key in keys])  # noqa: RUF071
        self._home = shared[-1] if shared else _key(home)
        self._whole = _unique("/".join(key.split("/")[len(shared) :]) for key in keys)
        self._tails |= _unique(keys)
        self._keys = keys
        self._exact = {name: position for position, name in enumerate(names)}

    def positions(self, cells: Collection[str]) -> dict[str, int]:
        """Of those of a column's cells that name an image. Several images are AMBIGUOUS."""
        found, prefixed = {}, collections.defaultdict(dict)  # type: ignore[var-annotated]
        for cell in cells:
            key = _key(cell if cell in self._exact else _path_in(cell))
            position = self._exact.get(cell, self._tails.get(key))
            if position is None and (number := re.fullmatch(r"(\d+)[.,]0+", key)):
                position = self._tails.get(number[1])
            if position is not None:
                found[cell] = position
            elif "/" in key:
                parts = key.split("/")
                for start in range(1, len(parts)):
                    if (position := self._whole.get("/".join(parts[start:]))) is not None:
                        prefixed[parts[start - 1]][cell] = position
                        break
                else:
                    if (upload := _UPLOAD.fullmatch(key)) and upload[1] in self._uploads:
                        found[cell] = self._uploads[upload[1]]
        # Beside the rows of this folder, those of `val/` are about other images of the same names.
        chosen = [prefixed[self._home]] if self._home in prefixed else list(prefixed.values())
        claims = collections.Counter(at for each in chosen for at in set(each.values()))
        for each in chosen:
            found |= {cell: at if claims[at] == 1 else AMBIGUOUS for cell, at in each.items()}
        return found

    @functools.cached_property
    def _uploads(self) -> dict[str, int]:
        """By the names that Label Studio's web framework leaves of the files' own."""
        names = (key.rpartition("/")[2].strip().replace(" ", "_") for key in self._keys)
        return _unique(re.sub(r"[^-\w.]", "", name) for name in names)


def is_file_name(cell: str) -> bool:
    return is_image_name(_path_in(cell).replace("\\", "/").rpartition("/")[2])


def _path_in(cell: str) -> str:
    """Of an address: in the cloud, or of a local file that Label Studio serves."""
    if "/local-files/?d=" in cell:
        return unquote(cell.partition("?d=")[2])
    if cell.startswith(("http://", "https://", "file://", "/data/upload/")):
        return unquote(cell.partition("?")[0])
    return cell


def is_row_numbers(title: str) -> bool:
    return bool(_ROW_NUMBERS.fullmatch(title.casefold().replace("_", " ").rstrip(".")))


def is_label(title: str) -> bool:
    return bool(_LABELS.fullmatch(plain(title)))


def strength(cells: Collection[str]) -> tuple[int, int]:
    """Whole file names outrank numbers that happen to equal a file's stem."""
    return sum(bool(re.search(r"\.[a-zA-Z]", cell)) for cell in cells), len(cells)


def id_column(named: Mapping[int, Mapping[str, object]], titles: Sequence[str], path: Path) -> int:
    """Which column names the images.

    Args:
        named: For each column that names any, its cells in order, each with its image.
        titles: Of the columns, as far as they have any.
    """

    def title(column: int) -> str:
        return titles[column] if column < len(titles) else f"column {column + 1}"

    best = max(named, key=lambda column: strength(named[column]))
    if strength(named[best])[0]:
        return best
    # Labels such as 0 and 1 name a few images too.
    rivals = [column for column in named if not is_label(title(column))] or list(named)
    ids = [column for column in rivals if _IDS.search(plain(title(column)))]
    most = max(len(named[column]) for column in ids or rivals)
    rivals = [column for column in ids or rivals if 2 * len(named[column]) > most]
    rivals = [column for column in rivals if not is_row_numbers(title(column))] or rivals
    first = rivals[0]
    others = [c for c in rivals if list(named[c].values()) != list(named[first].values())]
    if is_row_numbers(title(first)):
        others += [c for c, each in enumerate(titles) if _IDS.search(plain(each)) and c != first]
    if others:
        one, other = (repr(title(c) or f"column {c + 1}") for c in (first, others[0]))
        raise InputError(
            f"Both {one} and {other} of {path} could name the images. Remove the one that does "
            "not, or give whole file names in the one that does."
        )
    return first


def _unique(keys: Iterable[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for position, key in enumerate(keys):
        found[key] = AMBIGUOUS if key in found else position
    return found


def _key(name: str) -> str:
    """Equal for the ways that Windows, macOS, spreadsheets and people write one path."""
    name = unicodedata.normalize("NFKC", name).removeprefix("'")
    name = name.replace("\\", "/").removeprefix("./").casefold()
    return posixpath.normpath(name) if "./" in name or "//" in name else name
