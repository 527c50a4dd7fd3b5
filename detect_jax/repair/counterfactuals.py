"""Which of a suite's cases repair a model, and which are held out to test it."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detect_jax.core import files
from detect_jax.core.errors import InputError
from detect_jax.core.tasks import Task
from detect_jax.suite.schema import column
from detect_jax.suite.stored import Suite


class Counterfactuals(NamedTuple):
    training: pa.Table
    validation: pa.Table  # decides when to stop
    test: pa.Table


def split_by_seed(suite: Suite, held_out: float, seed: int) -> Counterfactuals:
    """A seed's cases are near copies of each other, so they stay together."""
    if not 0 < held_out < 1:
        raise InputError(f"held_out is {held_out}; give a share between 0 and 1.")
    usable = (pc.field("oracle") != "confidence") | (pc.field("verdict") == "spurious")
    cases = suite.cases.filter(usable)
    seeds = np.random.default_rng(seed).permutation(np.unique(column(cases, "seed")))
    if len(seeds) < 3:
        raise InputError(
            f"The suite has spurious or boundary cases from {len(seeds)} seeds, and a repair needs "
            "3. Make it with more seeds."
        )
    test = int(np.clip(round(held_out * len(seeds)), 1, len(seeds) - 2))
    parts = np.split(seeds, [test, test + max((len(seeds) - test) // 8, 1)])
    return Counterfactuals(*(cases.filter(pc.field("seed").isin(part)) for part in parts[::-1]))


def export(suite: Suite, parts: Counterfactuals, task: Task, folder: Path) -> None:
    """Writes `train/` and `test/` with a subfolder for each class, and `labels.csv`."""
    shutil.rmtree(folder, ignore_errors=True)
    rows, splits = [], {"train": pa.concat_tables(parts[:2]), "test": parts.test}
    for split, cases in splits.items():
        for source, label in zip(suite.paths(cases), column(cases, "label"), strict=True):
            # The number first, so that sorted folders are in the model's order.
            words = re.sub(r"[^\w-]+", "_", task.describe(label))[:40]
            width = len(str(max(len(task.answers) - 1, int(suite.labels.max()))))
            place = f"{split}/{int(label):0{width}d}_{words}" if task.classifies else split
            name = f"{place}/{source.parent.name}_{source.name}"
            (folder / place).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)
            rows.append({"image": name, "label": int(label) if task.classifies else label})
    files.write_csv(folder / "labels.csv", rows)
