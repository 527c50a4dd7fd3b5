"""Runs a search over seeds in shards, and stores its cases as DETECT stores its own."""

import collections
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detect_jax.core.batches import slices
from detect_jax.core.progress import progress_bar
from detect_jax.core.store import RunStore
from detect_jax.methods.detect.cases import through_png
from detect_jax.methods.detect.context import original_path
from detect_jax.metrics.image import image_distance, ms_ssim
from detect_jax.suite import schema
from detect_jax.suite.bench import Bench, Found, Search, Seeds, values_of
from detect_jax.suite.schema import column

# Seed numbers to their images [n, h, w, c] in [0, 1] and labels [n], NaN where unknown.
SeedReader = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_STAGE = "search"
_STATUSES = ("tested", "not_finite", "off_target", "ambiguous", "already_wrong", "disputed")
_MEANS = ("evaluations", "boundary_distance", "ms_ssim", "image_distance")


def stored_seeds(store: RunStore) -> pa.Table:
    return store.read_shards(_STAGE, "seeds", schema.SEEDS)


def generate(bench: Bench, search: Search, read: SeedReader, numbers: np.ndarray) -> dict[str, Any]:
    """Tests the seeds that the store lacks, writes both tables, and returns their summary."""
    store = bench.store
    waiting = numbers[~np.isin(numbers, column(stored_seeds(store), "seed"))]
    with progress_bar("Searching from seeds", len(waiting)) as advance:
        for part in slices(len(waiting), search.seeds_at_once):
            store.write_shard(
                _STAGE, f"{waiting[part][0]:06d}", _shard(bench, search, read, waiting[part])
            )
            advance(len(waiting[part]))
    wanted = pc.field("seed").isin(numbers)
    seeds = stored_seeds(store).filter(wanted).sort_by("seed")
    cases = store.read_shards(_STAGE, "cases", schema.CASES).filter(wanted).sort_by("seed")
    store.write_table("seeds", seeds)
    store.write_table("cases", cases)
    return _summary(seeds, cases, store.read_shards(_STAGE, "costs", schema.COSTS))


def _shard(
    bench: Bench, search: Search, read: SeedReader, numbers: np.ndarray
) -> dict[str, pa.Table]:
    started, queries = time.perf_counter(), bench.queries
    everyone, status = _prepared(bench, numbers, *read(numbers))
    tested, cases = status == "tested", schema.CASES.empty_table()
    seeds = schema.table(
        schema.SEEDS,
        seed=numbers,
        status=status,
        output=everyone.before.output,
        score=everyone.before.score,
        margin=bench.task.margin(everyone.values, everyone.before),
        prediction=np.where(status == "not_finite", np.nan, bench.task.predict(everyone.values)),
        label=everyone.label,
        image=[original_path(number) for number in numbers],
    )
    if tested.any():
        found = search.find(everyone.rows(tested))
        cases = _recorded(bench, search, everyone.rows(tested), found)
        places = pa.array(np.cumsum(tested) - 1, mask=~tested)
        for name, values in found.seed_columns.items():
            seeds = seeds.append_column(name, pa.array(values, from_pandas=True).take(places))
    cost = {"queries": bench.queries - queries, "seconds": time.perf_counter() - started}
    costs = schema.table(schema.COSTS, stage=[_STAGE], not_finite=0, **cost)
    return {"seeds": seeds, "cases": cases, "costs": costs}


def _prepared(
    bench: Bench, numbers: np.ndarray, images: np.ndarray, label: np.ndarray
) -> tuple[Seeds, np.ndarray]:
    task = bench.task
    contents, images = through_png(images)
    for number, content in zip(numbers, contents, strict=True):
        bench.store.write_bytes(original_path(number), content)
    values, label = bench.ask(images), label.astype(float)
    if bench.judge and (unknown := np.isnan(label)).any():
        label[unknown] = bench.judge.label(images[unknown])
    before, prediction = task.reference(values), task.predict(values)
    disputed = np.zeros(len(numbers), bool)
    for other in bench.others:
        disputed |= ~(task.margin(values_of(other, images), before) >= 0)
    reasons = [
        np.isnan(task.margin(values, before)),
        ~task.testable(values),
        np.isnan(label) & bool(bench.judge),
        task.classifies & ~np.isnan(label) & ~task.agrees(prediction, label),
        disputed,
    ]
    status = np.select(reasons, _STATUSES[1:], "tested").astype(object)
    return Seeds(numbers, images, values, before, label), status


def _recorded(bench: Bench, search: Search, seeds: Seeds, found: Found) -> pa.Table:
    """The candidates whose files pass the oracle. Every number is measured on those files."""
    if not len(found.row):
        return schema.CASES.empty_table()
    task = bench.task
    contents, images = through_png(found.images)
    values = bench.ask(images)
    kept = np.flatnonzero((search.holds or bench.flipped)(images, values, seeds.rows(found.row)))
    seeds, images, values = seeds.rows(found.row[kept]), images[kept], values[kept]

    paths, counts = [], collections.Counter[int]()
    for number, row in zip(seeds.number, kept, strict=True):
        paths.append(f"images/{number:06d}/case_{counts[number]}.png")
        counts[number] += 1
        bench.store.write_bytes(paths[-1], contents[row])

    valid, margin = bench.valid(images), task.margin(values, seeds.before)
    label = np.where(valid & search.keeps_label, seeds.label, np.nan)
    if bench.judge:
        label[valid] = bench.judge.label(images[valid])
    table = schema.table(
        schema.CASES,
        seed=seeds.number,
        oracle=search.oracle,
        score_before=seeds.before.score,
        score_after=task.score(values, seeds.before),
        effect=task.effect(values, seeds.before),
        prediction_before=task.predict(seeds.values),
        prediction_after=task.predict(values),
        flipped=margin < 0,
        valid=valid if bench.validator else None,
        label=label,
        wrong=pa.array(~task.agrees(task.predict(values), label), mask=np.isnan(label)),
        evaluations=found.evaluations[kept] + 1,
        boundary_distance=np.abs(margin),
        ms_ssim=ms_ssim(seeds.images, images),
        image_distance=image_distance(seeds.images, images),
        image=paths,
        original=[original_path(number) for number in seeds.number],
    )
    for name, extra in found.case_columns.items():
        table = table.append_column(name, pa.array(extra[kept], from_pandas=True))
    return table


def _summary(seeds: pa.Table, cases: pa.Table, costs: pa.Table) -> dict[str, Any]:
    statuses, rows = seeds["status"].to_pylist(), cases.to_pylist()
    # A flip is no fault if the image is an artefact, or if the judge finds the new answer right.
    faults = [row for row in rows if row["valid"] is not False and row["wrong"] is not False]
    return {
        "seeds": {"total": len(statuses), **{name: statuses.count(name) for name in _STATUSES}},
        "cases": len(rows),
        "flipped": sum(row["flipped"] for row in rows),
        "invalid": sum(row["valid"] is False for row in rows),
        "labelled": sum(row["label"] is not None for row in rows),
        "wrong": sum(row["wrong"] is True for row in rows),
        "faulty_seeds": len({row["seed"] for row in faults if row["flipped"]}),
        **{f"mean_{n}": float(np.mean(column(cases, n))) if rows else None for n in _MEANS},
        "queries": int(column(costs, "queries").sum()),
        "seconds": round(float(column(costs, "seconds").sum()), 3),
    }
