"""The first pass over a shard: seeds, screening, and the confidence oracle (paper, 4.1-4.3)."""

import numpy as np
import pyarrow as pa

from detect_jax.core.progress import Advance
from detect_jax.core.tasks import Reference
from detect_jax.methods.detect import screening
from detect_jax.methods.detect.context import Context
from detect_jax.methods.detect.screening import Candidates
from detect_jax.methods.detect.settings import RANGE
from detect_jax.methods.detect.shortlist import Shortlist, sensitivity_table
from detect_jax.spaces.base import BoundedSpace
from detect_jax.spaces.edits import Edits, select
from detect_jax.suite import schema
from detect_jax.suite.cases import Oracle
from detect_jax.suite.seeds import Seeds, prepare_seeds, restored_seeds, seed_table

# Edits this near the threshold are measured again from their files, since rounding may decide.
_SECOND_LOOK = {"float32": 0.98, "mixed": 0.95, "bfloat16": 0.8}
_LIKELY = 0.75  # of the threshold: the effect that a candidate's slope must foretell
_NEAR = 0.5  # of the usual seed's margin
_ALWAYS_MINED = 2  # of a seed's candidates, in case a slope says little about this model


def mine_shard(
    context: Context, numbers: np.ndarray, progress: Advance, shortlist: Shortlist | None = None
) -> dict[str, pa.Table]:
    """The shard's tables. `progress` counts seeds, in fractions.

    Where joint edits give the finding, the candidates to be mined are left `waiting` until then.
    """
    with context.stage("seeds"):
        styles = context.space.styles(numbers)
        images = context.prober.render(styles)
        everyone, status = prepare_seeds(
            context, numbers, images, context.labels_of(numbers), skip_wrong=False
        )
    rows = np.flatnonzero(status == "tested")
    seeds = everyone._replace(styles=styles).rows(rows)
    per_query = len(numbers) / (len(rows) * queries_per_seed(context, shortlist) + 1)

    def advance(queries: float) -> None:
        progress(queries * per_query)

    more: dict[str, pa.Table] = {}
    with context.stage("screening"):
        if context.settings.screening.method == RANGE:
            candidates, at_ends = _screen_ranges(context, seeds, advance)
        else:
            (candidates, more), at_ends = screen(context, seeds, shortlist, advance), None
    status[np.delete(rows, candidates.row)] = "insensitive"

    margin, found = np.full(len(candidates.row), np.nan), schema.CASES.empty_table()
    waits = np.zeros(len(margin), bool)
    if context.is_sparing and len(margin):
        waits = worth_mining(context, seeds, candidates)
    elif context.settings.uses("confidence") and len(margin):
        with context.stage("mining"):
            margin, found = _mine(context, seeds, candidates, at_ends, advance)
    table = schema.table(
        schema.CANDIDATES,
        seed=seeds.number[candidates.row],
        channel=candidates.channel,
        sensitivity=candidates.sensitivity,
        unit=candidates.unit,
        margin=margin,
    )
    return {
        "seeds": seed_table(everyone, status),
        "candidates": table.filter(~waits),
        "cases": found,
        **({"waiting": table.filter(waits)} if waits.any() else {}),
        **more,
    }


def mine_waiting(
    context: Context, stored: pa.Table, waiting: pa.Table, progress: Advance
) -> dict[str, pa.Table]:
    """The `waiting` candidates with their margins, and their cases."""
    seeds, candidates = restored(context, stored, waiting)
    per_query = len(stored) / len(waiting)
    with context.stage("mining"):
        margin, found = _mine(context, seeds, candidates, None, lambda n: progress(n * per_query))
    return {"candidates": schema.with_columns(waiting, margin=margin), "cases": found}


def restored(context: Context, stored: pa.Table, wanted: pa.Table) -> tuple[Seeds, Candidates]:
    """From the tables of seeds, in rising order, and of some of their candidates."""
    seeds = restored_seeds(context, stored)
    candidates = Candidates(
        np.searchsorted(seeds.number, schema.column(wanted, "seed")),
        *(schema.column(wanted, name) for name in ("channel", "sensitivity", "unit")),
    )
    return seeds._replace(styles=context.space.styles(seeds.number)), candidates


def screened_channels(context: Context) -> np.ndarray:
    """[channels]: whether one can give candidates. Others need no query.

    Once the audit has tried every channel of the photos, only those that it tested are left.
    """
    space = context.space.channels
    screened = np.repeat(screening.quotas(space, context.settings.screening), space.sizes) > 0
    if context.decided is None or context.settings.exhaustive:
        return screened
    return screened & np.isin(np.arange(space.channels), list(context.decided))


def worth_mining(context: Context, seeds: Seeds, candidates: Candidates) -> np.ndarray:
    """Bool [candidates]. Each seed decides alone, so seeds stay independent of each other."""
    if not mines_few(context):
        return np.ones(len(candidates.row), bool)
    task, settings = context.task, context.settings.confidence
    before, values = seeds.before.rows(candidates.row), seeds.values[candidates.row]
    drop = task.polarity(before) * np.abs(candidates.sensitivity) * settings.step
    values[np.arange(len(values)), before.output] -= drop
    effect = task.effect(values, before)
    # Near the boundary any edit takes a large share, so such a seed counts as a usual one.
    shares = seeds.margin[candidates.row] / context.usual_margin
    effect *= np.where(shares < _NEAR, shares, 1)
    strongest = screening.lowest_of_each(candidates.row, -effect, _ALWAYS_MINED)
    return strongest | (effect > _LIKELY * settings.threshold)


def mines_few(context: Context) -> bool:
    """A detector's confidence is flat until its box vanishes, so its slope foretells little."""
    return context.is_sparing and not context.task.locates


def queries_per_seed(context: Context, shortlist: Shortlist | None = None) -> int:
    settings = context.settings.screening
    if settings.method == RANGE:
        return 2 * int(screened_channels(context).sum())
    costs = {"gradient": 1, "smoothgrad": settings.samples}
    asked = shortlist.asked_of(np.zeros(1, int)) if shortlist else screened_channels(context)
    candidates = sum(screening.quotas(context.space.channels, settings))
    return costs.get(settings.method, int(asked.sum())) + candidates


def screen(
    context: Context, seeds: Seeds, shortlist: Shortlist | None, progress: Advance
) -> tuple[Candidates, dict[str, pa.Table]]:
    """With a shortlist, also a table of what was measured, from which the next one follows."""
    prober, settings, units = context.prober, context.settings.screening, context.units
    styles, output, precision = seeds.styles, seeds.before.output, context.settings.precision
    rival = context.task.rival(seeds.values)
    asked = shortlist.asked_of(seeds.number) if shortlist else screened_channels(context)

    if not len(styles):
        sensitivities = styles
    elif settings.method == "finite_difference":
        step = settings.step * units * asked
        sensitivities = screening.finite_difference(
            prober, styles, output, step, precision, progress, rival
        )
    elif settings.method == "gradient":
        sensitivities = prober.gradient(
            styles, output, rival=rival, precision=precision, progress=progress
        )
    else:
        noise = screening.seeded_noise(seeds.number, settings.samples, settings.sigma * units)
        sensitivities = screening.smoothgrad(
            prober, styles, output, noise, precision, progress, rival
        )
    context.counted(
        sensitivities.reshape(-1, 1) if settings.method == "finite_difference" else sensitivities
    )
    polarity = context.task.polarity(seeds.before)
    candidates = screening.top_candidates(
        sensitivities, polarity, units, context.space.channels, settings, context.room(styles)
    )
    if shortlist is None:
        return candidates, {}
    measured = sensitivity_table(seeds.number, sensitivities * units, asked)
    return candidates, {"sensitivities": measured}


def _screen_ranges(
    context: Context, seeds: Seeds, progress: Advance
) -> tuple[Candidates, np.ndarray]:
    """Candidates that head for their more harmful end, and the model's values there."""
    space, task, settings = context.space, context.task, context.settings
    assert isinstance(space, BoundedSpace)
    limits = space.limits(seeds.number, screened_channels(context))
    rows = np.indices(limits.shape)[0]
    before = seeds.before.rows(rows.ravel())

    def ask(edits: Edits) -> np.ndarray:
        return context.counted(
            context.prober.evaluate(
                seeds.styles, edits, precision=settings.precision, progress=progress
            )
        )

    def share_lost(values: np.ndarray) -> np.ndarray:
        margins = task.margin(values.reshape(-1, values.shape[3]), before).reshape(limits.shape)
        return np.nan_to_num(seeds.margin[rows] - margins) / np.maximum(seeds.margin[rows], 1e-6)

    values = screening.across_range(ask, share_lost, seeds.values, limits)
    flat, lost = values.reshape(-1, values.shape[3]), share_lost(values)
    row, channel = screening.strongest(lost.max(axis=2), space.channels, settings.screening)
    row, channel = (each[lost.max(axis=2)[row, channel] > 0] for each in (row, channel))
    chosen = row, channel, lost.argmax(axis=2)[row, channel]
    change = task.score(flat, before).reshape(limits.shape)[chosen] - seeds.before.score[row]
    per_step = (np.sign(limits[chosen]) * change, limits[chosen])
    candidates = Candidates(row, channel, *(each / screening.FULL_RANGE for each in per_step))
    return candidates, values[chosen]


def _mine(
    context: Context,
    seeds: Seeds,
    candidates: Candidates,
    at_ends: np.ndarray | None,
    progress: Advance,
) -> tuple[np.ndarray, pa.Table]:
    """Every candidate's margin after a full step, and the cases of those that are influential.

    Args:
        at_ends: The model's values at the ends of the candidates' ranges, if they have any.
    """
    task, settings = context.task, context.settings.confidence
    precision = context.settings.precision

    def influence(values: np.ndarray, before: Reference) -> np.ndarray:
        effect = task.effect(values, before)
        if at_ends is not None:  # a detection can vanish while its confidence hardly drops
            effect = np.where(task.margin(values, before) < 0, np.inf, effect)
        return np.abs(effect) if settings.absolute else effect

    def holds(images: np.ndarray, values: np.ndarray, before: Reference) -> np.ndarray:
        return influence(values, before) > settings.threshold

    edits, before = candidates.edits(settings.step), seeds.before.rows(candidates.row)
    if mines_few(context):
        return _mine_files(context, seeds, edits, holds, progress)
    if (values := at_ends) is None or settings.step < screening.FULL_RANGE:
        values = context.prober.evaluate(
            seeds.styles, edits, precision=precision, progress=progress
        )
        context.counted(values)
    likely = influence(values, before) > _SECOND_LOOK[precision] * settings.threshold
    unrefined = np.zeros(likely.sum(), int)
    found, _ = context.record_edits(seeds, select(edits, likely), "confidence", holds, unrefined)
    return task.margin(values, before), found


def _mine_files(
    context: Context, seeds: Seeds, edits: Edits, holds: Oracle, progress: Advance
) -> tuple[np.ndarray, pa.Table]:
    """Most of these edits will be cases, so each is asked about once, as its file."""
    margins = []

    def noted(images: np.ndarray, values: np.ndarray, before: Reference) -> np.ndarray:
        margins.append(context.task.margin(values, before))
        progress(len(values))
        return holds(images, values, before)

    found, _ = context.record_edits(seeds, edits, "confidence", noted, np.zeros_like(edits.seed))
    return np.concatenate(margins), found
