"""Image files in a folder or a zip archive."""

import functools
import itertools
import os
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from detect_jax.core import limits
from detect_jax.core.errors import InputError, first_line
from detect_jax.data import pictures
from detect_jax.data.dataset import Dataset, Labels, class_labels
from detect_jax.data.label_table import read_label_table


def open_folder(folder: Path, table: Path | None, columns: Sequence[str]) -> Dataset:
    names = [
        Path(parent, name).relative_to(folder).as_posix()
        for parent, _, files in os.walk(folder, followlinks=True)
        for name in files
    ]

    def read(name: str) -> bytes:
        return limits.read_bytes(folder / name, limits.IMAGE_BYTES)

    return _dataset(folder, names, read, table, columns)


def open_zip(path: Path, table: Path | None, columns: Sequence[str]) -> Dataset:
    archive = zipfile.ZipFile(path)
    read = functools.partial(_read_member, archive)
    return _dataset(path, archive.namelist(), read, table, columns)


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    size = archive.getinfo(name).file_size
    limits.require_size(size, limits.IMAGE_BYTES, f"{name} in {archive.filename}")
    try:
        with archive.open(name) as member:
            return member.read(size)  # a header may understate the size
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(
            f"Cannot unpack {name} from {archive.filename} ({first_line(error)}). "
            "Make the archive again."
        ) from error


def _dataset(
    source: Path,
    files: list[str],
    read: Callable[[str], bytes],
    table: Path | None,
    columns: Sequence[str],
) -> Dataset:
    names = sorted(filter(pictures.is_image_name, files))
    if not names:
        raise InputError(f"{source} holds no images (PNG, JPEG, WebP, BMP, TIFF); check the path.")

    def picture(position: int) -> np.ndarray:
        return pictures.decode(read(names[position]), str(source / names[position]))

    if table is not None:
        return Dataset(picture, *read_label_table(table, names, columns), names)
    return Dataset(picture, np.arange(len(names)), _folder_labels(names), names)


def _folder_labels(names: list[str]) -> Labels | None:
    """Classes from the first level of folders that tells the images apart."""
    folders = [PurePosixPath(name).parts[:-1] for name in names]
    shared = itertools.takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))
    depth = len(list(shared))
    if any(len(parts) <= depth for parts in folders):
        return None
    return class_labels([parts[depth] for parts in folders])
