"""Config sections that experiments share, and the objects that they describe."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.checkpoints.stylegan2 import load_generator
from detect_jax.data.dataset import Dataset
from detect_jax.data.sources import open_dataset
from detect_jax.engine.precision import PRECISIONS
from detect_jax.errors import InputError, require_choice
from detect_jax.models.stylegan2.generator import Generator
from detect_jax.systems.loading import load_system
from detect_jax.systems.system import System
from detect_jax.task_settings import make_task
from detect_jax.tasks import RETURNS, Task
from detect_jax.words import listed

_MODEL_OPTIONS = {
    **dict.fromkeys(("size", "mean", "std", "rows"), object),
    **dict.fromkeys(("resize", "fit", "layout", "output"), str),
    **dict.fromkeys(("antialias", "bgr"), bool),
    **dict.fromkeys(("crop", "timeout"), float),
    **dict.fromkeys(("channels", "batch_size", "retries", "max_queries"), int),
}
PATIENCE = ("batch_size", "timeout", "retries", "max_queries")  # options that change no answer

logger = logging.getLogger(__name__)


def generator_section() -> dict[str, Any]:
    return {"path": placeholder(object), "truncation": 0.7, "label": placeholder(int)}


def system_section() -> dict[str, Any]:
    options = {name: placeholder(kind) for name, kind in _MODEL_OPTIONS.items()}
    return {"model": placeholder(object), "returns": "auto", **options}


def task_section() -> dict[str, Any]:
    return {
        "kind": "binary",
        "target": placeholder(object),
        "class_names": placeholder(object),
        "threshold": 0.25,
        "layout": "yolov8",
        "tolerance": placeholder(float),
    }


def engine_section() -> dict[str, Any]:
    return {
        "fast": True,
        "batch_size": placeholder(int),
        "memory_gb": placeholder(float),
        "precision": "auto",
    }


def data_section() -> dict[str, Any]:
    paths = {name: placeholder(str) for name in ("path", "labels")}
    return {
        **paths,
        "columns": placeholder(object),
        "classes": placeholder(object),
        "split": "train",
    }


def hosts_section() -> dict[str, Any]:
    return {"coordinator": placeholder(str), "count": placeholder(int), "index": placeholder(int)}


def require_set(config: ConfigDict, key: str, example: str) -> None:
    if config[key] is None or (isinstance(config[key], str) and not config[key]):
        raise InputError(f"config.{key} is not set; add --config.{key}={example}.")


def dataset_from(config: ConfigDict, section: str = "data") -> Dataset:
    require_set(config, f"{section}.path", "images/")
    data = config[section]
    columns, classes = ([str(name) for name in listed(data[key])] for key in ("columns", "classes"))
    return open_dataset(data.path, data.labels, columns, classes, data.split)


def generator_from(section: ConfigDict) -> Generator:
    return section.path if isinstance(section.path, Generator) else load_generator(section.path)


def system_from(section: ConfigDict) -> System:
    require_choice("returns", section.returns, ("auto", *RETURNS))
    return load_system(section.model, **{name: section[name] for name in _MODEL_OPTIONS})


def task_for(config: ConfigDict, system: System) -> Task:
    """The config's task. The model's class names go into a config that has none of its own."""
    if config.task.class_names is None and system.class_names:
        config.task.class_names = system.class_names
    return make_task(**config.task)


def fitted_task(task: Task, system: System, section: ConfigDict, samples: np.ndarray) -> Task:
    """The task as it reads this model's outputs, which it is tried on."""
    outputs = system(samples)
    if section.returns == "auto":
        fitted = task.fitted_to(outputs)
        if fitted.returns != task.returns:
            logger.warning(
                "%s seems to return %s, and is read that way. If not, set its `returns` option.",
                model_name(section.model),
                fitted.returns.replace("_", "-"),
            )
    else:
        fitted = dataclasses.replace(task, returns=section.returns)
    values = fitted.read(outputs)
    fitted.check(values)
    if np.isnan(fitted.certainty(values)).all():
        raise InputError(
            f"{model_name(section.model)} returns NaN or infinity for every sample image. "
            "Check its weights, and its mean and std options."
        )
    return fitted


def checked_precision(name: str) -> str:
    require_choice("engine.precision", name, ("auto", *PRECISIONS))
    # Only accelerators multiply faster in 16 bits.
    return name if name != "auto" else "float32" if jax.default_backend() == "cpu" else "mixed"


def model_name(model: Any) -> str:
    if isinstance(model, str | Path):
        return Path(model).name
    return getattr(model, "__name__", type(model).__name__)


def device_description() -> str:
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}"
