"""Runs a suite's cases on another model, and compares it with the one that they were made for."""

from typing import Any

import numpy as np
import pyarrow as pa

from detect_jax.core.progress import progress_bar
from detect_jax.core.tasks import Task
from detect_jax.suite.schema import column
from detect_jax.suite.stored import Suite
from detect_jax.systems.system import System, with_readout

_KEPT = ["seed", "layer", "layer_channel", "oracle", "verdict", "label", "image", "original"]


def _predictions(suite: Suite, system: System, task: Task) -> np.ndarray:
    """[cases]; NaN where the model's output is not finite."""
    reading, parts = with_readout(system, task.readout), []
    with progress_bar("Replaying cases", len(suite.cases)) as advance:
        for images in suite.batches(suite.cases):
            values = reading(images)
            parts.append(np.where(np.isnan(task.certainty(values)), np.nan, task.predict(values)))
            advance(len(images))
    return np.concatenate(parts)


def replay(suite: Suite, system: System, task: Task) -> pa.Table:
    """A row for each case. A model that gives no finite answer has not passed it."""
    predicted = _predictions(suite, system, task)
    failed_before = ~task.agrees(column(suite.cases, "prediction_after"), suite.labels)
    added = {
        "prediction": pa.array(predicted, from_pandas=True),
        "failed": pa.array(~task.agrees(predicted, suite.labels)),
        "prediction_before": suite.cases["prediction_after"],
        "failed_before": pa.array(failed_before),
    }
    return pa.table({**{name: suite.cases[name] for name in _KEPT}, **added})


def summarise(results: pa.Table, unlabelled: int, limit: float) -> dict[str, Any]:
    failed, before = column(results, "failed"), column(results, "failed_before")
    oracle = column(results, "oracle")
    return {
        "failure_rate": float(failed.mean()),
        "limit": limit,
        "passed": bool(failed.mean() <= limit),
        "cases": len(results),
        "failures": int(failed.sum()),
        "not_finite": results["prediction"].null_count,
        "unlabelled": unlabelled,
        "earlier_failure_rate": float(before.mean()),
        "fixed": int((before & ~failed).sum()),
        "regressed": int((failed & ~before).sum()),
        "by_oracle": {
            str(name): {
                "cases": int((oracle == name).sum()),
                "failure_rate": float(failed[oracle == name].mean()),
                "earlier_failure_rate": float(before[oracle == name].mean()),
            }
            for name in dict.fromkeys(oracle)
        },
    }
