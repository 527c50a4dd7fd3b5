"""The figures that every test generator's `summary.json` holds."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from detect_jax.suite.schema import column

_MEANS = ("evaluations", "boundary_distance", "ms_ssim", "image_distance")


def counts(values: list[str], names: Iterable[str]) -> dict[str, int]:
    return {name: values.count(name) for name in names}


def run_figures(
    seeds: pa.Table, statuses: Iterable[str], cases: pa.Table, costs: pa.Table
) -> dict[str, Any]:
    return {
        "seeds": {"total": len(seeds), **counts(seeds["status"].to_pylist(), statuses)},
        "invalid": cases["valid"].to_pylist().count(False),
        "queries": int(column(costs, "queries").sum()),
    }


def case_figures(cases: pa.Table) -> dict[str, Any]:
    return {
        "cases": len(cases),
        "flipped": cases["flipped"].to_pylist().count(True),
        "labelled": len(cases) - cases["label"].null_count,
        "wrong": cases["wrong"].to_pylist().count(True),
        **{f"mean_{n}": float(np.mean(column(cases, n))) if len(cases) else None for n in _MEANS},
    }
