"""Opens a data set of any kind, found from what the path holds."""

import gzip
import struct
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from detect_jax.core.errors import InputError, first_line, require_positive
from detect_jax.core.files import PathLike, existing_path
from detect_jax.data import array_files, image_files, image_sets, parquet_shards, tfds_source
from detect_jax.data.dataset import Dataset
from detect_jax.data.in_memory import Arrays
from detect_jax.data.label_cells import Request
from detect_jax.data.notes import note_taken


def open_dataset(
    path: PathLike | Arrays,
    labels: PathLike | None = None,
    columns: Sequence[str] = (),
    classes: Sequence[str] = (),
    split: str = "train",
    max_value: float | None = None,
) -> Dataset:
    """Opens an image folder or zip, Parquet shards, an IDX or npz file, or a TFDS data set.

    Args:
        path: The data, "tfds:NAME", or arrays in memory.
        labels: A label table for image files, or the IDX labels.
        columns: The table's columns to use, or the labels to take from a column of lists.
        classes: Keep only these classes.
        split: Of data that have splits: one, several with commas, or "all".
        max_value: White, in images with more than 8 bits.
    """
    if max_value is not None:
        require_positive("data.max_value", max_value)
    if str(path).startswith("tfds:"):
        path = tfds_source.prepared_folder(str(path).removeprefix("tfds:"))
    source = path if isinstance(path, Arrays) else existing_path(path, "data set")
    table = None if labels is None else existing_path(labels, "label table")
    request = Request(columns, classes, split)
    if isinstance(source, Path) and not table and (shards := parquet_shards.shards_in(source)):
        dataset = parquet_shards.open_shards(source, shards, request, max_value)
    elif isinstance(source, Path) and _holds_image_files(source):
        dataset = image_sets.open_images(source, table, request, max_value)
    else:
        dataset = _open_records(source, table, columns, split, max_value)
    dataset = dataset.with_classes(classes) if classes else dataset
    note_taken(dataset, source)
    return dataset


def _holds_image_files(path: Path) -> bool:
    if path.is_dir():
        return not (path / tfds_source.INFO).exists()
    return zipfile.is_zipfile(path) and not _is_npz(path)


def _is_npz(path: Path) -> bool:
    with image_files.open_archive(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist() or [""])


def _open_records(
    source: Path | Arrays,
    labels: Path | None,
    columns: Sequence[str],
    split: str,
    white: float | None,
) -> Dataset:
    try:
        if isinstance(source, Path) and source.is_file() and array_files.is_idx(source):
            return array_files.open_idx(source, labels, white)
        if labels is not None:
            raise InputError("a label table goes with image files only; leave data.labels out")
        if isinstance(source, Arrays):
            return array_files.open_arrays(source, white)
        if source.is_dir():
            return tfds_source.open_tfds(source, split, columns, white)
        if zipfile.is_zipfile(source):
            return array_files.open_npz(source, split, white)
        raise InputError("it is not a whole zip, npz, Parquet or IDX file; give one, or a folder")
    except InputError as error:
        name = f"the data {source}" if isinstance(source, Path) else source
        raise InputError(f"Cannot read {name}: {str(error).rstrip('.')}.") from error
    except (
        EOFError,
        ValueError,
        struct.error,
        zlib.error,
        gzip.BadGzipFile,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(
            f"The data {source} are cut off or damaged ({first_line(error)}). Get them again."
        ) from error
