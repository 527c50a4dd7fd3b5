"""Ranks the selection metrics by objective, on several modalities and shifts."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core import files
from detect_jax.core.manifest import begin_run, finish_run
from detect_jax.core.overrides import require_set
from detect_jax.core.store import RunStore
from detect_jax.selection.retraining import Retraining
from detect_jax.selection.study import fault_clusters, page
from detect_jax.selection.study.config import hashes_of, plan_from
from detect_jax.selection.study.runner import run_study

_MUTABLE_KEYS = ("data.path", "subjects", "shifts", "repeats")

closing_lines = page.closing_lines


def defaults() -> dict[str, Any]:
    return {
        "data": {"path": placeholder(str)},
        **{name: placeholder(object) for name in ("subjects", "shifts", "metrics")},
        "budgets": (50, 100, 150, 200),
        "repeats": 20,
        "retraining": {**dataclasses.asdict(Retraining(replay=500)), "repeats": 2},
        "pool_size": 1000,
        "training_size": 10_000,
        "reducer": "umap",
        "descriptors": "learned",
        "seed": 0,
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    plan = plan_from(config)
    require_set(config, "data.path", "data/")
    folder = files.existing_path(config.data.path, "data folder")
    hashes = hashes_of(plan, folder)
    if plan.reducer == "umap":
        fault_clusters.require_umap()
    earlier = store.manifest()["hashes"] if (store.path / "shards").exists() else {}
    begin_run(store, config, {"hashes": earlier | hashes}, _MUTABLE_KEYS)
    return finish_run(store, run_study(store, folder, plan), page.write_report)
