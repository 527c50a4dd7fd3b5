"""Turns images into test cases. Every number of a case is measured on its PNG file."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from detect_jax.core.tasks import Reference, Task
from detect_jax.data import png
from detect_jax.metrics.image import image_distance, ms_ssim
from detect_jax.suite import schema
from detect_jax.suite.harness import Harness
from detect_jax.suite.seeds import Seeds, original_path

# Whether images, with the model's values [n, k] on them and its answers on their seeds, are cases.
Oracle = Callable[[np.ndarray, np.ndarray, Reference], np.ndarray]


def record(
    harness: Harness,
    seeds: Seeds,
    images: np.ndarray,
    holds: Oracle,
    name: Callable[[np.intp], str],
    **columns: Any,
) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """Saves the images [n, h, w, c] whose files satisfy the oracle.

    Args:
        seeds: One row for each image.
        name: Gives a kept row its file's stem, which no other case of its seed may have.
        columns: More of `schema.CASES`, each as one value or an array [n].

    Returns:
        The cases, the rows that they were, and their pixels as saved.
    """
    task, images = harness.task, png.as_saved(images)
    values = harness.ask(images, seeds.truths)
    rows = np.flatnonzero(holds(images, values, seeds.before))
    seeds, images, values = seeds.rows(rows), images[rows], values[rows]
    if not len(rows):
        return schema.CASES.empty_table(), rows, images
    paths = [f"images/{n:06d}/{name(row)}.png" for n, row in zip(seeds.number, rows, strict=True)]
    for path, content in zip(paths, png.encode_all(images), strict=True):
        harness.store.write_bytes(path, content)
    margin = task.margin(values, seeds.before)
    table = schema.table(
        schema.CASES,
        seed=seeds.number,
        score_before=seeds.before.score,
        score_after=task.score(values, seeds.before),
        effect=task.effect(values, seeds.before),
        prediction_before=seeds.prediction,
        prediction_after=task.predict(values),
        flipped=margin < 0,
        valid=harness.valid(images) if harness.validator else None,
        boundary_distance=np.abs(margin),
        ms_ssim=ms_ssim(seeds.images, images),
        image_distance=image_distance(seeds.images, images),
        image=paths,
        original=list(map(original_path, seeds.number)),
        **{key: each if np.isscalar(each) else each[rows] for key, each in columns.items()},
    )
    return table, rows, images


def with_errors(cases: pa.Table, task: Task) -> pa.Table:
    """Fills `wrong` from the labels."""
    label = schema.column(cases, "label")
    wrong = ~task.agrees(schema.column(cases, "prediction_after"), label)
    return schema.with_columns(cases, wrong=np.ma.masked_array(wrong, np.isnan(label)).tolist())
