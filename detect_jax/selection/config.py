"""From a selection's config to its job. A metric that cannot serve is refused on the way."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from detect_jax.core import guesses
from detect_jax.core.errors import InputError, require_choice, require_positive
from detect_jax.core.files import existing_path
from detect_jax.core.overrides import assign, require_set
from detect_jax.core.store import MANIFEST, RunStore, flattened
from detect_jax.core.task_settings import make_task
from detect_jax.core.tasks import RETURNS, Task
from detect_jax.data.config import source_in
from detect_jax.selection.catalogue import (
    ACTIVATIONS,
    CLASSIFIER,
    DESCRIPTORS,
    EVERYTHING,
    METRICS,
    TRAINING,
    metric_for,
)
from detect_jax.selection.demo_inputs import demo_inputs
from detect_jax.selection.inputs import Inputs, open_inputs, with_numerals_in_order
from detect_jax.selection.job import Job
from detect_jax.selection.labels import OWN_LABELS
from detect_jax.selection.observing import as_floats, pool_from
from detect_jax.selection.retraining import Retraining
from detect_jax.systems.config import fitted_task, system_from
from detect_jax.systems.loading import load_system
from detect_jax.systems.system import System, device_part, remember_trial, system_fingerprint

_SAMPLES = 32
_RANDOM_SHARE = 0.2
_NO_DETECTORS = "No selection metric serves a detector; use a classifier or a regression."

logger = logging.getLogger(__name__)


def checked_retraining(config: ConfigDict) -> Retraining:
    """Refuses what can be refused before anything is loaded."""
    require_positive("budget", config.budget)
    require_positive("seed", config.seed, or_zero=True)
    if config.random_share is not None and not 0 <= config.random_share < 1:
        raise InputError(f"random_share is {config.random_share}; give a share from 0 to below 1.")
    if config.labels and config.labels != OWN_LABELS:
        existing_path(config.labels, "table of labels")
    return Retraining(**config.retraining)


def budget_from(config: ConfigDict, metric: str, pool: int) -> tuple[int, float]:
    """How many inputs are chosen, and the share of them that is drawn at random."""
    if pool < config.budget:
        logger.warning("The pool has only %d inputs, so all are ranked.", pool)
    # A metric that was asked for by name gets the whole budget.
    biased = config.metric.lower() == "auto" and not METRICS[metric].representative
    usual = _RANDOM_SHARE if biased and config.budget < pool else 0.0
    return min(config.budget, pool), usual if config.random_share is None else config.random_share


def _on_offer(config: ConfigDict, has_training: bool) -> set[str]:
    """What a metric may count on, as far as the config alone tells."""
    if config.task.kind == "detection":
        raise InputError(_NO_DETECTORS)
    require_choice("task.kind", config.task.kind, ("auto", "binary", "multiclass", "regression"))
    lacking = {CLASSIFIER} if _kind(config.task, 1) == "regression" else set()
    return set(EVERYTHING) - lacking - (set() if has_training else {TRAINING})


def wanted_metric(config: ConfigDict, store: RunStore) -> str:
    """A stored run keeps what `auto` chose for it, whatever `auto` chooses today."""
    resumes = (store.path / MANIFEST).exists() and store.has_results()
    stored = flattened(store.manifest()) if resumes else {}
    both_auto = config.metric.lower() == stored.get("config.metric", "").lower() == "auto"
    return stored.get("resolved.metric", "auto") if both_auto else config.metric


def job_from(config: ConfigDict, wanted: str, demo_weights: Path) -> tuple[Job, str]:
    """The job, and the metric that `wanted` comes to. With no model and data it is the demo's."""
    is_demo = config.system.model is None and not (config.pool.path or config.data.path)
    offered = _on_offer(config, is_demo or bool(config.data.path))
    metric_for(wanted, config.objective, offered)  # refuses before anything is loaded
    training: Inputs | None
    if is_demo:
        assign(config, "system.model", demo_weights / "biased")
        assign(config, "labels", config.labels or OWN_LABELS)
        pool, training = demo_inputs(demo_weights)
    else:
        require_set(config, "pool.path", "images/")
        training = (
            open_inputs(**source_in(config.data), is_pool=False) if config.data.path else None
        )
        pool = open_inputs(config.pool.path)
    if config.system.model is None and "outputs" in pool.arrays:
        system, shape = None, pool.shape(None) if pool.readable else ()
        offered -= _not_stored(pool, training)
    else:
        system = _system(config, pool, training)
        preprocess = device_part(system).preprocess
        pool, training = pool.decoded_for(system), training and training.decoded_for(system)
        shape = pool.shape(None if preprocess.rows else preprocess.size)
        offered -= set() if system.has_activations else {ACTIVATIONS}
    metric = metric_for(wanted, config.objective, offered)

    extractor = None
    if config.extractor is not None and DESCRIPTORS in METRICS[metric].needs:
        if system is None:
            raise InputError("extractor needs system.model; store `descriptors` instead.")
        extractor = load_system(config.extractor, layout=None if pool.are_images else "raw")
    elif DESCRIPTORS in METRICS[metric].needs and ACTIVATIONS not in offered:
        _note_raw_descriptors(metric, pool, system)
    task, outputs = _task(config, system, pool, shape)
    if system is not None and config.labels == OWN_LABELS:
        task = with_numerals_in_order(task, system, pool, shape)
    chances = pool_from(task, outputs).probabilities
    classes = 0 if chances is None else chances.shape[1]
    return Job(task, classes, config.system.model, system, extractor, pool, training, shape), metric


def _note_raw_descriptors(metric: str, pool: Inputs, system: System | None) -> None:
    if system is not None or "descriptors" not in pool.arrays:
        mend = "Store `descriptors`" if system is None else "Name a network in `extractor`"
        guesses.note(
            f"{METRICS[metric].title} is meant for learned features, and this model shows none, so "
            f"it compares the inputs themselves. {mend}, for the published metric."
        )


def hashes_of(job: Job, metric: str) -> dict[str, Any]:
    """Of all that the choice of inputs depends on."""
    models = {"system": job.system, "extractor": job.extractor}
    hashes = {name: _model_hash(x, job) for name, x in models.items() if x is not None}
    if job.training is not None and TRAINING in METRICS[metric].needs:
        hashes["data"] = job.training.fingerprint()
    return {**hashes, "pool": job.pool.fingerprint()}


def _model_hash(system: System, job: Job) -> str:
    samples = job.pool.read(np.arange(min(len(job.pool), _SAMPLES)), job.shape)
    if samples.dtype.kind == "i" and device_part(system).module is None:
        # A function of tokens cannot be tried on the floats that its fingerprint would use.
        remember_trial(system, None, samples)
    return system_fingerprint(system, job.shape)


def _not_stored(pool: Inputs, training: Inputs | None) -> set[str]:
    if training is not None and not {"outputs", "activations"} <= training.arrays.keys():
        raise InputError(
            "The pool holds stored outputs, so data.path must hold the training data's `outputs` "
            "and `activations`. Or give system.model."
        )
    lacking = set() if "activations" in pool.arrays else {ACTIVATIONS}
    return lacking | ({DESCRIPTORS} if pool.arrays.keys() == {"outputs"} else set())


def _system(config: ConfigDict, pool: Inputs, training: Inputs | None) -> System:
    require_set(config, "system.model", "model.onnx")
    for key, inputs in (("pool", pool), ("data", training)):
        if inputs is not None and not inputs.readable:
            raise InputError(
                f"{key}.path holds no `inputs` for system.model. Add them, or leave the model out."
            )
    if not pool.are_images and config.system.layout is None:
        assign(config, "system.layout", "raw")
    return system_from(config.system)


def _task(
    config: ConfigDict, system: System | None, pool: Inputs, shape: tuple[int, ...]
) -> tuple[Task, np.ndarray]:
    """The task as it reads this model, and some outputs."""
    section, returns = config.task, config.system.returns
    if system is None:
        outputs = pool.arrays["outputs"]
    else:
        samples = as_floats(pool.read(np.arange(min(len(pool), _SAMPLES)), shape))
        outputs = system(samples)
    names = section.class_names or (system and system.class_names)
    kind = _kind(section, outputs[0].size)
    task = make_task(kind, section.target, names, tolerance=section.tolerance)
    if task.holds_boxes(outputs) and config.system.checks is not False:
        raise InputError(
            f"The model returns {list(outputs.shape[1:])} for an input. {_NO_DETECTORS}"
        )
    if system is not None:
        return fitted_task(task, system, config.system, samples), outputs
    require_choice("returns", returns, ("auto", *RETURNS))
    task = task.fitted_to(outputs) if returns == "auto" else replace(task, returns=returns)
    task.check(task.read(outputs))
    return task, outputs


def _kind(section: ConfigDict, outputs: int) -> str:
    if section.kind != "auto":
        return section.kind
    if section.tolerance is not None:
        return "regression"
    return "binary" if outputs == 1 or section.target is not None else "multiclass"
