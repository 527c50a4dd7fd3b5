"""The settings that all generators of tests share, and the harness that they describe."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from detect_jax.core.errors import InputError, require_positive
from detect_jax.core.manifest import begin_run
from detect_jax.core.overrides import model_name, require_set
from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import task_section
from detect_jax.core.tasks import Task
from detect_jax.core.words import listed
from detect_jax.judges import config as judge
from detect_jax.suite.harness import Harness
from detect_jax.systems.config import (
    TRANSPORT_OPTIONS,
    fitted_task,
    system_from,
    system_section,
    task_for,
)
from detect_jax.systems.system import System, system_fingerprint, with_readout
from detect_jax.validators import config as validator

# These settings leave stored shards valid. Files are compared by hash, not by path.
MUTABLE_KEYS = (
    *("seeds", "first_seed", "task.class_names", "data.path", "data.labels"),
    *("generator.path", "system.model", "others", *judge.MUTABLE_KEYS, *validator.MUTABLE_KEYS),
    *(f"system.{key}" for key in TRANSPORT_OPTIONS),
)


def harness_sections(kind: str) -> dict[str, Any]:
    return {
        "system": system_section(),
        "task": task_section() | {"kind": kind},
        "judge": judge.judge_section(),
        "validator": validator.validator_section(),
    }


def generation_sections(kind: str) -> dict[str, Any]:
    return {**harness_sections(kind), "validity_weight": 0.0}


def seed_numbers(config: ConfigDict, available: int = 2**32) -> np.ndarray:
    """Those of an edit space, from `first_seed` on."""
    require_positive("seeds", config.seeds)
    require_positive("first_seed", config.first_seed, or_zero=True)
    if (end := config.first_seed + config.seeds) > 2**32:
        raise InputError(f"Seeds end at {2**32 - 1}; lower first_seed.")
    return np.arange(config.first_seed, min(end, available))


def model_under_test(config: ConfigDict, method: str, *needs: str) -> tuple[System, Task]:
    """Loads the model, and refuses one that lacks the `needs`: "gradients" or "activations"."""
    require_set(config, "system.model", "model.onnx")
    system = system_from(config.system)
    require_abilities(system, config.system.model, method, *needs)
    return system, task_for(config, system)


def require_abilities(system: System, model: Any, method: str, *needs: str) -> None:
    name = model_name(model)
    if "gradients" in needs and not (system.has_gradients and system.traceable):
        raise InputError(
            f"{method} differentiates the model inside JAX, which {name} does not allow. Give it "
            "as weights of a network that we know, or as a JAX function. Mimicry and SINVAD "
            "work on any model."
        )
    if "activations" in needs and not system.has_activations:
        raise InputError(
            f"{method} needs the hidden layers of {name}. Give it as weights of a network that "
            "we know, or as an NNX module with a method `activations`."
        )


def other_models(config: ConfigDict, method: str, *needs: str) -> list[tuple[System, ConfigDict]]:
    """The models in `others`, each with its section: they take the options of `system`."""
    sections = [ConfigDict({**config.system, "model": model}) for model in listed(config.others)]
    systems = [system_from(section) for section in sections]
    for system, section in zip(systems, sections, strict=True):
        require_abilities(system, section.model, method, *needs)
    return list(zip(systems, sections, strict=True))


def harness_from(
    config: ConfigDict, store: RunStore, model: tuple[System, Task], samples: np.ndarray
) -> tuple[Harness, dict[str, Any]]:
    """Tries the model and the judge on samples [n, h, w, c]. Returns the parts' hashes too."""
    (system, task), (_, height, width, channels) = model, samples.shape
    task, shape = fitted_task(task, system, config.system, samples), (height, width, channels)
    chosen = judge.judge_from(config, store, samples, system)
    check = validator.validator_from(config.validator, store, shape, system)
    hashes = {
        "system": system_fingerprint(system, shape),
        "judge": chosen and chosen.identity,
        "validator": check and check.fingerprint,
    }
    tested, judging = with_readout(system, task.readout), chosen.judge if chosen else None
    return Harness(tested, task, store, judge=judging, validator=check), hashes


def begin_generation(
    config: ConfigDict,
    store: RunStore,
    model: tuple[System, Task],
    samples: np.ndarray,
    hashes: dict[str, Any],
    others: Sequence[tuple[System, ConfigDict]] = (),
    mutable: tuple[str, ...] = (),
) -> Harness:
    """Checks the rest of the config, writes the manifest, and only then fits the validator."""
    judge.check_judge(config)
    require_positive("validity_weight", config.validity_weight, or_zero=True)
    harness, parts = harness_from(config, store, model, samples)
    if config.validity_weight and harness.validator is None:
        raise InputError("validity_weight steers by a validator; set validator.kind or .path too.")
    harness.validity_weight, hashes = config.validity_weight, {**hashes, **parts, "others": []}
    for other, section in others:
        rival = with_readout(other, fitted_task(model[1], other, section, samples).readout)
        if (theirs := rival(samples).shape[1]) != (own := harness.system(samples).shape[1]):
            raise InputError(
                f"{model_name(section.model)} has {theirs} outputs and the model under "
                f"test {own}. Give models of the same task in config.others."
            )
        harness.others += (rival,)
        hashes["others"].append(system_fingerprint(other, samples.shape[1:]))
    check = harness.validator
    resolved = {"returns": harness.task.returns, "validator": check and check.kind}
    begin_run(store, config, {"hashes": hashes, "resolved": resolved}, (*MUTABLE_KEYS, *mutable))
    if check:
        _ = check.fitted  # now, so that the search is not charged for it
    return harness
