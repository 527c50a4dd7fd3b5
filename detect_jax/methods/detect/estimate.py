"""Foresees what a run will cost: each stage's likely count of items, at their timed rates."""

import dataclasses
import functools
import tempfile
from typing import NamedTuple

import jax
import numpy as np
import psutil
from ml_collections import ConfigDict

from detect_jax.auditing import concepts
from detect_jax.auditing.discovery import LOOKS, SHOWN_ANYWAY
from detect_jax.auditing.encoded import SMALLEST_SIDE
from detect_jax.core.batches import images_per_batch
from detect_jax.core.progress import ignore_progress
from detect_jax.core.store import RunStore
from detect_jax.engine.prober import edits_at_once
from detect_jax.methods.detect import mining, screening, shortlist, timing
from detect_jax.methods.detect.config import Loaded
from detect_jax.methods.detect.context import Context
from detect_jax.methods.detect.joint_edits import DISCOVERED_ON, FITTED_ON, MOST_CHANNELS
from detect_jax.methods.detect.timing import Rates, Stopwatch
from detect_jax.spaces.photos.editing import measured, moved
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.space import PhotoSpace
from detect_jax.suite.seeds import Seeds

_SAMPLES, _TRIED = 8, 48  # seeds, and candidates of theirs, that show how many become cases
_QUERIES_PER_BOUNDARY = 6  # one to bracket, about four to refine, one from the saved file
_REPORT_SECONDS = 1.0
# What only the run can tell is taken to be as in the demo.
_INFLUENTIAL = 0.15  # of the candidates, where there are no gradients to find some
_RELEVANT = 0.5  # of the candidates
_JOINT_EDITS, _FROZEN = 20, 8
_TRIED_ON_PHOTOS = 0.5  # of their channels: real photos clear the rest
_SWEEPS = 3  # edits, on average over the channels, for each that is kept
_BOTH_ENDS = 0.3  # of a photo's channels


class Forecast(NamedTuple):
    queries: tuple[int, int]  # if no candidate moves the model, and if all flip it
    seconds: float  # without compilation, and without a costly judge
    judge_calls: int  # at most


def estimate(config: ConfigDict, loaded: Loaded, watch: Stopwatch) -> Forecast:
    """`watch` was started before the loading."""
    with tempfile.TemporaryDirectory() as folder:
        context = dataclasses.replace(loaded.context, store=RunStore(folder))
        loaded = loaded._replace(context=context)
        cost = (_on_photos if context.space is loaded.photos else _on_generator)(
            config, loaded, watch
        )
    return cost._replace(seconds=cost.seconds + watch.seconds + _REPORT_SECONDS)


def memory_gb() -> float:
    """The engine's use does not grow with the seeds, so the timed probes have shown it."""
    peak = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return (peak or psutil.Process().memory_info().rss) / 1e9


def _on_generator(config: ConfigDict, loaded: Loaded, watch: Stopwatch) -> Forecast:
    context, seeds = loaded.context, len(loaded.numbers)
    settings, sample = context.settings, _sample(context, min(seeds, _SAMPLES))
    rates, drawing = timing.rates(context, sample, watch), timing.seconds_to_draw(context, watch)
    testable = context.task.testable(sample.values)
    tested = seeds * max(testable.mean(), 1 / _SAMPLES)
    candidates = sum(screening.quotas(context.space.channels, settings.screening))

    screenings = seeds * (mining.queries_per_seed(context) - candidates)
    if context.shortlists:
        screenings = shortlist.queries_for(seeds, int(mining.screened_channels(context).sum()))
        candidates = min(candidates, -(-screenings // seeds))
    per_screening = rates.probe
    shares: tuple[float, ...] = (_INFLUENTIAL,) * 3
    if settings.screening.method != "finite_difference":
        gradients = functools.partial(_gradients, context, sample)
        per_screening = watch.each(gradients, seeds, edits_at_once(context.prober))
        shares = _sampled_shares(context, sample.rows(testable), watch) or shares
    seconds = seeds * (drawing + rates.case) + screenings * tested / seeds * per_screening
    if not (config.finding_only and context.is_sparing):
        seconds += tested * _seconds_of_cases(context, rates, candidates, shares)

    confidence, boundary = map(settings.uses, ("confidence", "misclassification"))
    auditing = 0
    if loaded.is_audited:
        has_words = min(context.space.image_shape[:2]) >= SMALLEST_SIDE
        hosts = (
            concepts.DISCOVERED_ON if has_words else DISCOVERED_ON
        ) + 2 * settings.evidence.swaps
        cost = _audit(context, (hosts, hosts), (_JOINT_EDITS, MOST_CHANNELS), rates, drawing)
        seconds += cost.seconds + (hosts + 2 * FITTED_ON * _JOINT_EDITS) * drawing
        auditing = cost.queries[1]
        if loaded.photos:
            cost = _audit_of_photos(context, loaded.photos, rates, watch)
            seconds, auditing = seconds + cost.seconds, auditing + cost.queries[1]
    least = 1 + (not config.finding_only if context.is_sparing else candidates)
    searched = min(candidates, settings.boundary.per_seed) if context.is_sparing else candidates
    mined = candidates * (1 if mining.mines_few(context) else 2)
    worst = 1 + mined * confidence + searched * _QUERIES_PER_BOUNDARY * boundary
    questions = seeds * (1 + 2 * candidates * confidence + searched * boundary) + auditing
    queries = (screenings + seeds * least, screenings + seeds * worst + auditing)
    return Forecast(queries, seconds, questions if context.judge else 0)


def _sample(context: Context, count: int) -> Seeds:
    task, numbers = context.task, np.arange(count)
    images = context.as_saved(styles := context.space.styles(numbers))
    before, unknown = task.reference(values := context.ask(images)), np.full(count, np.nan)
    margin = task.margin(values, before)
    return Seeds(numbers, images, before, margin, task.predict(values), unknown, values, styles)


def _gradients(context: Context, sample: Seeds, count: int) -> None:
    styles = np.repeat(sample.styles[:1], count, axis=0)
    context.prober.gradient(styles, precision=context.settings.precision)


def _sampled_shares(context: Context, sample: Seeds, watch: Stopwatch) -> tuple[float, ...]:
    """Of the candidates: those to be mined, those that give a case, and those that can flip."""
    task, settings = context.task, context.settings
    plain = dataclasses.replace(settings.screening, method="gradient")
    cheap = dataclasses.replace(context, settings=dataclasses.replace(settings, screening=plain))
    cheap.units = context.units
    with watch.aside():
        candidates, _ = mining.screen(cheap, sample, None, ignore_progress)
        if not len(candidates.row):
            return ()
        some = candidates.rows(np.random.default_rng(0).permutation(len(candidates.row))[:_TRIED])
        near, far = (
            context.prober.evaluate(sample.styles, some.edits(step), precision=settings.precision)
            for step in (settings.confidence.step, settings.boundary.step)
        )
    before = sample.before.rows(some.row)
    influential = task.effect(near, before) > settings.confidence.threshold
    mined = mining.worth_mining(context, sample, candidates)
    return mined.mean(), influential.mean(), (task.margin(far, before) < 0).mean()


def _seconds_of_cases(
    context: Context, rates: Rates, candidates: int, shares: tuple[float, ...]
) -> float:
    """For one seed: mining, boundaries and their votes."""
    settings, seconds = context.settings, 0.0
    mined, influential, flipping = (candidates * share for share in shares)
    searched: float = candidates
    if settings.uses("confidence"):
        probed = candidates * rates.probe + influential * rates.case
        seconds += mined * rates.case if mining.mines_few(context) else probed
        seconds += influential * rates.vote
        searched *= _RELEVANT if context.judge else 1
    if settings.uses("misclassification"):
        searched = min(searched, settings.boundary.per_seed) if context.is_sparing else searched
        refining = (_QUERIES_PER_BOUNDARY - 2) * rates.probe + rates.case + rates.vote
        seconds += searched * rates.probe + min(flipping, searched) * refining
    return seconds


def _audit(
    context: Context, hosts: tuple[int, int], tried: tuple[float, int], rates: Rates, edit: float
) -> Forecast:
    """Discovery, confirmation and the cases of one shortcut.

    Args:
        hosts: How many there are, and how many of them each later split has at most.
        tried: The likely number of candidates whose edit is tried, and the most.
        edit: The seconds to make one edited image.
    """
    swaps = min(context.settings.evidence.swaps, hosts[1])
    discovering = 2 * (tried[0] * LOOKS[0] + 2 * _FROZEN * (LOOKS[1] - LOOKS[0]))
    confirming = 2 * swaps * (_FROZEN + 3 * SHOWN_ANYWAY) / 4
    seconds = hosts[0] * rates.answer + (discovering + confirming) * (edit + rates.answer)
    seconds += confirming / 2 * (edit + rates.vote) * bool(context.judge)
    seconds += 2 * swaps * (2 * edit + rates.answer + rates.case / 2)
    most = hosts[0] + tried[1] * (2 * LOOKS[1] + 6 * swaps)
    return Forecast((hosts[0], most), seconds, tried[1] * 5 * swaps if context.judge else 0)


def _audit_of_photos(
    context: Context, space: PhotoSpace, rates: Rates, watch: Stopwatch
) -> Forecast:
    dataset, count = space.dataset, space.channels.channels
    sizes = min(len(dataset), 64), images_per_batch(dataset.shape)
    measuring = watch.each(lambda n: measured(space.editor, dataset.pixels[:n]), *sizes)
    some = np.linspace(0, count - 1, _SAMPLES).astype(int)

    def edit(photos: int) -> None:
        for channel in some:
            moved(space.editor, dataset.pixels[:photos], channel, np.full(photos, 0.5))

    # An operator is first swept, to find how far it may move.
    editing = _SWEEPS * watch.each(edit, *sizes) / len(some)
    hosts = len(dataset), len(dataset.rows(Split.CONFIRM))
    cost = _audit(context, hosts, (_TRIED_ON_PHOTOS * count, count), rates, editing)
    is_reflected = not context.settings.evidence.unseen
    seconds = cost.seconds + len(dataset) * (measuring + is_reflected * rates.answer)
    least, most = (each + is_reflected * len(dataset) for each in cost.queries)
    return cost._replace(queries=(least, most), seconds=seconds)


def _on_photos(config: ConfigDict, loaded: Loaded, watch: Stopwatch) -> Forecast:
    """Screening has asked what mining would, and only a few channels get as far as a boundary."""
    context, space, seeds = loaded.context, loaded.photos, len(loaded.numbers)
    assert space is not None
    rates = timing.rates(context, _sample(context, 1), watch)
    audit = _audit_of_photos(context, space, rates, watch) if loaded.is_audited else None
    channels = likely = int(mining.screened_channels(context).sum())
    if audit and config.finding_only:
        return audit
    if audit and not context.settings.exhaustive:
        likely = min(_FROZEN, channels)
    explored = context.settings.uses("misclassification")
    most = seeds * (1 + channels * (3 + explored * _QUERIES_PER_BOUNDARY))
    questions = seeds * (1 + channels * (2 + explored)) if context.judge else 0
    probes = (1 + _BOTH_ENDS + explored * _RELEVANT) * rates.probe
    cases = (1 + explored) * _INFLUENTIAL * (rates.case + rates.vote)
    seconds = seeds * (rates.case + likely * (probes + cases))
    if audit is None:
        return Forecast((seeds * (1 + channels), most), seconds, questions)
    queries = (audit.queries[0] + seeds, audit.queries[1] + most)
    return Forecast(queries, seconds + audit.seconds, questions + audit.judge_calls)
