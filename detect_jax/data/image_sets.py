"""Image files as a data set: where their labels come from."""

import json
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from detect_jax.core import limits
from detect_jax.core.errors import InputError, first_line
from detect_jax.data.array_files import array_labels
from detect_jax.data.dataset import Dataset, Labels
from detect_jax.data.folder_layout import folder_classes, in_split
from detect_jax.data.image_files import FORMATS, ImageFiles
from detect_jax.data.label_table import read_label_table
from detect_jax.data.notes import note_left_out

_NVIDIA_LABELS = "dataset.json"


def open_images(
    source: Path, table: Path | None, columns: Sequence[str], split: str, white: float | None
) -> Dataset:
    """Labels come from `table`, else from NVIDIA's dataset.json, else from the folders."""
    files = ImageFiles(source, white)
    listing = None if table else _nvidia_listing(files)
    used = (listing and listing[0], table and os.path.relpath(table, source))
    note_left_out([name for name in files.others if name not in used], source, f"not {FORMATS}")
    stated: tuple[np.ndarray, Labels | None]
    if table is not None:
        stated = read_label_table(
            table, files.names, columns, split=split, home=source.resolve().name
        )
    elif listing is not None:
        stated = _nvidia_labels(files, *listing)
    else:
        return files.dataset(*folder_classes(files.names, split, source))
    taken, _ = in_split([files.names[position] for position in stated[0]], split, source)
    return files.dataset(*stated).subset(taken)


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


def _nvidia_labels(files: ImageFiles, name: str, pairs: object) -> tuple[np.ndarray, Labels | None]:
    if pairs is None:
        return np.arange(len(files.names)), None
    prefix = name.removesuffix(_NVIDIA_LABELS)
    try:
        given = {prefix + image.replace("\\", "/"): label for image, label in dict(pairs).items()}  # type: ignore[call-overload]
        positions = [at for at, image in enumerate(files.names) if image in given]
        values = np.array([given[files.names[at]] for at in positions], float)
        if not positions or not np.isfinite(values).all():
            raise ValueError("no image has a number")
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(
            f"The `labels` of {files.source / name} are not pairs of an image's path and a number "
            f"({first_line(error)}). Mend them, or give a label table in data.labels."
        ) from error
    unlisted = [image for image in files.names if image not in given]
    note_left_out(unlisted, files.source, f"no label in {_NVIDIA_LABELS}")
    # Fractions are conditions, such as a camera's pose.
    return np.array(positions), None if (values % 1).any() else array_labels(values, None)
