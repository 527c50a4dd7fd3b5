"""Chooses the inputs to label and, given their labels, reports on the model and retrains it."""

import dataclasses
import logging
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core import files
from detect_jax.core.errors import InputError, require_positive
from detect_jax.core.manifest import begin_run
from detect_jax.core.overrides import assign
from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import task_section
from detect_jax.data.config import data_section
from detect_jax.experiments.demo import WEIGHTS
from detect_jax.selection import config as selection_job
from detect_jax.selection import page as selection_page
from detect_jax.selection import results
from detect_jax.selection.catalogue import METRICS, metric_for
from detect_jax.selection.demo_inputs import demo_inputs
from detect_jax.selection.job import Job
from detect_jax.selection.labels import read_answers
from detect_jax.selection.retraining import Retraining
from detect_jax.systems.config import TRANSPORT_OPTIONS, system_section

_MUTABLE_KEYS = (
    *("labels", "retraining.", "data.", "pool.path", "system.model", "extractor"),
    *("task.class_names", "metric"),
    *(f"system.{name}" for name in TRANSPORT_OPTIONS),
)
_OWN_LABELS = "pool"
_RANDOM_SHARE = 0.2

logger = logging.getLogger(__name__)


def defaults() -> dict[str, Any]:
    task = {key: task_section()[key] for key in ("target", "class_names", "tolerance")}
    return {
        "system": system_section(),
        "task": {"kind": "auto", **task},
        "pool": {"path": placeholder(str)},
        "data": data_section(),
        "objective": "faults",
        "metric": "auto",
        "budget": 100,
        "random_share": placeholder(float),
        "extractor": placeholder(object),
        "labels": placeholder(str),
        "retraining": dataclasses.asdict(Retraining()),
        "seed": 0,
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    settings = _checked(config)
    job, metric = _job(config)
    budget, share = min(config.budget, len(job.pool)), config.random_share
    if budget < config.budget:
        logger.warning("The pool has only %d inputs, so all are ranked.", budget)
    if share is None:
        # A metric that was asked for by name gets the whole budget.
        biased = config.metric.lower() == "auto" and not METRICS[metric].representative
        share = _RANDOM_SHARE if biased and budget < len(job.pool) else 0.0
    resolved = {"metric": metric, "random_share": share}
    hashes = selection_job.hashes_of(job, metric)
    begin_run(store, config, {"hashes": hashes, "resolved": resolved}, _MUTABLE_KEYS)

    work, answers = results.stored_choice(store, job, metric, budget, share, config.seed)
    chosen = results.listing(job, work, answers)
    if not (store.path / results.TO_LABEL).exists():  # the user may have filled it in
        files.write_csv(store.path / results.TO_LABEL, chosen)
    summary = {**resolved, "pool": len(job.pool), "budget": budget, "chosen": chosen}
    labels = _labels(config, store, job)
    if np.isfinite(labels[work.row]).any():
        summary["model_labelled"] = config.labels == _OWN_LABELS and job.pool.model_labelled
        summary |= results.findings(store, job, work, answers, labels)
        if job.can_retrain and settings.epochs:
            summary["retrained"] = results.retraining_results(
                store, job, work, answers, labels, settings, config.seed
            )
    elif config.labels:
        raise InputError(
            f"labels={config.labels} has a label for none of the chosen inputs. Fill in the "
            f"column `label` of {store.path / results.TO_LABEL}."
        )
    store.write_json("summary.json", summary)
    selection_page.write_report(store)
    return store.read_json("summary.json")


def closing_lines(store: RunStore) -> list[str]:
    return selection_page.closing_lines(store)


def _checked(config: ConfigDict) -> Retraining:
    require_positive("budget", config.budget)
    require_positive("seed", config.seed, or_zero=True)
    if config.random_share is not None and not 0 <= config.random_share < 1:
        raise InputError(f"random_share is {config.random_share}; give a share from 0 to below 1.")
    if config.labels and config.labels != _OWN_LABELS:
        files.existing_path(config.labels, "table of labels")
    return Retraining(**config.retraining)


def _job(config: ConfigDict) -> tuple[Job, str]:
    is_demo = config.system.model is None and not (config.pool.path or config.data.path)
    offered = selection_job.on_offer(config, is_demo or bool(config.data.path))
    metric_for(config.metric, config.objective, offered)  # refuses before anything is loaded
    if not is_demo:
        return selection_job.job_from(config, *selection_job.inputs_from(config))
    assign(config, "system.model", WEIGHTS / "shortcut")
    assign(config, "labels", config.labels or _OWN_LABELS)
    return selection_job.job_from(config, *demo_inputs(WEIGHTS))


def _labels(config: ConfigDict, store: RunStore, job: Job) -> np.ndarray:
    """[pool], with NaN where there is none."""
    if config.labels != _OWN_LABELS:
        path = files.existing_path(config.labels or store.path / results.TO_LABEL, "table")
        return read_answers(path, job.pool.names, job.meanings)
    if job.pool.labels is None:
        raise InputError("labels=pool, but the pool comes without labels; give a table of them.")
    return job.meanings.of_all(job.pool.labels, "pool.path")
