"""Judges side by side: how often each agrees with given answers, and at what cost (Fig. 7)."""

from typing import Any

from detect_jax.core.store import RunStore
from detect_jax.report.html import new_figure, saved_figure, write_page

_HEADER = [
    "judge",
    "question",
    "items",
    "agreement",
    "consensus",
    "abstained",
    "s each",
    "cost each",
]
_MARKERS = {"relevance": "o", "label": "s"}


def table_of(judges: list[dict[str, Any]]) -> list[list[str]]:
    rows = [_HEADER]
    for judge in judges:
        for kind, scores in judge["questions"].items():
            shares = (scores[key] for key in ("agreement", "consensus_agreement", "abstained"))
            cells = ["-" if share is None else f"{share:.1%}" for share in shares]
            spent = [f"{judge['seconds_each']:.3g}", f"{judge['cost_each']:.3g}"]
            rows.append([judge["judge"], kind, str(scores["items"]), *cells, *spent])
    return rows


def write_judges_page(store: RunStore, judges: list[dict[str, Any]]) -> None:
    figure = new_figure(9, 3.6)
    axes = {"seconds_each": "Seconds per question"}
    axes |= {"cost_each": "Cost per question"} if any(each["cost_each"] for each in judges) else {}
    (panels,) = figure.subplots(1, len(axes), sharey=True, squeeze=False)
    for panel, (key, title) in zip(panels, axes.items(), strict=True):
        for index, judge in enumerate(judges):
            for kind, scores in judge["questions"].items():
                style = {"marker": _MARKERS[kind], "color": f"C{index % 10}"}
                panel.scatter(
                    judge[key], scores["agreement"], label=f"{judge['judge']}, {kind}", **style
                )
        panel.set(xlabel=title, ylabel="Agreement", ylim=(-0.03, 1.03))
    figure.legend(*panel.get_legend_handles_labels(), loc="outside right upper", fontsize=8)
    write_page(
        store, "judges.html", table=table_of(judges), plot=saved_figure(store, "judges", figure)
    )
