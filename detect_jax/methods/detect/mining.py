"""The first pass over a shard: seeds, screening, and the confidence oracle (paper, 4.1-4.3)."""

import numpy as np
import pyarrow as pa

from detect_jax.core.progress import Advance
from detect_jax.core.tasks import Reference
from detect_jax.methods.detect import screening
from detect_jax.methods.detect.context import Context
from detect_jax.methods.detect.screening import Candidates
from detect_jax.spaces.edits import select
from detect_jax.suite import schema
from detect_jax.suite.seeds import Seeds, prepare_seeds, seed_table

# Edits this near the threshold are measured again from their files, since rounding may decide.
_SECOND_LOOK = {"float32": 0.98, "mixed": 0.95, "bfloat16": 0.8}


def mine_shard(context: Context, numbers: np.ndarray, progress: Advance) -> dict[str, pa.Table]:
    """The shard's tables. `progress` counts seeds, in fractions."""
    with context.stage("seeds"):
        styles = context.space.styles(numbers)
        images = context.prober.render(styles)
        everyone, status = prepare_seeds(context, numbers, images, skip_wrong=False)
    rows = np.flatnonzero(status == "tested")
    seeds = everyone._replace(styles=styles).rows(rows)
    per_query = len(numbers) / (len(rows) * queries_per_seed(context) + 1)

    def advance(queries: float) -> None:
        progress(queries * per_query)

    with context.stage("screening"):
        candidates = _screen(context, seeds, advance)
    status[np.delete(rows, candidates.row)] = "insensitive"

    margin, found = None, schema.CASES.empty_table()
    if context.settings.uses("confidence") and len(candidates.row):
        with context.stage("mining"):
            margin, found = _mine(context, seeds, candidates, advance)
    return {
        "seeds": seed_table(everyone, status),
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
    task, settings = context.task, context.settings.confidence
    precision = context.settings.precision

    def influence(values: np.ndarray, before: Reference) -> np.ndarray:
        effect = task.effect(values, before)
        return np.abs(effect) if settings.absolute else effect

    def holds(images: np.ndarray, values: np.ndarray, before: Reference) -> np.ndarray:
        return influence(values, before) > settings.threshold

    edits, before = candidates.edits(settings.step), seeds.before.rows(candidates.row)
    values = context.prober.evaluate(seeds.styles, edits, precision=precision, progress=progress)
    likely = (
        influence(context.counted(values), before) > _SECOND_LOOK[precision] * settings.threshold
    )
    unrefined = np.zeros(likely.sum(), int)
    found, _ = context.record_edits(seeds, select(edits, likely), "confidence", holds, unrefined)
    return task.margin(values, before), found
