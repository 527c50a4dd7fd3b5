"""The kinds of config, and the one entry point that runs any of them."""

import importlib
import os
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import jax
from ml_collections import ConfigDict

from detect_jax.core import hosts, older_runs, overrides
from detect_jax.core.compilation_cache import caching
from detect_jax.core.errors import InputError, require_choice
from detect_jax.core.files import PathLike
from detect_jax.core.manifest import writing
from detect_jax.core.store import RunStore
from detect_jax.data.in_memory import Arrays
from detect_jax.data.run_record import recording
from detect_jax.engine.budget import is_out_of_memory
from detect_jax.systems.torch_model import share_the_gpu

# Each module has `defaults`, `run` and `closing_lines`, and perhaps `dry_run`.
EXPERIMENTS = {
    "compare": "experiments.compare",
    "deepbillboard": "methods.billboard.experiment",
    "deepxplore": "methods.deepxplore.experiment",
    "demo": "experiments.demo",
    "detect": "methods.detect.experiment",
    "diff": "experiments.diff",
    "dlfuzz": "methods.dlfuzz.experiment",
    "evaluate_judge": "experiments.evaluate_judge",
    "example": "experiments.example",
    "face_study": "experiments.face_study",
    "faces": "experiments.faces",
    "mimicry": "methods.mimicry.experiment",
    "repair": "experiments.repair",
    "replay": "experiments.replay",
    "review": "experiments.review",
    "selection": "experiments.selection",
    "selection_study": "experiments.selection_study",
    "sinvad": "methods.sinvad.experiment",
    "spray": "methods.spray.experiment",
    "sweep": "experiments.sweep",
    "train_classifier": "experiments.train_classifier",
    "train_generator": "experiments.train_generator",
    "validate": "experiments.validate",
}
_DATA_KEYS = ("data.path", "test.path")


def default_config(experiment: str = "detect") -> ConfigDict:
    """An experiment's settings with their defaults, locked against mistyped keys.

    Example:
        >>> config = dj.default_config("detect")
        >>> config.data.path, config.system.model = "photos", "M.onnx"
        >>> config.seeds
        32
    """
    return ConfigDict({"experiment": experiment, **module_of(experiment).defaults()}).lock()


def resolved(config: ConfigDict | Mapping[str, Any]) -> ConfigDict:
    """A full, checked config from one that may give only some settings."""
    settings = overrides.settings_in(config)
    full = default_config(settings.get("experiment", "detect"))
    for key, value in settings.items():
        is_held = key in _DATA_KEYS and not isinstance(value, str | os.PathLike | None)
        overrides.assign(full, key, Arrays.of(value) if is_held else value)
    return full


def run(config: ConfigDict | Mapping[str, Any], workdir: PathLike) -> dict[str, Any]:
    """Runs or resumes an experiment, and returns what it writes to `summary.json`.

    Args:
        config: From `default_config`, or nested dicts of the settings to change.
        workdir: Where the results go.

    Raises:
        InputError: For bad input, with the cause and the mend.

    Example:
        >>> settings = {"experiment": "replay", "suite": "out", "system": {"model": "M.onnx"}}
        >>> dj.run(settings, "check")["regressed"]
        0

        A model and photos in memory need no files. Here `model` is a function or a module,
        `images` is [n, h, w, c] or a list of images, and `labels` holds numbers or names:

        >>> settings = {"data": {"path": (images, labels)}, "system": {"model": model}, "seeds": 12}
        >>> dj.run(settings, "in-memory")["finding"]["level"]
        'shortcut'
    """
    config, store = resolved(config), RunStore(workdir)
    if config.experiment != "review":
        older_runs.require_resumable(store)
    share_the_gpu()
    if "hosts" in config:
        hosts.connect(**config.hosts)
    with hosts.together(), caching(), writing(store), recording(store):
        try:
            return module_of(config.experiment).run(config, store)
        except (MemoryError, jax.errors.JaxRuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            # The Prober halves its own batches. Elsewhere the batch is part of the result.
            key = "training.batch_size" if "training" in config else "the sizes in the config"
            raise InputError(f"Out of memory. Lower {key}, or use a larger device.") from error


def run_child(parent: RunStore, name: str, settings: ConfigDict | Mapping[str, Any]) -> RunStore:
    """Runs or resumes an experiment in `runs/NAME` of a run that is under way."""
    config, store = resolved(settings), RunStore(parent.path / "runs" / name)
    with writing(store), recording(store):
        module_of(config.experiment).run(config, store)
    return store


def dry_run(config: ConfigDict, workdir: PathLike) -> list[str]:
    """Loads everything and tries it, without starting the run. Returns what to print."""
    config, store = resolved(config), RunStore(workdir)
    if not hasattr(module := module_of(config.experiment), "dry_run"):
        raise InputError(f"{config.experiment} has no dry run; leave --dry_run out.")
    older_runs.require_resumable(store)
    share_the_gpu()
    with caching(), store.locked():
        return module.dry_run(config, store)


def closing_lines(experiment: str, workdir: PathLike) -> list[str]:
    """What the command line prints when a run ends."""
    return module_of(experiment).closing_lines(RunStore(workdir))


def module_of(experiment: str) -> ModuleType:
    require_choice("experiment", experiment, EXPERIMENTS)
    return importlib.import_module(f"detect_jax.{EXPERIMENTS[experiment]}")
