"""A replay's results, as a page for people and as JUnit XML for CI servers."""

import re
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa

from detect_jax.core import files
from detect_jax.core.store import RunStore
from detect_jax.core.tasks import Task
from detect_jax.report.html import counted, write_page
from detect_jax.report.pictures import Pictures

_SHOWN = 24
_NOT_IN_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def finding(summary: dict[str, Any]) -> list[str]:
    verdict = "Passed" if summary["passed"] else "Failed"
    lines = [
        f"{verdict}: the model is wrong on {summary['failures']:,} of "
        f"{counted(summary['cases'], 'case')} ({summary['failure_rate']:.1%}; the limit is "
        f"{summary['limit']:.1%}).",
        f"The earlier model was wrong on {summary['earlier_failure_rate']:.1%}. "
        f"{summary['fixed']:,} are fixed, and {summary['regressed']:,} are newly wrong.",
    ]
    if summary["not_finite"]:
        lines.append(f"{summary['not_finite']:,} of the failures are answers of NaN or infinity.")
    if summary["unlabelled"]:
        lines.append(
            f"{counted(summary['unlabelled'], 'case')} without a sure label did not count."
        )
    return lines


def write_replay_page(
    store: RunStore, suite: RunStore, results: pa.Table, task: Task, model: str
) -> None:
    summary, failures = store.read_json("summary.json"), results.filter(results["failed"])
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

    rows, root = results.to_pylist(), ElementTree.Element("testsuites")
    failures = sum(row["failed"] for row in rows)
    suite = add(root, "testsuite", name="replay", tests=len(rows), failures=failures, errors=0)
    for row in rows:
        case = add(suite, "testcase", classname=f"replay.{row['oracle']}", name=row["image"])
        if row["failed"]:
            said = "NaN" if row["prediction"] is None else task.describe(row["prediction"])
            add(case, "failure", message=f"expected {task.describe(row['label'])}, got {said}")
    ElementTree.indent(root)
    with files.atomic(store.path / "junit.xml") as scratch:
        ElementTree.ElementTree(root).write(scratch, encoding="utf-8", xml_declaration=True)
