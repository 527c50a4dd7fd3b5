"""A repair's results: the model before and after."""

from typing import Any

from detect_jax.core.store import RunStore
from detect_jax.report.html import counted, write_page
from detect_jax.report.terminal import aligned

_RETESTED = {
    "r_relevance": "R_relevance on fresh seeds",
    "spurious": "Spurious channels on fresh seeds",
    "errors": "Full steps that make it wrong there",
}


def write_repair_page(store: RunStore) -> None:
    summary = store.read_json("summary.json")
    write_page(
        store, "repair/page.html", summary=summary, finding=_finding(summary), table=_table(summary)
    )


def closing_lines(store: RunStore) -> list[str]:
    summary = store.read_json("summary.json")
    if summary["model"] is None:
        return ["", *_finding(summary), f"Repair set: {store.path / 'repair_set'}"]
    table = aligned(_table(summary))
    return ["", *_finding(summary), "", *table, "", f"Model: {store.path / summary['model']}"]


def _finding(summary: dict[str, Any]) -> list[str]:
    cases = summary["cases"]
    if summary["model"] is None:
        return [
            f"Exported {counted(sum(cases.values()), 'labelled counterfactual')} to train on.",
            "This model cannot be fine-tuned here. Mix repair_set/train into its training data, at "
            "about a fifth, and test it on repair_set/test.",
        ]
    gain, loss = (
        summary["after"][key] - summary["before"][key] for key in ("generated", "original")
    )
    lines = [
        f"The repair changes accuracy by {100 * gain:+.1f} points on held-out counterfactuals, and "
        f"by {100 * loss:+.1f} on original images.",
        f"It trained on {counted(cases['training'], 'counterfactual')}, and kept epoch "
        f"{summary['best_epoch']} of {len(summary['history'])}.",
    ]
    if gain < (1 - summary["before"]["generated"]) / 2:
        lines.append(
            "Most errors remain. A shortcut often lies below the head: try "
            "training.head_only=false with a higher training.learning_rate."
        )
    return lines


def _table(summary: dict[str, Any]) -> list[list[str]]:
    if summary["model"] is None:
        return []
    tests = {
        "original": counted(summary["test_images"], "original image"),
        "generated": counted(summary["cases"]["test"], "held-out counterfactual"),
    }
    sides, rows = ("before", "after"), [["", "before", "after"]]
    for key, name in tests.items():
        rows.append([f"Accuracy on {name}", *(f"{summary[side][key]:.1%}" for side in sides)])
    for key, name in _RETESTED.items() if summary["retest"] else ():
        values = (summary["retest"][side][key] for side in sides)
        rows.append([name, *("-" if value is None else f"{round(value, 2):,}" for value in values)])
    return rows
