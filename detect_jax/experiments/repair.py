"""Repairs a suite's model, and has DETECT test it afresh."""

import functools
from typing import Any

from ml_collections import ConfigDict

from detect_jax import registry
from detect_jax.core import overrides
from detect_jax.core.store import RunStore
from detect_jax.methods.detect import experiment as detect
from detect_jax.repair import page, pipeline
from detect_jax.suite.stored import Suite

defaults, closing_lines = pipeline.defaults, page.closing_lines


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    return pipeline.run(config, store, functools.partial(_retest, config, store))


def _retest(
    config: ConfigDict, store: RunStore, suite: Suite, models: dict[str, Any]
) -> dict[str, Any] | None:
    """DETECT on both models, with seeds that the suite did not use."""
    if not config.retest_seeds or suite.config["experiment"] not in ("detect", "demo"):
        return None
    results = {}
    for name, model in models.items():
        fresh = {
            "experiment": "detect",
            "system": suite.config["system"] | {"model": str(model)},
            "first_seed": suite.config["first_seed"] + suite.config["seeds"],
            "seeds": config.retest_seeds,
            "photos": {"path": None},
        }
        if (again := overrides.restored(suite.config | fresh, detect.defaults())) is None:
            return None
        summary = registry.run_child(store, name, again).read_json("summary.json")
        results[name.partition("-")[0]] = {
            "r_relevance": summary["r_relevance"],
            "spurious": summary["channels"]["spurious"],
            "errors": summary["confidence"]["wrong"],
            "workdir": f"runs/{name}",
        }
    return results
