"""Where no audit runs: ranks groups of influential channels as features, with their pictures."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detect_jax.auditing.describe import describe_change
from detect_jax.auditing.frames import FRAMES, stored_frames
from detect_jax.auditing.record import FEATURES, GENERATOR, PHOTOS, whole
from detect_jax.data import png
from detect_jax.methods.detect.context import Context
from detect_jax.methods.detect.grouping import group_channels, thumbnails
from detect_jax.methods.detect.pipeline import Results
from detect_jax.spaces.base import BoundedSpace
from detect_jax.spaces.edits import Edits
from detect_jax.suite.schema import cases_of, column

_MOST_CHANNELS = 48  # per verdict; weaker ones stay in cases.parquet
MOST_FEATURES = 8  # per verdict
_EXAMPLES = 4


def find_features(context: Context, results: Results) -> pa.Table:
    """The strongest features of each verdict, strongest first."""
    cases, features = cases_of(results.cases, "confidence"), []
    tested = column(results.seeds.filter(pc.field("status") == "tested"), "seed")
    source = PHOTOS if isinstance(context.space, BoundedSpace) else GENERATOR
    for verdict in ("spurious", "unknown", "relevant"):
        judged = cases.filter(pc.field("verdict") == verdict)
        if context.judge and verdict == "unknown":  # only those that a reviewer is unsure of
            judged = judged.filter(pc.field("judge_verdict") != verdict)
        groups = _ranked_groups(context, confirmed := _confirmed(judged), tested)
        for rank, group in enumerate(groups[:MOST_FEATURES], start=1):
            own, voted = (
                each.filter(pc.field("channel").isin(group)) for each in (confirmed, judged)
            )
            feature = _statistics(own, voted["vote"].to_pylist(), group, len(tested))
            feature |= _evidence(context, own, group, f"features/{verdict}-{rank}")
            features.append(whole(feature | {"source": source}))
    return pa.Table.from_pylist(features, FEATURES)


def _ranked_groups(context: Context, cases: pa.Table, tested: np.ndarray) -> list[list[int]]:
    channels = _strongest_channels(cases)
    alike = group_channels(context, tested, channels) if channels else []
    return sorted(alike, key=lambda x: -_total_effect(cases.filter(pc.field("channel").isin(x))))


def _confirmed(cases: pa.Table) -> pa.Table:
    """The cases with no vote against their channel's verdict. Only they measure a feature."""
    vote, verdict = column(cases, "vote"), column(cases, "verdict")
    expected = np.where(verdict == "spurious", "irrelevant", verdict)
    return cases.filter((verdict == "unknown") | (vote == expected) | ~vote.astype(bool))


def _total_effect(cases: pa.Table) -> float:
    """The sum over seeds of the largest effect on each.

    Effects are capped at a flip: a seed that barely had a prediction must not rule the ranking.
    """
    largest: dict[int, float] = {}
    for seed, effect in zip(column(cases, "seed"), np.abs(column(cases, "effect")), strict=True):
        largest[seed] = max(largest.get(seed, 0.0), min(effect, 1.0))
    return float(sum(largest.values()))


def _strongest_channels(cases: pa.Table) -> list[int]:
    channels, row = np.unique(column(cases, "channel"), return_inverse=True)
    totals = np.bincount(row, np.minimum(np.abs(column(cases, "effect")), 1), len(channels))
    return channels[np.argsort(-totals, kind="stable")[:_MOST_CHANNELS]].tolist()


def _statistics(
    cases: pa.Table, votes: list[str], channels: list[int], tested: int
) -> dict[str, Any]:
    rows = cases.to_pylist()
    names = {row["channel"]: f"{row['layer']}:{row['layer_channel']}" for row in rows}
    return {
        "verdict": rows[0]["verdict"],
        "run_verdict": rows[0]["judge_verdict"],
        "channels": channels,
        "names": [names[channel] for channel in channels],
        "effect": _total_effect(cases) / tested,
        "tested": tested,
        "seeds": len({row["seed"] for row in rows}),
        "flipped_seeds": len({row["seed"] for row in rows if row["flipped"]}),
        **{f"votes_{vote}": votes.count(vote) for vote in ("relevant", "irrelevant", "abstain")},
    }


def _evidence(context: Context, cases: pa.Table, group: list[int], folder: str) -> dict[str, Any]:
    """Describes the leading channel's change, and renders its clearest case step by step."""
    rows = cases.filter(pc.field("channel") == group[0]).to_pylist()
    rows.sort(
        key=lambda row: (
            not row["flipped"],
            row["vote"] is None,
            # A spurious change should make the model wrong, and a relevant one should not.
            row["wrong"] is not (row["verdict"] == "spurious"),
            -abs(row["score_after"] - row["score_before"]),
        )
    )
    rows, example = rows[:_EXAMPLES], rows[0]
    styles = context.space.styles(np.array([row["seed"] for row in rows]))
    channel, deltas = example["channel"], np.array([row["delta"] for row in rows])
    pairs = Edits(
        np.repeat(np.arange(len(rows)), 2), np.full(2 * len(rows), channel), np.kron(deltas, [0, 1])
    )
    small = thumbnails(context, styles, pairs)

    name, title = (
        None,
        context.space.title(channel) if isinstance(context.space, BoundedSpace) else None,
    )
    if context.judge and not title:
        alike = [row for row in rows if row["delta"] * example["delta"] > 0]
        files = ([context.store.path / row[key] for row in alike] for key in ("original", "image"))
        name = context.judge.name_change(*map(png.read_all, files))

    steps = Edits(np.zeros(len(FRAMES), int), np.full(len(FRAMES), channel), FRAMES * deltas[0])
    frames = context.pictures(styles, steps) / np.float32(255)
    return stored_frames(context, frames, folder) | {
        "description": title or name or describe_change(small[::2], small[1::2]),
        "named_by": "channel" if title else "judge" if name else "pixels",
        "example": example["image"],
        "frame_deltas": steps.delta.tolist(),
    }
