"""Chooses the inputs to label and, given their labels, reports on the model and retrains it."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core.manifest import begin_run, finish_run
from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import task_section
from detect_jax.data.config import data_section
from detect_jax.experiments.demo import WEIGHTS
from detect_jax.selection import page, results
from detect_jax.selection.config import (
    budget_from,
    checked_retraining,
    hashes_of,
    job_from,
    wanted_metric,
)
from detect_jax.selection.retraining import Retraining
from detect_jax.systems.config import TRANSPORT_OPTIONS, system_section

_MUTABLE_KEYS = (
    *("labels", "retraining.", "data.", "pool.path", "system.model", "extractor"),
    *("task.class_names", "metric"),
    *(f"system.{name}" for name in TRANSPORT_OPTIONS),
)

closing_lines = page.closing_lines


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
    retraining = checked_retraining(config)
    job, metric = job_from(config, wanted_metric(config, store), WEIGHTS)
    budget, share = budget_from(config, metric, len(job.pool))
    resolved = {"metric": metric, "random_share": share}
    hashes = hashes_of(job, metric)
    results.require_same_pool(store, job)
    begin_run(store, config, {"hashes": hashes, "resolved": resolved}, _MUTABLE_KEYS)
    work, answers = results.stored_choice(store, job, metric, budget, share, config.seed)
    found = results.outcome(store, job, work, answers, config.labels, retraining, config.seed)
    summary = {**resolved, "pool": len(job.pool), "budget": budget, **found}
    return finish_run(store, summary, page.write_report)
