"""The figures of a finished run, as `summary.json` holds them."""

import collections
from typing import Any

import numpy as np
import pyarrow as pa

from detect_jax.methods.detect import voting
from detect_jax.methods.detect.pipeline import Results
from detect_jax.suite.schema import cases_of, column

# Below these, one seed or channel more or less moves R_relevance by a tenth.
ENOUGH_SEEDS, ENOUGH_CHANNELS = 10, 10
_STATUSES = ("tested", "ambiguous", "off_target", "insensitive", "not_finite")


def summarise(results: Results, photos: pa.Table | None, min_votes: int) -> dict[str, Any]:
    seeds = _counts(results.seeds["status"].to_pylist(), _STATUSES)
    channels = _counts(list(results.verdicts.values()), ("relevant", "spurious", "unknown"))
    interval = voting.bootstrap_interval(results.votes, min_votes)
    decided = channels["relevant"] + channels["spurious"]
    outcomes = ("case", "no_flip", "lost_in_rounding", "not_finite")
    costs = results.costs.group_by("stage", use_threads=False).aggregate(
        [("queries", "sum"), ("seconds", "sum")]
    )
    return {
        "r_relevance": voting.r_relevance(results.verdicts),
        "r_relevance_interval": interval and list(interval),
        "enough_evidence": seeds["tested"] >= ENOUGH_SEEDS and decided >= ENOUGH_CHANNELS,
        "seeds": {"total": len(results.seeds), **seeds},
        "channels": channels,
        "confidence": _oracle(results.cases, "confidence"),
        "misclassification": _oracle(results.cases, "misclassification"),
        "boundary_attempts": _counts(results.attempts["outcome"].to_pylist(), outcomes),
        "invalid": results.cases["valid"].to_pylist().count(False),
        "corrections": results.corrections,
        "photos": None if photos is None else _photos(photos),
        "not_finite": int(column(results.costs, "not_finite").sum()),
        "queries": int(column(results.costs, "queries").sum()),
        "stages": {
            row["stage"]: {"queries": row["queries_sum"], "seconds": round(row["seconds_sum"], 3)}
            for row in costs.to_pylist()
        },
    }


def _photos(photos: pa.Table) -> dict[str, Any]:
    used, errors = column(photos, "used"), column(photos, "error")
    return {
        "used": int(used.sum()),
        "skipped": int((~used).sum()),
        "mean_error": errors[used].mean(),
    }


def _counts(values: list[str], names: tuple[str, ...]) -> dict[str, int]:
    counted = collections.Counter(values)
    return {name: counted[name] for name in names}


def _oracle(cases: pa.Table, oracle: str) -> dict[str, Any]:
    cases = cases_of(cases, oracle)
    means = ("evaluations", "boundary_distance", "ms_ssim", "image_distance")
    return {
        "cases": len(cases),
        "flipped": cases["flipped"].to_pylist().count(True),
        "labelled": len(cases) - cases["label"].null_count,
        "wrong": cases["wrong"].to_pylist().count(True),
        **{f"mean_{n}": float(np.mean(column(cases, n))) if len(cases) else None for n in means},
    }
