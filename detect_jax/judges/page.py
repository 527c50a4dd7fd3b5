"""Judges side by side: how often each agrees with given answers, and at what cost (Fig. 7)."""

from typing import Any

from detect_jax.core.store import RunStore
from detect_jax.report.html import new_figure, saved_figure, write_page
from detect_jax.report.outline import shown
from detect_jax.report.terminal import aligned

_SHARES = {"agreement": "agreement", "consensus_agreement": "consensus", "abstained": "abstained"}
_MARKERS = {"relevance": "o", "label": "s"}


def closing_lines(store: RunStore) -> list[str]:
    table = table_of(store.read_json("summary.json")["judges"])
    return ["", *aligned(table), f"Report: {store.path / 'report.html'}"]


def table_of(judges: list[dict[str, Any]]) -> list[list[str]]:
    rows = [["judge", "question", "items", *_SHARES.values(), "s each", "cost each"]]
    for judge in judges:
        for kind, scores in judge["questions"].items():
            cells = [shown(scores[key], ".1%") for key in _SHARES]
            spent = [f"{judge['seconds_each']:.3g}", f"{judge['cost_each']:.3g}"]
            rows.append([judge["judge"], kind, str(scores["items"]), *cells, *spent])
    return rows


def write_judges_page(store: RunStore) -> None:
    judges, figure = store.read_json("summary.json")["judges"], new_figure(9, 3.6)
    axes = {"seconds_each": "Seconds per question"}
    axes |= {"cost_each": "Cost per question"} if any(each["cost_each"] for each in judges) else {}
    (panels,) = figure.subplots(1, len(axes), sharey=True, squeeze=False)
    for panel, (key, title) in zip(panels, axes.items(), strict=True):
        for index, judge in enumerate(judges):
            for kind, scores in judge["questions"].items():
                label, colour = f"{judge['judge']}, {kind}", f"C{index % 10}"
                style = {"marker": _MARKERS[kind], "color": colour, "label": label}
                panel.scatter(judge[key], scores["agreement"], **style)
        panel.set(xlabel=title, ylabel="Agreement", ylim=(-0.03, 1.03))
    figure.legend(*panel.get_legend_handles_labels(), loc="outside right upper", fontsize=8)
    plot = saved_figure(store, "judges", figure)
    write_page(store, "judges/page.html", table=table_of(judges), plot=plot)
