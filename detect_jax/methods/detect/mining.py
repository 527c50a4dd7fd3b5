"""The first pass over a shard: seeds, screening, and the confidence oracle (paper, 4.1-4.3)."""

import numpy as np
import pyarrow as pa

from detect_jax.core.progress import Advance
from detect_jax.core.tasks import Reference
from detect_jax.methods.detect import cases, screening
from detect_jax.methods.detect.context import Context, Seeds, original_path
from detect_jax.methods.detect.screening import Candidates
from detect_jax.spaces.edits import select
from detect_jax.suite import schema

# Edits this near the threshold are measured again from their files, since rounding may decide.
_SECOND_LOOK = {"float32": 0.98, "mixed": 0.95, "bfloat16": 0.8}


def mine_shard(context: Context, numbers: np.ndarray, progress: Advance) -> dict[str, pa.Table]:
    """The shard's tables. `progress` counts seeds, in fractions."""
    with context.stage("seeds"):
        everyone, status = _prepare(context, numbers)
    rows = np.flatnonzero(status == "tested")
    seeds = everyone.rows(rows)
    meter = _Meter(progress, len(numbers), len(rows) * queries_per_seed(context))
    with context.stage("screening"):
        candidates = _screen(context, seeds, meter.advance)
    status[np.delete(rows, candidates.row)] = "insensitive"

    margin, found = None, schema.CASES.empty_table()
    if context.settings.uses("confidence") and len(candidates.row):
        with context.stage("mining"):
            margin, found = _mine(context, seeds, candidates, meter.advance)
    meter.finish()
    return {
        "seeds": schema.table(
            schema.SEEDS,
            seed=numbers,
            status=status,
            output=everyone.before.output,
            score=everyone.before.score,
            margin=everyone.margin,
            prediction=np.where(status == "not_finite", np.nan, everyone.prediction),
            label=everyone.label,
            image=[original_path(number) for number in numbers],
        ),
        "candidates": schema.table(
            schema.CANDIDATES,
            seed=seeds.number[candidates.row],
            channel=candidates.channel,
            sensitivity=candidates.sensitivity,
            unit=candidates.unit,
            margin=margin,
        ),
        "cases": found,
    }


def _prepare(context: Context, numbers: np.ndarray) -> tuple[Seeds, np.ndarray]:
    task, styles = context.task, context.space.styles(numbers)
    contents, images = cases.through_png(context.prober.render(styles))
    for number, content in zip(numbers, contents, strict=True):
        context.store.write_bytes(original_path(number), content)
    values = context.ask(images)
    before = task.reference(values)
    margin = task.margin(values, before)
    label = context.judge.label(images) if context.judge else np.full(len(numbers), np.nan)
    status = np.select(
        [
            np.isnan(margin),
            ~task.testable(values),
            np.isnan(label) & bool(context.judge),
        ],
        ["not_finite", "off_target", "ambiguous"],
        "tested",
    ).astype(object)
    return Seeds(numbers, styles, images, before, margin, task.predict(values), label), status


def screened_channels(context: Context) -> np.ndarray:
    """[channels]: whether a channel's layer gives candidates. Others need no query."""
    space = context.space.channels
    return np.repeat(screening.quotas(space, context.settings.screening), space.sizes) > 0


def queries_per_seed(context: Context) -> int:
    settings = context.settings.screening
    costs = {"gradient": 1, "smoothgrad": settings.samples}
    mining = sum(screening.quotas(context.space.channels, settings))
    return costs.get(settings.method, int(screened_channels(context).sum())) + mining


def _screen(context: Context, seeds: Seeds, progress: Advance) -> Candidates:
    prober, settings, units = context.prober, context.settings.screening, context.units
    styles, output, precision = seeds.styles, seeds.before.output, context.settings.precision
    if not len(styles):
        sensitivities = styles
    elif settings.method == "gradient":
        sensitivities = prober.gradient(styles, output, precision=precision, progress=progress)
    elif settings.method == "smoothgrad":
        noise = screening.seeded_noise(seeds.number, settings.samples, settings.sigma * units)
        sensitivities = screening.smoothgrad(prober, styles, output, noise, precision, progress)
    else:
        step = settings.step * units * screened_channels(context)
        sensitivities = screening.finite_difference(
            prober, styles, output, step, precision, progress
        )
    context.counted(
        sensitivities.reshape(-1, 1) if settings.method == "finite_difference" else sensitivities
    )
    polarity = context.task.polarity(seeds.before)
    return screening.top_candidates(
        sensitivities, polarity, units, context.space.channels, settings
    )


def _mine(
    context: Context, seeds: Seeds, candidates: Candidates, progress: Advance
) -> tuple[np.ndarray, pa.Table]:
    """Every candidate's margin after a full step, and the cases of those that are influential."""
    task, settings, precision = (
        context.task,
        context.settings.confidence,
        context.settings.precision,
    )

    def influential(values: np.ndarray, before: Reference, share: float = 1.0) -> np.ndarray:
        effect = task.effect(values, before)
        return (np.abs(effect) if settings.absolute else effect) > share * settings.threshold

    edits, before = candidates.edits(settings.step), seeds.before.rows(candidates.row)
    values = context.prober.evaluate(seeds.styles, edits, precision=precision, progress=progress)
    likely = influential(context.counted(values), before, _SECOND_LOOK[precision])
    unrefined = np.zeros(likely.sum(), int)
    found, _ = cases.record(
        context, seeds, select(edits, likely), "confidence", influential, unrefined
    )
    return task.margin(values, before), found


class _Meter:
    """Spreads a shard's seeds over the queries that it expects to make."""

    def __init__(self, progress: Advance, seeds: int, queries: int) -> None:
        self._progress, self._left, self._per_query = progress, float(seeds), seeds / (queries + 1)

    def advance(self, queries: float) -> None:
        self._left -= queries * self._per_query
        self._progress(queries * self._per_query)

    def finish(self) -> None:
        self._progress(self._left)
