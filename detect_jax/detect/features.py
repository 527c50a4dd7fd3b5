"""Groups influential channels that make the same visual change, and renders each group's proof."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import einops
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detect_jax.batches import slices
from detect_jax.data import png
from detect_jax.detect.context import Context
from detect_jax.detect.describe import describe_change
from detect_jax.detect.pipeline import Results
from detect_jax.detect.schema import column
from detect_jax.engine.edits import Edits, select

FRAMES = np.linspace(0, 1, 9)  # the shares of the step that the report's slider shows
_MOST_CHANNELS = 48  # per verdict; weaker ones stay in cases.parquet
_MOST_FEATURES = 8  # per verdict
_COMMON_SEEDS = 4
_SAME_CHANGE = 0.8  # cosine of two channels' difference images
_THUMBNAIL = 32

FEATURES = pa.schema(
    {
        "verdict": pa.string(),
        "description": pa.string(),
        "channels": pa.list_(pa.int64()),
        "names": pa.list_(pa.string()),
        "effect": pa.float64(),
        "seeds": pa.int64(),
        "flipped_seeds": pa.int64(),
        "votes_relevant": pa.int64(),
        "votes_irrelevant": pa.int64(),
        "votes_abstain": pa.int64(),
        "example": pa.string(),
        "frames": pa.list_(pa.string()),
        "frame_deltas": pa.list_(pa.float64()),
        "frame_scores": pa.list_(pa.float64()),
        "frame_predictions": pa.list_(pa.float64()),
    }
)


@dataclasses.dataclass
class _Group:
    channels: list[int]
    signature: np.ndarray


def find_features(context: Context, results: Results) -> pa.Table:
    """The strongest features of each verdict, strongest first."""
    cases = results.cases.filter(pc.field("oracle") == "confidence")
    tested = column(results.seeds.filter(pc.field("status") == "tested"), "seed")
    features = []
    for verdict in ("spurious", "relevant") if context.judge else ("unknown",):
        judged = cases.filter(pc.field("verdict") == verdict)
        channels = _strongest_channels(_confirmed(judged))
        if not channels:
            continue
        groups = _group(channels, _signatures(context, tested[:_COMMON_SEEDS], channels))
        members = [judged.filter(pc.field("channel").isin(group.channels)) for group in groups]
        ranked = sorted(zip(groups, members, strict=True), key=lambda pair: -_total_effect(pair[1]))
        for rank, (group, own) in enumerate(ranked[:_MOST_FEATURES], start=1):
            feature = _statistics(own, group.channels, len(tested))
            features.append(feature | _evidence(context, own, group, f"features/{verdict}-{rank}"))
    return pa.Table.from_pylist(features, FEATURES)


def _confirmed(cases: pa.Table) -> pa.Table:
    """The cases whose own vote backs their channel's verdict. Only they measure a feature."""
    vote, verdict = column(cases, "vote"), column(cases, "verdict")
    expected = np.where(verdict == "spurious", "irrelevant", verdict)
    return cases.filter((verdict == "unknown") | (vote == expected))


def _total_effect(cases: pa.Table) -> float:
    """The sum over seeds of the largest confirmed effect on each.

    Effects are capped at a flip: a seed that barely had a prediction must not rule the ranking.
    """
    cases = _confirmed(cases)
    largest: dict[int, float] = {}
    for seed, effect in zip(column(cases, "seed"), np.abs(column(cases, "effect")), strict=True):
        largest[seed] = max(largest.get(seed, 0.0), min(effect, 1.0))
    return float(sum(largest.values()))


def _strongest_channels(cases: pa.Table) -> list[int]:
    channels, row = np.unique(column(cases, "channel"), return_inverse=True)
    totals = np.bincount(row, np.minimum(np.abs(column(cases, "effect")), 1), len(channels))
    return channels[np.argsort(-totals, kind="stable")[:_MOST_CHANNELS]].tolist()


def _thumbnails(context: Context, styles: np.ndarray, edits: Edits) -> np.ndarray:
    height, width, _ = context.source.generator.spec.image_shape
    factor = max(min(height, width) // _THUMBNAIL, 1)
    parts = [
        einops.reduce(
            context.prober.render(styles, select(edits, part)),
            "n (h y) (w x) c -> n h w c",
            "mean",
            y=factor,
            x=factor,
        )
        for part in slices(len(edits.seed), max(2**24 // (height * width), 1))
    ]
    return np.concatenate(parts)


def _signatures(context: Context, seeds: np.ndarray, channels: Sequence[int]) -> np.ndarray:
    """[channels, values] of unit length: what a small step does to the same few seeds."""
    small_step = context.settings.confidence.step / 10 * context.units[channels]
    # One extra edit of size zero per seed gives the image to subtract.
    per_seed = len(channels) + 1
    edits = Edits(
        np.repeat(np.arange(len(seeds)), per_seed),
        np.tile([*channels, channels[0]], len(seeds)),
        np.tile([*small_step, 0], len(seeds)),
    )
    images = _thumbnails(context, context.source.styles(seeds), edits)
    # In a small image, the pixels of an outline would outweigh the change that the eye sees.
    side = min(context.source.generator.spec.image_shape[:2])
    cell = max(min(_THUMBNAIL * 4 // side, side // 8), 1)
    pattern = "(s e) (h y) (w x) c -> e (s h w c)"
    images = einops.reduce(images, pattern, "mean", e=per_seed, y=cell, x=cell)
    change = images[:-1] - images[-1]
    return change / (np.linalg.norm(change, axis=1, keepdims=True) + 1e-12)


def _group(channels: Sequence[int], signatures: np.ndarray) -> list[_Group]:
    """Each channel joins the most alike stronger channel that leads a group, or leads its own."""
    groups: list[_Group] = []
    for channel, signature in zip(channels, signatures, strict=True):
        alike = [abs(float(signature @ group.signature)) for group in groups]
        if alike and max(alike) >= _SAME_CHANGE:
            groups[int(np.argmax(alike))].channels.append(channel)
        else:
            groups.append(_Group([channel], signature))
    return groups


def _statistics(cases: pa.Table, channels: list[int], tested: int) -> dict[str, Any]:
    rows, votes = _confirmed(cases).to_pylist(), cases["vote"].to_pylist()
    names = {row["channel"]: f"{row['layer']}:{row['layer_channel']}" for row in rows}
    return {
        "verdict": rows[0]["verdict"],
        "channels": channels,
        "names": [names[channel] for channel in channels],
        "effect": _total_effect(cases) / tested,
        "seeds": len({row["seed"] for row in rows}),
        "flipped_seeds": len({row["seed"] for row in rows if row["flipped"]}),
        **{f"votes_{vote}": votes.count(vote) for vote in ("relevant", "irrelevant", "abstain")},
    }


def _evidence(context: Context, cases: pa.Table, group: _Group, folder: str) -> dict[str, Any]:
    """Describes the leading channel's change, and renders its clearest case step by step."""
    rows = _confirmed(cases).filter(pc.field("channel") == group.channels[0]).to_pylist()
    rows.sort(
        key=lambda row: (
            not row["flipped"],
            # A spurious change should make the model wrong, and a relevant one should not.
            row["wrong"] is not (row["verdict"] == "spurious"),
            -abs(row["score_after"] - row["score_before"]),
        )
    )
    rows, example = rows[:_COMMON_SEEDS], rows[0]
    styles = context.source.styles(np.array([row["seed"] for row in rows]))
    channel, deltas = example["channel"], np.array([row["delta"] for row in rows])
    pairs = Edits(
        np.repeat(np.arange(len(rows)), 2), np.full(2 * len(rows), channel), np.kron(deltas, [0, 1])
    )
    small = _thumbnails(context, styles, pairs)

    steps = Edits(np.zeros(len(FRAMES), int), np.full(len(FRAMES), channel), FRAMES * deltas[0])
    frames = png.to_bytes(context.prober.render(styles, steps)) / np.float32(255)
    values = context.ask(frames)
    before = context.task.reference(values[:1]).rows(steps.seed)
    paths = [f"{folder}/{index}.png" for index in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        context.store.write_bytes(path, png.encode(frame))
    return {
        "description": describe_change(small[::2], small[1::2]),
        "example": example["image"],
        "frames": paths,
        "frame_deltas": steps.delta.tolist(),
        "frame_scores": context.task.score(values, before).tolist(),
        "frame_predictions": context.task.predict(values).tolist(),
    }
