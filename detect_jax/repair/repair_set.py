"""For a model that cannot be trained here: images to train on, and a weight for each photo."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from detect_jax.core import files
from detect_jax.core.progress import progress_bar
from detect_jax.core.tasks import Task
from detect_jax.core.words import legible
from detect_jax.data import png
from detect_jax.data.dataset import Dataset
from detect_jax.data.task_labels import as_predictions
from detect_jax.repair import groups
from detect_jax.repair.counterfactuals import Counterfactuals
from detect_jax.repair.examples import Kind
from detect_jax.repair.mixture import relabelled
from detect_jax.repair.photos import Photos
from detect_jax.suite.schema import column
from detect_jax.suite.stored import Suite

_MOST_EDITS = 3000
Row = dict[str, Any]


def with_classes(dataset: Dataset, task: Task) -> Dataset:
    """Numbered as the task predicts, by name. Without labels that fit, all are of the class -1."""
    labels = dataset.labels
    values = labels and as_predictions(labels, task, len(task.class_names or labels.names))
    return relabelled(dataset, np.full(len(dataset), -1) if values is None else values, task)


def write(
    folder: Path,
    suite: Suite,
    task: Task,
    cases: Counterfactuals,
    photos: Photos | None,
    held_out: float,
    seed: int,
) -> dict[str, int]:
    """`train/` and `test/` with a subfolder for each class, and the tables. Returns the counts."""
    shutil.rmtree(folder, ignore_errors=True)
    width = len(
        str(
            max(len(task.answers) - 1, int(column(pa.concat_tables(cases), "label").max(initial=0)))
        )
    )

    def place(split: str, label: float, name: str) -> tuple[Path, Row]:
        # The number first, so that sorted folders are in the model's order.
        words = re.sub(r"[^\w-]+", "_", task.describe(label))[:40]
        has_class = task.classifies and label >= 0
        name = f"{split}/{int(label):0{width}d}_{words}/{name}" if has_class else f"{split}/{name}"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shown = int(label) if has_class else "" if task.classifies else label
        return folder / name, {"image": name, "label": shown, "made_from": ""}

    rows, splits = [], {"train": pa.concat_tables(cases[:2]), "test": cases.test}
    for split, part in splits.items():
        for file, label in zip(suite.paths(part), column(part, "label"), strict=True):
            path, row = place(split, label, f"{file.parent.name}_{file.name}")
            shutil.copyfile(file, path)
            rows.append(row)
    edits = 0
    if photos and photos.cues:
        is_test = photos.held_out(held_out, seed)
        for source, image in _edits(photos, seed):
            split, edits = "test" if is_test[source] else "train", edits + 1
            path, row = place(split, photos.labels[source], f"edited_{source:06d}.png")
            path.write_bytes(png.encode(image / np.float32(255)))
            rows.append(row | {"made_from": legible(photos.dataset.name(source))})
        files.write_csv(folder / "weights.csv", _weights(photos, is_test))
    files.write_csv(folder / "labels.csv", rows)
    return {"images": len(rows), "edited": edits, "weighed": len(photos) if photos and edits else 0}


def _edits(photos: Photos, seed: int) -> Iterator[tuple[int, np.ndarray]]:
    rows = groups.at_most(np.zeros(len(photos), int), _MOST_EDITS, seed)[0]
    with progress_bar("Editing photos", len(rows)) as advance:
        for examples, images in photos.subset(rows).with_edits(photos.moves(), len(rows), seed):
            is_edit = examples.are(Kind.EDITED)
            yield from zip(rows[examples.sources[is_edit]], images[is_edit], strict=True)
            advance(is_edit.sum())


def _weights(photos: Photos, is_test: np.ndarray) -> list[Row]:
    sides, weights = photos.sides, np.zeros(len(photos))
    for part in (is_test, ~is_test):
        if part.any():
            weights[part] = groups.balanced(photos.labels[part], sides[part], np.ones(part.sum()))
    names = [cue.side_names | {0: "unclear"} for cue in photos.cues]
    return [
        {
            "image": legible(photos.dataset.name(row)),
            "label": "" if label < 0 else int(label),
            "split": "test" if is_test[row] else "train",
            **{f"cue_{place + 1}": names[place][side] for place, side in enumerate(sides[row])},
            "weight": round(float(weights[row]), 4),
        }
        for row, label in enumerate(photos.labels)
    ]
