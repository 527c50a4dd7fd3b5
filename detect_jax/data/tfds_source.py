"""Data sets that tensorflow-datasets has prepared as ArrayRecord. TensorFlow is not needed."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from detect_jax.core.errors import InputError
from detect_jax.data import pictures
from detect_jax.data.dataset import Dataset, Labels, index_of

INFO = "dataset_info.json"


def prepared_folder(name: str) -> Path:
    """The newest prepared version of `name` or `name/config`. Nothing is downloaded."""
    root = Path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")).expanduser()
    folder = root / name.replace(":", "/")
    versions = [info.parent for pattern in (INFO, f"*/{INFO}") for info in folder.glob(pattern)]
    if not versions:
        raise InputError(
            f"{folder} holds no prepared data set. Run `tfds build {name} "
            "--file_format=array_record`, or set TFDS_DATA_DIR."
        )
    return max(versions, key=lambda path: [part.zfill(9) for part in path.name.split(".")])


def open_tfds(folder: Path, split: str, columns: Sequence[str]) -> Dataset:
    try:
        import tensorflow_datasets as tfds
    except ImportError as error:
        raise InputError("it needs tensorflow-datasets; install the extra `tfds`") from error
    builder = tfds.builder_from_directory(folder)
    info = builder.info
    if info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
        raise InputError("only TensorFlow reads it; build it with --file_format=array_record")
    index_of(split.partition("[")[0], list(info.splits), "split")
    images, classes = (
        [name for name, feature in info.features.items() if isinstance(feature, kind)]
        for kind in (tfds.features.Image, tfds.features.ClassLabel)
    )
    if not images:
        raise InputError(f"it has no image among {', '.join(info.features)}; use one that has")
    decoders = {name: tfds.decode.SkipDecoding() for name in images}
    source = builder.as_data_source(split, decoders=decoders)

    def picture(position: int) -> np.ndarray:
        return pictures.decode(source[position][images[0]], f"record {position} of {folder}")

    if not classes:
        return Dataset(picture, np.arange(len(source)))
    wanted = columns[0] if columns else "label" if "label" in classes else classes[0]
    labels = _labels(source, info.features, classes[index_of(wanted, classes, "label column")])
    dataset = Dataset(picture, np.arange(len(source)), labels)
    # Splits whose labels are withheld give -1.
    known = np.flatnonzero(labels.values >= 0)
    return dataset.subset(known) if len(known) else Dataset(picture, dataset.positions)


def _labels(source: Any, features: Any, name: str) -> Labels:
    values = np.fromiter((source[row][name] for row in range(len(source))), np.int32)
    return Labels(values, tuple(features[name].names))
