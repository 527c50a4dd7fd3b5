"""The `system` section, and the model and task that it describes."""

import dataclasses
import logging
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core.errors import InputError, require_choice
from detect_jax.core.overrides import model_name
from detect_jax.core.task_settings import make_task
from detect_jax.core.tasks import RETURNS, Task
from detect_jax.systems.loading import load_system
from detect_jax.systems.system import System

_MODEL_OPTIONS = {
    **dict.fromkeys(("size", "mean", "std", "rows"), object),
    **dict.fromkeys(("resize", "fit", "layout", "output"), str),
    **dict.fromkeys(("antialias", "bgr"), bool),
    **dict.fromkeys(("crop", "timeout"), float),
    **dict.fromkeys(("channels", "batch_size", "retries", "max_queries"), int),
}
# Options that change no answer.
TRANSPORT_OPTIONS = ("batch_size", "timeout", "retries", "max_queries")

logger = logging.getLogger(__name__)


def system_section() -> dict[str, Any]:
    options = {name: placeholder(kind) for name, kind in _MODEL_OPTIONS.items()}
    return {"model": placeholder(object), "returns": "auto", **options}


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
