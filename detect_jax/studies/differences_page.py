"""Comparisons of runs, as `summary.json` holds them, for the terminal and as a page."""

from pathlib import Path
from typing import Any

from detect_jax.core.store import RunStore
from detect_jax.report.html import write_page
from detect_jax.report.outline import tested_model
from detect_jax.report.pictures import Pictures
from detect_jax.report.terminal import aligned
from detect_jax.runs import Run
from detect_jax.studies import feature_table
from detect_jax.studies.differences import STATUSES, Row, differences

_SIDES = ("before", "after")
_MEANINGS = {
    "new": "Spurious now. The earlier run cleared it.",
    "remains": "Spurious in both runs.",
    "weaker": "Still spurious, but at most half as strong.",
    "unclear": "The other run lacks this feature, or leaves it open.",
    "fixed": "No longer spurious: its effect is below the threshold.",
}


def comparison(before: RunStore, after: RunStore) -> dict[str, Any]:
    features = differences(before, after)
    runs = {
        side: {
            "workdir": str(run.path),
            "model": tested_model(run),
            "level": Run(run).finding.level,
        }
        for side, run in zip(_SIDES, (before, after), strict=True)
    }
    statuses = [row["status"] for row in features]
    return {**runs, **{each: statuses.count(each) for each in STATUSES}, "features": features}


def headline(compared: dict[str, Any]) -> str:
    before, after = (compared[side] for side in _SIDES)
    key = "workdir" if before["model"] == after["model"] else "model"
    first, second = (f"{Path(run[key]).name} ({run['level']})" for run in (before, after))
    counts = [f"{compared[each]} {each}" for each in STATUSES[::-1] if compared[each]]
    said = ", ".join(counts).replace("remains", "remaining") or "neither has a spurious feature"
    return f"From {first} to {second}: {said}."


def terminal_lines(comparisons: list[dict[str, Any]]) -> list[str]:
    lines = []
    for compared in comparisons:
        rows = [
            [f"  {row['status']}", row["description"], *(_reach(row[side]) for side in _SIDES)]
            for row in compared["features"]
        ]
        table = aligned([["", "Spurious feature", "Images moved before", "After"], *rows])
        lines += ["", headline(compared), *(table if rows else [])]
    return lines


def table_headline(table: dict[str, Any]) -> str:
    if not table["features"]:
        return "No model has a spurious or open feature."
    return f"{table['models'][table['leans_least']]} leans least on spurious and open features."


def table_lines(table: dict[str, Any]) -> list[str]:
    rows = aligned(feature_table.as_text(table)) if table["features"] else []
    return ["", table_headline(table), *rows]


def write_report(store: RunStore) -> None:
    summary = store.read_json("summary.json")
    tables = [
        (table_headline(x), feature_table.as_text(x), feature_table.plot(store, f"features-{n}", x))
        for n, x in enumerate(summary.get("tables", ()))
        if x["features"]
    ]
    write_page(
        store,
        "studies/differences_page.html",
        comparisons=summary["comparisons"],
        tables=tables,
        headline=headline,
        meanings=_MEANINGS,
        reach=_reach,
        pictures=lambda workdir: Pictures(RunStore(workdir)),
    )


def _reach(counts: Row | None) -> str:
    return "{moved} of {seeds}, {flipped} flipped".format(**counts) if counts else "not tested"
