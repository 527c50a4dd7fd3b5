"""The page of a selection study: rank heat maps, times, and the quality of its fault clusters."""

from typing import Any

import numpy as np

from detect_jax.core.store import RunStore
from detect_jax.report.html import new_figure, saved_figure, write_page
from detect_jax.report.terminal import aligned
from detect_jax.selection.catalogue import METRICS
from detect_jax.selection.study.ranking import CRITERIA, Row

_VIEWS = ("budget", "shift", "subject")


def write_report(store: RunStore) -> None:
    summary = store.read_json("summary.json")
    maps = {by: saved_figure(store, f"ranks_by_{by}", _heat_maps(summary, by)) for by in _VIEWS}
    overall = {
        (row["metric"], row["criterion"]): row for row in summary["ranks"] if row["by"] == "overall"
    }
    write_page(
        store,
        "selection/study/page.html",
        summary=summary,
        config=store.manifest()["config"],
        winners=_winners(summary),
        criteria={key: title for key, title in CRITERIA.items() if title in _winners(summary)},
        titles={name: METRICS[name].title for name in summary["cpu_seconds"]},
        overall=overall,
        maps=maps,
    )


def closing_lines(store: RunStore) -> list[str]:
    summary = store.read_json("summary.json")
    table = aligned([[f"  {title}", names] for title, names in _winners(summary).items()])
    heading = f"First in rank, over {len(summary['settings'])} settings:"
    return ["", heading, *table, f"Report: {store.path / 'report.html'}"]


def _winners(summary: Row) -> dict[str, str]:
    first = [row for row in summary["ranks"] if row["by"] == "overall" and row["rank"] == 1]
    names = {
        title: ", ".join(METRICS[row["metric"]].title for row in first if row["criterion"] == key)
        for key, title in CRITERIA.items()
    }
    return {title: text for title, text in names.items() if text}


def _heat_maps(summary: Row, by: str) -> Any:
    """A map for each criterion, with a row for each metric. Darker is better."""
    rows, metrics = [r for r in summary["ranks"] if r["by"] == by], list(summary["cpu_seconds"])
    criteria, values = (list(dict.fromkeys(r[k] for r in rows)) for k in ("criterion", "value"))
    figure = new_figure(1.2 + 2 * len(criteria), 1.3 + 0.24 * len(metrics))
    plots = figure.subplots(1, len(criteria), sharey=True, squeeze=False)[0]
    for criterion, plot in zip(criteria, plots, strict=True):
        ranks = np.full((len(metrics), len(values)), np.nan)
        for row in (row for row in rows if row["criterion"] == criterion):
            ranks[metrics.index(row["metric"]), values.index(row["value"])] = row["rank"]
        shade = (ranks - 1) / np.maximum(np.nanmax(ranks, axis=0) - 1, 1)
        plot.imshow(shade, cmap="Blues_r", vmin=-0.15, vmax=1.1, aspect="auto")
        for y, x in np.argwhere(np.isfinite(ranks)):
            colour = "white" if shade[y, x] < 0.35 else "black"
            plot.text(x, y, f"{ranks[y, x]:.0f}", ha="center", va="center", color=colour, size=8)
        slant = {} if by == "budget" else {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        plot.set_xticks(range(len(values)), values, size=8, **slant)
        plot.set_yticks(range(len(metrics)), [METRICS[name].title for name in metrics], size=9)
        plot.set_title(CRITERIA[criterion], size=10)
        plot.tick_params(length=0)
    return figure
