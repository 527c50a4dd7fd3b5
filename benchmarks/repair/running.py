"""A repair, its control and a replay, each made once."""

from pathlib import Path
from typing import Any

import safetensors.numpy

import detect_jax as dj
from detect_jax.systems.trainable.loading import network_of


def repaired(suite: Path, place: Path, **settings: Any) -> dict[str, Any]:
    """On the suite's own photos. Returns the summary."""
    if not (place / "report.html").exists():
        dj.run({"experiment": "repair", "suite": suite, "retest_seeds": 0} | settings, place)
    return dj.load_run(place).summary


def control_of(model: Path, repair: Path) -> Path:
    """The file of the model that a finished repair trained on unchanged photos."""
    depth = dj.load_run(repair).summary["recipe"].split("-")[0]
    weights = safetensors.numpy.load_file(repair / f"shards/recipes/{depth}-unchanged.safetensors")
    return network_of(model, dj.load_system(model)).write(weights, repair.with_name("control"))


def passes(suite: Path, model: Any, place: Path) -> bool:
    if not (place / "report.html").exists():
        dj.run({"experiment": "replay", "suite": suite, "system.model": model}, place)
    return bool(dj.load_run(place).summary["passed"])
