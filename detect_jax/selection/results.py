"""Writes the list to label and, once labels are back, the faults, the estimate and the model."""

import collections
from typing import Any

import numpy as np
import pyarrow as pa

from detect_jax.core import files
from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.selection.catalogue import METRICS
from detect_jax.selection.job import Job
from detect_jax.selection.observing import as_floats
from detect_jax.selection.retraining import Retraining
from detect_jax.selection.worklist import Worklist, choose, estimate

TO_LABEL = "to_label.csv"
_SHARD = "shards/selection/choice"


def stored_choice(
    store: RunStore, job: Job, metric: str, budget: int, random_share: float, seed: int
) -> tuple[Worklist, pa.Table]:
    """The worklist and the model's answers for the whole pool. They are worked out once."""
    if not (store.path / _SHARD).exists():
        pool, reference = job.observed(METRICS[metric].needs)
        work = choose(metric, pool, reference, budget, random_share, seed)
        sure = [None] * len(pool) if pool.probabilities is None else pool.probabilities.max(axis=1)
        answers = pa.table({"prediction": pool.predictions, "confidence": sure})
        for rank, row in enumerate(work.row if job.pool.are_images else (), 1):
            image = as_floats(job.pool.read(np.array([row]), job.shape))[0]
            store.write_bytes(_image_path(rank), png.encode(image))
        store.write_shard("selection", "choice", {"worklist": work.table(), "answers": answers})
    work = Worklist.from_table(store.read_table(f"{_SHARD}/worklist"))
    return work, store.read_table(f"{_SHARD}/answers")


def listing(job: Job, work: Worklist, answers: pa.Table) -> list[dict[str, Any]]:
    """A row for each chosen input, with its label still empty."""
    rows = zip(work.row, work.chosen_by, answers.take(work.row).to_pylist(), strict=True)
    return [
        {
            "rank": rank,
            "input": job.pool.names[row],
            "image": _image_path(rank) if job.pool.are_images else None,
            "chosen_by": chosen_by,
            "prediction": job.task.describe(answer["prediction"]),
            "confidence": answer["confidence"] and round(answer["confidence"], 4),
            "label": None,
        }
        for rank, (row, chosen_by, answer) in enumerate(rows, 1)
    ]


def findings(
    store: RunStore, job: Job, work: Worklist, answers: pa.Table, labels: np.ndarray
) -> dict[str, Any]:
    """What the labels [pool] of the chosen inputs show. Writes the table of faults."""
    chosen = labels[work.row]
    labelled = np.isfinite(chosen)
    wrong = labelled & ~job.task.agrees(answers["prediction"].to_numpy()[work.row], chosen)
    rows = zip(listing(job, work, answers), chosen, wrong, strict=True)
    faults = [row | {"label": job.task.describe(label)} for row, label, bad in rows if bad]
    files.write_csv(store.path / "faults.csv", faults)
    kinds = collections.Counter((f["label"], f["prediction"]) for f in faults if job.classes)
    return {
        "labelled": int(labelled.sum()),
        "faults": faults,
        "confusions": [
            {"label": label, "prediction": prediction, "count": count}
            for (label, prediction), count in kinds.most_common()
        ],
        "estimate": estimate(work, labelled, wrong, len(job.pool)),
    }


def retraining_results(
    store: RunStore,
    job: Job,
    work: Worklist,
    answers: pa.Table,
    labels: np.ndarray,
    settings: Retraining,
    seed: int,
) -> dict[str, Any]:
    """Trains on the chosen inputs only. Any other labels are a fair test of the result."""
    known = np.flatnonzero(np.isfinite(labels))
    used, others = np.intersect1d(known, work.row), np.setdiff1d(known, work.row)
    done, after = job.retrain(used, labels[used], settings, seed, store.path)
    before = answers["prediction"].to_numpy()

    def scores(rows: np.ndarray) -> dict[str, Any] | None:
        if not len(rows):
            return None
        was, now = (float(job.task.agrees(x[rows], labels[rows]).mean()) for x in (before, after))
        return {"inputs": len(rows), "before": was, "after": now}

    changed = float(1 - job.task.agrees(before, after).mean())
    return {**done, "changed": changed, "chosen": scores(used), "unchosen": scores(others)}


def _image_path(rank: int) -> str:
    return f"images/{rank:04}.png"
