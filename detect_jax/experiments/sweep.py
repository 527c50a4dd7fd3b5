"""DETECT over a grid of models, targets and screening methods, with one table to compare them.

The runs share their photos, encoders, candidates and edits, and every compiled program that fits
more than one of them.
"""

import collections
import hashlib
import itertools
import re
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax import registry
from detect_jax.auditing.image_scores import scoring_together
from detect_jax.auditing.record import counted_verdicts
from detect_jax.auditing.stored import open_record
from detect_jax.core import files, hosts, overrides
from detect_jax.core.batches import slices
from detect_jax.core.errors import InputError, require_choice
from detect_jax.core.manifest import begin_run
from detect_jax.core.overrides import model_name
from detect_jax.core.sharing import sharing
from detect_jax.core.store import RunStore
from detect_jax.core.words import listed
from detect_jax.methods.detect import experiment as detect
from detect_jax.methods.detect.settings import SCREENING_METHODS
from detect_jax.report.html import counted
from detect_jax.report.terminal import aligned
from detect_jax.studies import differences_page, feature_table

_AXES = {"models": "system.model", "targets": "task.target", "methods": "screening.method"}
_MODELS_HELD = 16  # in memory at once, for a pass over photos that the audits did not sample


def defaults() -> dict[str, Any]:
    return {**detect.defaults(), "grid": {axis: placeholder(object) for axis in _AXES}}


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    cells = _cells(config)
    # Each run checks its own settings, so the grid itself may grow or change.
    begin_run(store, config, {}, mutable=tuple(set(overrides.settings_in(config)) - {"experiment"}))
    children = _audited(config, store, cells)
    rows, alike = [], collections.defaultdict(list)  # runs that differ only in their model
    for child, cell in zip(children, cells.values(), strict=True):
        rows.append(_row(child, *cell[:2]))
        alike[repr(cell[1:])].append(child)
    if hosts.is_leader():
        files.write_csv(store.path / "comparison.csv", rows)
        pairs = [(first, later) for first, *others in alike.values() for later in others]
        comparisons = list(itertools.starmap(differences_page.comparison, pairs))
        names = _short_names(
            {row["workdir"]: cell[0] for row, cell in zip(rows, cells.values(), strict=True)}
        )
        tables = [
            feature_table.feature_table(runs, [names[f"runs/{x.path.name}"] for x in runs])
            for runs in alike.values()
            if len(runs) > 1
        ]
        if cells_of_all := [row for table in tables for row in feature_table.as_rows(table)]:
            files.write_csv(store.path / "features.csv", cells_of_all)
        store.write_json(
            "summary.json", {"runs": rows, "comparisons": comparisons, "tables": tables}
        )
        if comparisons:
            differences_page.write_report(store)
    hosts.wait_for_all("comparison")
    return store.read_json("summary.json")


def _audited(config: ConfigDict, store: RunStore, cells: dict[str, tuple]) -> list[RunStore]:
    given = overrides.settings_in(config) | {"experiment": "detect"}
    common = {key: value for key, value in given.items() if not key.startswith("grid.")}

    def audited(name: str) -> RunStore:
        own = dict(zip(_AXES.values(), cells[name], strict=True))
        return registry.run_child(store, name, common | own)

    children: list[RunStore] = []
    with sharing():
        for part in slices(len(cells), _MODELS_HELD):
            with scoring_together() as waited:
                children += map(audited, list(cells)[part])
            for each in waited:
                audited(each.harness.store.path.name)
    return children


def closing_lines(store: RunStore) -> list[str]:
    summary = store.read_json("summary.json")
    rows, changes = summary["runs"], differences_page.terminal_lines(summary["comparisons"])
    changes += [f"Report: {store.path / 'report.html'}"] if changes else []
    shown = [key for key in rows[0] if key != "workdir" and any(x[key] is not None for x in rows)]
    cells = [["-" if row[key] is None else str(row[key]) for key in shown] for row in rows]
    table = aligned([shown, *cells])
    levels = collections.Counter(row.get("level", "unjudged") for row in rows)
    found = ", ".join(f"{count} {level}" for level, count in levels.most_common())
    return [
        "",
        f"{counted(len(rows), 'run')}: {found}.",
        *table,
        *(
            line
            for each in summary.get("tables", ())
            for line in differences_page.table_lines(each)
        ),
        *changes,
        f"Each run's report is under {store.path / 'runs'}",
    ]


def _short_names(models: dict[str, Any]) -> dict[str, str]:
    """Checkpoints often share a file's name, and then get their place in the grid too."""
    distinct = list({id(each): each for each in models.values()}.values())
    names = list(map(model_name, distinct))
    short = {
        id(model): name if names.count(name) == 1 else f"{place + 1}: {name}"
        for place, (model, name) in enumerate(zip(distinct, names, strict=True))
    }
    return {key: short[id(model)] for key, model in models.items()}


def _cells(config: ConfigDict) -> dict[str, tuple[Any, ...]]:
    """Each combination, by its folder's name. An axis that is not set keeps the usual setting."""
    if all(config.grid[axis] is None for axis in _AXES):
        raise InputError("The grid is empty; set grid.models, grid.targets or grid.methods.")
    models, targets, methods = (listed(config.grid[a]) or [config[key]] for a, key in _AXES.items())
    for method in methods:
        require_choice("grid.methods", method, SCREENING_METHODS)
    cells = {}
    for (place, model), target, method in itertools.product(enumerate(models), targets, methods):
        label = f"{model_name(model)}-{target}-{method}".replace("-None", "")
        # Two folders may hold models of one name, and a model given as an object has none.
        identity = repr((overrides.jsonable(model), target, place if callable(model) else None))
        tag = hashlib.sha256(identity.encode()).hexdigest()[:6]
        cells[re.sub(r"[^\w.-]+", "_", label)[:80] + f"-{tag}"] = (model, target, method)
    return cells


def _row(store: RunStore, model: Any, target: Any) -> dict[str, Any]:
    def rounded(value: float | None) -> float | None:
        return None if value is None else round(value, 3)

    summary = store.read_json("summary.json")
    low, high = summary["r_relevance_interval"] or (None, None)
    return {
        "model": model_name(model),
        "target": overrides.jsonable(target),
        "method": store.manifest()["resolved"]["screening"],
        "r_relevance": rounded(summary["r_relevance"]),
        "low": rounded(low),
        "high": rounded(high),
        **counted_verdicts(open_record(store)),
        "boundary_cases": summary["misclassification"]["cases"],
        "queries": summary["queries"],
        "seconds": round(sum(stage["seconds"] for stage in summary["stages"].values()), 1),
        "level": summary["finding"]["level"],
        "workdir": f"runs/{store.path.name}",
    }
