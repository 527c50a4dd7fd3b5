"""Writes `report.html` from a stored run."""

import collections
import itertools
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from detect_jax.report.finding import finding_of
from detect_jax.report.html import write_page
from detect_jax.report.pictures import Pictures
from detect_jax.report.stored_run import Row, StoredRun
from detect_jax.store import RunStore, flattened

_BOUNDARY_CASES = 24


def write_report(store: RunStore) -> None:
    run, pictures, cases = StoredRun.open(store), Pictures(store), store.read_table("cases")
    write_page(
        store,
        "report.html",
        run=run,
        summary=run.summary,
        finding=finding_of(run),
        layers=_layers(run, cases),
        boundary=_boundary_examples(cases),
        settings=_settings(run),
        pictures=pictures,
        describe=run.task.describe,
    )


def _layers(run: StoredRun, cases: pa.Table) -> list[dict[str, Any]]:
    """How many channels of each verdict every probed layer has."""
    oracle = "confidence" if run.used("confidence") else "misclassification"
    found = cases.filter(pc.field("oracle") == oracle).select(["layer", "verdict", "channel"])
    channels = {tuple(row.values()) for row in found.to_pylist()}
    counts = collections.Counter((layer, verdict) for layer, verdict, _ in channels)
    with_rgb = run.manifest["config"]["screening"]["rgb"]
    layers = []
    for name in run.manifest["space"]["names"]:
        if with_rgb or not name.endswith(".torgb"):
            split = {each: counts[name, each] for each in ("relevant", "spurious", "unknown")}
            layers.append({"name": name, "counts": split, "total": sum(split.values())})
    return layers


def _boundary_examples(cases: pa.Table) -> list[Row]:
    """Errors first, and one case from every seed before a second from any."""
    found = cases.filter(pc.field("oracle") == "misclassification").sort_by("image_distance")
    turns: dict[tuple[Any, ...], Any] = collections.defaultdict(itertools.count)
    rank = {True: 0, False: 1, None: 2}
    keys = [
        (next(turns[seed, wrong]), rank[wrong])
        for seed, wrong in zip(found["seed"].to_pylist(), found["wrong"].to_pylist(), strict=True)
    ]
    chosen = sorted(range(len(keys)), key=keys.__getitem__)[:_BOUNDARY_CASES]
    return found.take(pa.array(chosen, pa.int64())).to_pylist()


def _settings(run: StoredRun) -> dict[str, Any]:
    about = {key: run.manifest[key] for key in ("resolved", "hashes", "made_with")}
    settings = flattened(run.manifest["config"]) | flattened(about)
    return {key: value for key, value in settings.items() if value is not None}
