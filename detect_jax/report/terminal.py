"""The few lines that end a run."""

from typing import Any


def aligned(rows: list[list[str]]) -> list[str]:
    """The lines of a plain table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def usage_lines(usage: dict[str, Any] | None) -> list[str]:
    if not (usage and usage["calls"]):
        return []
    tokens = usage["input_tokens"] + usage["output_tokens"]
    spent = f", {tokens:,} tokens" if tokens else ""
    spent += f", cost {usage['cost']:.4f}" if usage["cost"] else ""
    return [f"{usage['calls']:,} judge calls of {usage['mean_latency']:.2f} s each{spent}."]
