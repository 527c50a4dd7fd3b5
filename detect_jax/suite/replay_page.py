"""A replay's results, as a page for people and as JUnit XML for CI servers."""

import re
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc

from detect_jax.core import files
from detect_jax.core.store import RunStore
from detect_jax.core.tasks import Task
from detect_jax.report.html import counted, write_page
from detect_jax.report.pictures import Pictures

_SHOWN = 24
_NOT_IN_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def finding(summary: dict[str, Any]) -> list[str]:
    lines = _outcome(summary)
    if summary["misread"] and not summary["misreads_too_many"]:
        left_out = counted(summary["misread"], "case")
        lines.append(f"{left_out} did not count: the model is wrong on the unedited image too.")
    if summary["gate"] == "shortcuts" and (edge := summary["by_oracle"].get("misclassification")):
        lines.append(
            f"Apart from the gate, it is wrong on {edge['failure_rate']:.1%} of "
            f"{counted(edge['cases'], 'boundary case')}."
        )
    if summary["not_finite"]:
        lines.append(f"{summary['not_finite']:,} of the failures are answers of NaN or infinity.")
    if summary["unlabelled"]:
        lines.append(
            f"{counted(summary['unlabelled'], 'case')} without a sure label did not count."
        )
    return lines


def _outcome(summary: dict[str, Any]) -> list[str]:
    if summary["misreads_too_many"]:
        return [
            f"Failed: the model is wrong on {summary['misread']:,} of "
            f"{summary['misread'] + summary['cases']:,} unedited images.",
            "Check its preprocessing and its class order.",
        ]
    if not summary["cases"]:
        return [
            "Not passed, since nothing was tested: the suite holds no case of a shortcut.",
            "A replay looks only for the shortcuts that its suite has. Audit this model with "
            "--config=detect instead.",
        ]
    verdict = "Passed" if summary["passed"] else "Failed"
    noun = "shortcut case" if summary["gate"] == "shortcuts" else "case"
    return [
        f"{verdict}: the model is wrong on {summary['failures']:,} of "
        f"{counted(summary['cases'], noun)} ({summary['failure_rate']:.1%}; the limit is "
        f"{summary['limit']:.1%}).",
        f"The earlier model was wrong on {summary['earlier_failure_rate']:.1%}. "
        f"{summary['fixed']:,} are fixed, and {summary['regressed']:,} are newly wrong.",
    ]


def write_replay_page(
    store: RunStore, suite: RunStore, results: pa.Table, task: Task, model: str
) -> None:
    summary = store.read_json("summary.json")
    failures = results.filter(pc.field("failed") & pc.field("gated"))
    # Regressions first, and then a spread over the seeds.
    rows = failures.sort_by([("failed_before", "ascending"), ("layer_channel", "ascending")])
    write_page(
        store,
        "suite/replay_page.html",
        model=model,
        summary=summary,
        finding=finding(summary),
        failures=rows.slice(0, _SHOWN).to_pylist(),
        pictures=Pictures(suite),
        describe=task.describe,
    )


def write_junit(store: RunStore, results: pa.Table, task: Task) -> None:
    def add(parent: Any, tag: str, **attributes: Any) -> Any:
        legal = {key: _NOT_IN_XML.sub("\ufffd", str(value)) for key, value in attributes.items()}
        return ElementTree.SubElement(parent, tag, legal)

    summary, root = store.read_json("summary.json"), ElementTree.Element("testsuites")
    rows, is_lost = results.filter(results["gated"]).to_pylist(), summary["misreads_too_many"]
    totals = {"failures": summary["failures"] + summary["misread"] * is_lost}
    totals["skipped"] = summary["misread"] * (not is_lost)
    suite = add(
        root, "testsuite", name="replay", tests=len(rows) or 1, errors=int(not rows), **totals
    )
    if not rows:  # a CI server shows an empty suite as passed
        add(add(suite, "testcase", classname="replay", name="suite"), "error", message="no cases")
    for row in rows:
        case = add(suite, "testcase", classname=f"replay.{row['oracle']}", name=row["image"])
        if row["misread"]:
            add(case, "failure" if is_lost else "skipped", message="wrong on the unedited image")
        elif row["failed"]:
            said = "NaN" if row["prediction"] is None else task.describe(row["prediction"])
            add(case, "failure", message=f"expected {task.describe(row['label'])}, got {said}")
    ElementTree.indent(root)
    with files.atomic(store.path / "junit.xml") as scratch:
        ElementTree.ElementTree(root).write(scratch, encoding="utf-8", xml_declaration=True)
