"""Ranks the selection metrics by objective, on several modalities and shifts."""

import dataclasses
from collections.abc import Collection
from typing import Any

import pyarrow as pa
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core import files
from detect_jax.core.errors import InputError, require_choice, require_positive
from detect_jax.core.manifest import begin_run
from detect_jax.core.overrides import require_set
from detect_jax.core.store import RunStore
from detect_jax.core.words import listed
from detect_jax.selection.catalogue import METRICS
from detect_jax.selection.retraining import Retraining
from detect_jax.selection.study import fault_clusters, ranking, schema
from detect_jax.selection.study import page as study_page
from detect_jax.selection.study.runner import SUBJECTS, run_study, settings_in
from detect_jax.selection.study.subject import SHIFTS
from detect_jax.selection.study.trials import Plan

_MUTABLE_KEYS = ("data.path", "subjects", "shifts", "repeats")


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
        "seed": 0,
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    plan = _plan(config)
    require_set(config, "data.path", "data/")
    folder = files.existing_path(config.data.path, "data folder")
    hashes = {
        f"{name}/{path.name}": files.file_hash(path)
        for subject in plan.subjects
        for name in SUBJECTS[subject].folders
        for path in sorted(files.existing_path(folder / name, "data folder").glob("[!.]*"))
        if path.is_file()
    }
    if plan.reducer == "umap":
        fault_clusters.require_umap()
    earlier = store.manifest()["hashes"] if (store.path / "shards").exists() else {}
    begin_run(store, config, {"hashes": earlier | hashes}, _MUTABLE_KEYS)
    run_study(store, folder, plan)

    def stored(stage: str, name: str, columns: pa.Schema) -> list[dict[str, Any]]:
        """The rows of this plan, in its order. A directory may hold more."""
        rows = ranking.grouped(
            store.read_shards(stage, name, columns).to_pylist(), ["subject", "shift"]
        )
        wanted = [row for setting in settings_in(plan) for row in rows[setting]]
        wanted = [row for row in wanted if row.get("repeat", 0) < plan.repeats]
        store.write_table(name, pa.Table.from_pylist(wanted, columns))
        return wanted

    trials = stored("trials", "trials", schema.TRIALS)
    if not trials:
        raise InputError("None of these metrics can serve a regression; add one, or a subject.")
    summary = ranking.summary_of(
        trials,
        stored("faults", "pipelines", schema.PIPELINES),
        stored("faults", "cluster_checks", schema.CLUSTER_CHECKS),
    )
    files.write_csv(store.path / "ranks.csv", summary["ranks"])
    store.write_json("summary.json", summary)
    study_page.write_report(store)
    return store.read_json("summary.json")


def closing_lines(store: RunStore) -> list[str]:
    return study_page.closing_lines(store)


def _plan(config: ConfigDict) -> Plan:
    for key in ("repeats", "pool_size", "training_size", "retraining.epochs"):
        require_positive(key, config[key])
    for key in ("retraining.repeats", "seed"):
        require_positive(key, config[key], or_zero=True)
    require_choice("reducer", config.reducer, fault_clusters.REDUCERS)
    budgets = [str(budget) for budget in listed(config.budgets)]
    if not budgets or not all(b.isdecimal() and 0 < int(b) < config.pool_size for b in budgets):
        raise InputError(
            f"budgets is {config.budgets!r}; give whole numbers below pool_size, such as 50,100."
        )
    retraining = config.retraining.to_dict()
    plan = Plan(
        subjects=_chosen("subjects", config.subjects, SUBJECTS),
        shifts=_chosen("shifts", config.shifts, SHIFTS),
        metrics=_chosen("metrics", config.metrics, METRICS),
        budgets=tuple(sorted(set(map(int, budgets)))),
        retraining_repeats=retraining.pop("repeats"),
        retraining=Retraining(**retraining),
        **{
            key: config[key] for key in ("repeats", "pool_size", "training_size", "reducer", "seed")
        },
    )
    if not settings_in(plan):
        raise InputError(
            f"{plan.subjects[0]} has none of these shifts; use "
            f"{', '.join(SUBJECTS[plan.subjects[0]].shifts)}."
        )
    return plan


def _chosen(key: str, setting: Any, known: Collection[str]) -> tuple[str, ...]:
    """In the order of `known`. None is all."""
    names = [str(name).lower() for name in listed(setting)]
    for name in names:
        require_choice(key, name, known)
    return tuple(name for name in known if name in names or not names)
