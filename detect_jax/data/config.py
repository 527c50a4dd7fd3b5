"""The `data` section, and the data set that it describes."""

from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core.overrides import require_set
from detect_jax.core.words import listed
from detect_jax.data.dataset import Dataset
from detect_jax.data.sources import open_dataset


def data_section() -> dict[str, Any]:
    paths = {name: placeholder(str) for name in ("path", "labels")}
    return {
        **paths,
        "columns": placeholder(object),
        "classes": placeholder(object),
        "split": "train",
    }


def dataset_from(config: ConfigDict, section: str = "data") -> Dataset:
    require_set(config, f"{section}.path", "images/")
    data = config[section]
    columns, classes = ([str(name) for name in listed(data[key])] for key in ("columns", "classes"))
    return open_dataset(data.path, data.labels, columns, classes, data.split)
