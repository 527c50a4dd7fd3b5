"""The few lines that end a run."""

from typing import Any

from detect_jax.core.store import RunStore
from detect_jax.methods.detect.finding import finding_of
from detect_jax.methods.detect.stored_run import StoredRun
from detect_jax.report import outline


def aligned(rows: list[list[str]]) -> list[str]:
    """The lines of a plain table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def usage_lines(usage: dict[str, Any] | None) -> list[str]:
    if not (usage and usage["calls"]):
        return []
    tokens = usage["input_tokens"] + usage["output_tokens"]
    spent = f", {tokens:,} tokens" * bool(tokens) + f", cost {usage['cost']:.4f}" * bool(
        usage["cost"]
    )
    return [f"{usage['calls']:,} judge calls of {usage['mean_latency']:.2f} s each{spent}."]


def closing_lines(store: RunStore) -> list[str]:
    run = StoredRun.open(store)
    finding = finding_of(run)
    seconds = sum(stage["seconds"] for stage in run.summary["stages"].values())
    body = [
        *finding.details,
        *finding.cautions,
        f"{run.summary['queries']:,} model queries in {seconds:.1f} s.",
        *usage_lines(run.summary["judge"]),
    ]
    return outline.closing_lines(store, [finding.headline, *body])
