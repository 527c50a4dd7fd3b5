"""The images that tests start from: saved, put to the model and the judge, and given a status."""

from typing import Any, NamedTuple

import jax
import numpy as np
import pyarrow as pa

from detect_jax.core.tasks import Reference
from detect_jax.data import png
from detect_jax.suite import schema
from detect_jax.suite.harness import Harness
from detect_jax.systems.system import values_of

STATUSES = ("tested", "not_finite", "off_target", "ambiguous", "already_wrong", "disputed")


class Seeds(NamedTuple):
    """The seeds of one shard. A search or an edit names one by its row here, not by its number."""

    number: np.ndarray
    images: np.ndarray  # [n, h, w, c] as saved, in 8 bits
    before: Reference
    margin: np.ndarray
    prediction: np.ndarray
    label: np.ndarray  # the data's or the judge's, or NaN
    values: Any = None  # the model's [n, k], which are not stored
    styles: Any = None  # [n, channels], for seeds of an edit space
    truths: Any = None  # [n] of `Truth`

    def rows(self, rows: Any) -> "Seeds":
        return jax.tree.map(lambda column: column[rows], self)

    def generators(self, stream: int = 0) -> list[np.random.Generator]:
        """One for each seed, so that its draws do not depend on which seeds run beside it."""
        return [np.random.default_rng([number, stream]) for number in self.number]


def original_path(seed: int) -> str:
    return f"images/{seed:06d}/original.png"


def prepare_seeds(
    harness: Harness,
    numbers: np.ndarray,
    images: np.ndarray,
    label: np.ndarray | float = np.nan,
    *,
    skip_wrong: bool,
) -> tuple[Seeds, np.ndarray]:
    """Saves the images, and gives each a status. The judge fills in labels [n] that are NaN."""
    task = harness.task
    contents, images = png.encode_all(images), png.as_saved(images)
    for number, content in zip(numbers, contents, strict=True):
        harness.store.write_bytes(original_path(number), content)
    values, labels = harness.ask(images), np.full(len(numbers), label, float)
    if harness.judge and (unknown := np.isnan(labels)).any():
        labels[unknown] = harness.judge.label(images[unknown])
    before, prediction = task.reference(values), task.predict(values)
    margin, disputed = task.margin(values, before), np.zeros(len(numbers), bool)
    for other in harness.others:
        disputed |= ~(task.margin(values_of(other, images), before) >= 0)
    reasons = [
        np.isnan(margin),
        ~task.testable(values),
        np.isnan(labels) & bool(harness.judge),
        (skip_wrong and task.classifies) & ~np.isnan(labels) & ~task.agrees(prediction, labels),
        disputed,
    ]
    status = np.select(reasons, STATUSES[1:], "tested").astype(object)
    return Seeds(numbers, images, before, margin, prediction, labels, values), status


def seed_table(seeds: Seeds, status: np.ndarray) -> pa.Table:
    return schema.table(
        schema.SEEDS,
        seed=seeds.number,
        status=status,
        output=seeds.before.output,
        score=seeds.before.score,
        margin=seeds.margin,
        prediction=np.where(status == "not_finite", np.nan, seeds.prediction),
        label=seeds.label,
        image=list(map(original_path, seeds.number)),
    )


def restored_seeds(harness: Harness, table: pa.Table) -> Seeds:
    """The inverse of `seed_table`."""
    names = ("seed", "output", "score", "margin", "prediction", "label")
    number, output, score, margin, *rest = (schema.column(table, name) for name in names)
    images = png.read_all([harness.store.path / path for path in table["image"].to_pylist()])
    return Seeds(number, images, Reference(output, score, margin), margin, *rest)


def labels_by_seed(table: pa.Table) -> dict[int, float]:
    return dict(zip(table["seed"].to_pylist(), schema.column(table, "label"), strict=True))
