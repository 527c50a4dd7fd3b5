"""Writes the list to label and, once labels are back, the faults, the estimate and the model."""

import collections
from typing import Any

import numpy as np
import pyarrow as pa

from detect_jax.core import files
from detect_jax.core.errors import InputError
from detect_jax.core.store import RunStore
from detect_jax.core.tasks import Task
from detect_jax.data import png
from detect_jax.selection.catalogue import METRICS
from detect_jax.selection.job import Job
from detect_jax.selection.labels import OWN_LABELS, read_answers
from detect_jax.selection.observing import as_floats
from detect_jax.selection.retraining import Retraining
from detect_jax.selection.worklist import Worklist, choose, estimate

TO_LABEL = "to_label.csv"
_SHARD = "shards/selection/choice"


def require_same_pool(store: RunStore, job: Job) -> None:
    """An older run's hash of its pool may be taken on trust, but its choice is stored as rows."""
    if not (store.is_older() and all((store.path / x).exists() for x in (_SHARD, "summary.json"))):
        return
    stored, work = store.read_json("summary.json"), store.read_table(f"{_SHARD}/worklist")
    rows, chosen = Worklist.from_table(work).row, [row["input"] for row in stored["chosen"]]
    if stored["pool"] != len(job.pool) or chosen != [job.pool.names[row] for row in rows]:
        raise InputError(
            f"{store.path} chose from another pool, of {stored['pool']:,} inputs. Give that one in "
            "pool.path, or choose another --workdir."
        )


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


def outcome(
    store: RunStore,
    job: Job,
    work: Worklist,
    answers: pa.Table,
    source: str | None,
    retraining: Retraining,
    seed: int,
) -> dict[str, Any]:
    """The list to label and, if `source` or the filled-in list has labels, what they show."""
    found: dict[str, Any] = {"chosen": _listing(job, work, answers)}
    if not (store.path / TO_LABEL).exists():  # the user may have filled it in
        files.write_csv(store.path / TO_LABEL, found["chosen"])
    labels, before = _labels(source or store.path / TO_LABEL, job), answers["prediction"].to_numpy()
    if np.isfinite(labels[work.row]).any():
        found["model_labelled"] = source == OWN_LABELS and job.pool.model_labelled
        found |= _findings(job, work, found["chosen"], before, labels)
        files.write_csv(store.path / "faults.csv", found["faults"])
        if job.can_retrain and retraining.epochs:
            # Only the chosen inputs are trained on. Any other labels are a fair test.
            known = np.flatnonzero(np.isfinite(labels))
            used, others = np.intersect1d(known, work.row), np.setdiff1d(known, work.row)
            done, after = job.retrain(used, labels[used], retraining, seed, store.path)
            found["retrained"] = done | _gains(job.task, before, after, labels, used, others)
    elif source:
        raise InputError(
            f"labels={source} has a label for none of the chosen inputs. Fill in the column "
            f"`label` of {store.path / TO_LABEL}."
        )
    return found


def _labels(source: files.PathLike, job: Job) -> np.ndarray:
    """[pool], with NaN where there is none."""
    if source != OWN_LABELS:
        return read_answers(files.existing_path(source, "table"), job.pool.names, job.meanings)
    if job.pool.labels is None:
        raise InputError("labels=pool, but the pool comes without labels; give a table of them.")
    return job.meanings.of_all(job.pool.labels, "pool.path")


def _listing(job: Job, work: Worklist, answers: pa.Table) -> list[dict[str, Any]]:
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


def _findings(
    job: Job, work: Worklist, listing: list[Any], predictions: np.ndarray, labels: np.ndarray
) -> dict[str, Any]:
    """What the labels [pool] of the chosen inputs show."""
    chosen = labels[work.row]
    labelled = np.isfinite(chosen)
    wrong = labelled & ~job.task.agrees(predictions[work.row], chosen)
    rows = zip(listing, chosen, wrong, strict=True)
    faults = [row | {"label": job.task.describe(label)} for row, label, bad in rows if bad]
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


def _gains(
    task: Task, before: np.ndarray, after: np.ndarray, labels: np.ndarray, *parts: np.ndarray
) -> dict[str, Any]:
    """From predictions and labels [pool], for the rows that were chosen and for the others."""

    def scores(rows: np.ndarray) -> dict[str, Any]:
        was, now = (float(task.agrees(x[rows], labels[rows]).mean()) for x in (before, after))
        return {"inputs": len(rows), "before": was, "after": now}

    chosen, unchosen = (scores(rows) if len(rows) else None for rows in parts)
    changed = float(1 - task.agrees(before, after).mean())
    return {"changed": changed, "chosen": chosen, "unchosen": unchosen}


def _image_path(rank: int) -> str:
    return f"images/{rank:04}.png"
