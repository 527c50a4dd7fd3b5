"""The few lines that end a run."""

import textwrap

from detect_jax.report.finding import finding_of
from detect_jax.report.stored_run import StoredRun
from detect_jax.store import RunStore


def aligned(rows: list[list[str]]) -> list[str]:
    """The lines of a plain table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def closing_lines(store: RunStore) -> list[str]:
    run = StoredRun.open(store)
    finding = finding_of(run)
    seconds = sum(stage["seconds"] for stage in run.summary["stages"].values())
    body = [
        *finding.details,
        *finding.cautions,
        f"{run.summary['queries']:,} model queries in {seconds:.1f} s.",
    ]
    wrapped = [
        textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="  ") for line in body
    ]
    return ["", finding.headline, *wrapped, f"Report: {store.path / 'report.html'}"]
