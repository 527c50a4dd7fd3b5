"""Reads what was stored in format 1 as today's, in memory. `RunStore` is the one caller.

Two releases wrote that format. The first stored less, and what it left out is filled in here, so
that no reader has to ask. DETECT's own summary and tables are not changed here.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]

_AS_IN_THE_PAPER = {"paper": True, "exhaustive": True, "data": {"path": None}}
# What the first release computed, where it had no setting for it.
_SETTINGS: dict[str, Json] = {
    **dict.fromkeys(("detect", "demo", "sweep"), _AS_IN_THE_PAPER),
    "deepbillboard": {"billboard": {"held_out": 0.0, "scale": 1.0, "speed": None}},
    "deepxplore": {"deepxplore": {"darkening": 1.0}},
    "selection_study": {"descriptors": "inputs"},
}


def manifest(stored: Json, workdir: Path) -> Json:
    """Its `hashes` stay as they are, since review sheets cite them."""
    settings = _SETTINGS.get(stored.get("config", {}).get("experiment"), {})
    started = {"folder": str(workdir.parent), "workdir": str(workdir)}  # as most runs were
    missing: Json = {"config": settings, "started": started, "made_with": {"data_reader": 1}}
    if "names" in stored.get("space", {}):
        missing["space"] = {"colour_only": [x for x in stored["space"]["names"] if "torgb" in x]}
    return _filled(stored, missing)


def summary(stored: Json, experiment: str) -> Json:
    return _filled(stored, _SUMMARIES[experiment](stored)) if experiment in _SUMMARIES else stored


def _filled(stored: Json, missing: Json) -> Json:
    filled = dict(stored)
    for key, value in missing.items():
        is_section = isinstance(value, dict) and isinstance(stored.get(key, {}), dict)
        filled[key] = _filled(stored.get(key, {}), value) if is_section else stored.get(key, value)
    return filled


def _billboard(stored: Json) -> Json:
    """Every frame was fitted to, and scored."""

    def figures(row: Json) -> Json:
        scores = {key: row[key] for key in ("m0", "m1", "mean_error")} | {"off_tracking": None}
        return scores | {"fitted": scores}

    boards = {
        direction: {name: figures(row) for name, row in board.items()}
        for direction, board in stored["billboards"].items()
    }
    frames = {"fitted": list(range(stored["seeds"]["total"])), "held_out": []}
    return {"billboards": boards, "frames": frames, "board_share": None}


def _compare(stored: Json) -> Json:
    """Costs per seed, on the seeds that both methods tried, cannot be made up for."""
    ours, theirs = (stored["boundary"][name] for name in ("DETECT*", "Mimicry"))
    if "queries_per_seed" in ours:
        return {}
    headline = (
        f"DETECT* spent {ours['all_queries']:,} model queries on {ours['cases']:,} cases, and "
        f"Mimicry {theirs['all_queries']:,} on {theirs['cases']:,}."
    )
    return {"finding": {"level": "unjudged", "headline": headline, "details": [], "cautions": []}}


_SUMMARIES: dict[str, Callable[[Json], Json]] = {
    "compare": _compare,
    "deepbillboard": _billboard,
    "repair": lambda stored: {"outcome": "own_recipe" if stored.get("model") else "repair_set"},
    "sinvad": lambda _: {"pixel_control": None},
    "sweep": lambda _: {"comparisons": []},
}
