"""Image files as a data set: where their labels come from."""

import json
import logging
import os
from pathlib import Path, PurePosixPath

import numpy as np

from detect_jax.core import limits
from detect_jax.core.errors import InputError, first_line
from detect_jax.core.words import some_of
from detect_jax.data import splits
from detect_jax.data.array_files import array_labels
from detect_jax.data.bundled_tables import bundled_rows
from detect_jax.data.dataset import Dataset, Labels, class_key
from detect_jax.data.folder_layout import folder_classes, in_split
from detect_jax.data.image_files import FORMATS, ImageFiles
from detect_jax.data.label_cells import NoLabels, Request, labelled
from detect_jax.data.label_columns import default_columns, is_stated
from detect_jax.data.label_rows import LabelRows
from detect_jax.data.label_table import read_label_table
from detect_jax.data.mask_files import masks_among
from detect_jax.data.notes import note_left_out, note_unlabelled, silenced

_NVIDIA_LABELS = "dataset.json"
_FOLDER = "folder"  # in `data.columns`

Found = tuple[np.ndarray, Labels | None]  # positions, and their labels

logger = logging.getLogger(__name__)


def open_images(source: Path, table: Path | None, request: Request, white: float | None) -> Dataset:
    """Labels come from `table`, else from a tool's file among the images, else from the folders."""
    files = ImageFiles(source, white)
    masks = masks_among(files.names, files.picture, set(map(class_key, request.classes)))
    note_left_out([files.names[at] for at in sorted(masks)], source, "masks, not photos")
    photos = np.array([at for at in range(len(files.names)) if at not in masks])
    names = [files.names[at] for at in photos]
    listing = None if table else _nvidia_listing(files)
    bundled, used = (None, []) if table or listing else bundled_rows(files, names)
    used += [listing[0]] if listing else [os.path.relpath(table, source)] if table else []
    note_left_out([name for name in files.others if name not in used], source, f"not {FORMATS}")
    stated: Found
    if table is not None:
        home, split, classes = source.resolve().name, request.split, request.classes
        stated = read_label_table(table, names, request.columns, None, split, home, classes)
    elif listing is not None:
        stated = _nvidia_labels(names, source, *listing)
    else:
        found = _bundled_labels(bundled, names, request, source) if bundled else None
        taken, labels = found or folder_classes(names, request.split, source, request.classes)
        return files.dataset(photos[taken], labels)
    taken, _ = in_split([names[position] for position in stated[0]], request.split, source)
    return files.dataset(photos[stated[0]], stated[1]).subset(taken)


def _bundled_labels(
    table: LabelRows, names: list[str], request: Request, source: Path
) -> Found | None:
    """None if the folders are to say, since the table has no labels for this split."""
    if list(request.columns) == [_FOLDER] and _FOLDER not in table.titles:
        return None
    try:
        if not request.columns:
            _require_one_source(table, names, source)
        found = labelled(table, request, is_given=False)
    except NoLabels as error:
        if request.columns:
            raise
        logger.warning("%s", error)
        return None
    with silenced():
        taken, _ = in_split(names, request.split, source)
    if not (is_taken := np.isin(found.positions, taken)).any():
        return None
    in_split(names, request.split, source)  # for its notes
    listed = {row.position for row in table.rows}
    reasons = {at: found.left_out.get(at) if at in listed else "no label" for at in taken.tolist()}
    note_unlabelled({names[at]: why for at, why in reasons.items() if why}, table.short_name)
    return found.positions[is_taken], found.labels._replace(values=found.labels.values[is_taken])


def _require_one_source(table: LabelRows, names: list[str], source: Path) -> None:
    """Folders may be classes beside a column of sites, or shards beside a column of classes."""
    with silenced():
        columns = default_columns(table, is_given=False)
        positions, folders = folder_classes(names, splits.ALL, source)
    if folders is None or not columns or any(is_stated(table, column) for column in columns):
        return
    folder_of = dict(zip(positions.tolist(), folders.values.tolist(), strict=True))
    cells = zip(table.rows, *map(table.column, columns), strict=True)
    pairs = {(folder_of.get(row.position), tuple(own)) for row, *own in cells}
    if not len(pairs) == len({folder for folder, _ in pairs}) == len({own for _, own in pairs}):
        titles = some_of([table.titles[column] for column in columns])
        raise InputError(
            f"The labels of {source} are either its folders ({some_of(folders.names, 5)}) or in "
            f"the columns of {table.short_name} ({titles}). Set data.columns to `{_FOLDER}`, or to "
            "the columns to use."
        )


def _nvidia_listing(files: ImageFiles) -> tuple[str, object] | None:
    """The name and `labels` of the file that StyleGAN's dataset_tool.py puts above the images."""
    for name in files.others:
        prefix = name.removesuffix(_NVIDIA_LABELS)
        is_listing = PurePosixPath(name).name == _NVIDIA_LABELS
        if is_listing and all(image.startswith(prefix) for image in files.names):
            try:
                content = json.loads(files.content(name, limits.TEXT_BYTES))
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{files.source / name} is damaged ({first_line(error)}). Restore or remove it."
                ) from error
            if isinstance(content, dict) and "labels" in content:
                return name, content["labels"]
    return None


def _nvidia_labels(names: list[str], source: Path, name: str, pairs: object) -> Found:
    if pairs is None:
        return np.arange(len(names)), None
    prefix = name.removesuffix(_NVIDIA_LABELS)
    try:
        given = {prefix + image.replace("\\", "/"): label for image, label in dict(pairs).items()}  # type: ignore[call-overload]
        positions = [at for at, image in enumerate(names) if image in given]
        values = np.array([given[names[at]] for at in positions], float)
        if not positions or not np.isfinite(values).all():
            raise ValueError("no image has a number")
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(
            f"The `labels` of {source / name} are not pairs of an image's path and a number "
            f"({first_line(error)}). Mend them, or give a label table in data.labels."
        ) from error
    unlisted = [image for image in names if image not in given]
    note_left_out(unlisted, source, f"no label in {_NVIDIA_LABELS}")
    # Fractions are conditions, such as a camera's pose.
    return np.array(positions), None if (values % 1).any() else array_labels(values, None)
