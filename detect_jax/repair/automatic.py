"""The default repair: tries a few recipes, chooses one, and tests its file beside a control."""

import shutil
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from detect_jax.core import guesses
from detect_jax.core.batches import images_per_batch
from detect_jax.core.progress import progress_bar
from detect_jax.core.store import RunStore
from detect_jax.core.words import listed
from detect_jax.repair import shortcuts
from detect_jax.repair.examples import REAL, Chunk
from detect_jax.repair.material import Limits, material
from detect_jax.repair.page import write_examples
from detect_jax.repair.photos import Photos
from detect_jax.repair.preparing import may_mirror, measured_photos
from detect_jax.repair.recipes import (
    Trials,
    Tried,
    allowed_loss,
    hits_of,
    others_changed,
    without_swaps,
)
from detect_jax.repair.scoring import Scorer
from detect_jax.repair.subject import Subject
from detect_jax.repair.tuning import Pool, Schedule, Tuner, prepared
from detect_jax.repair.views import has_views
from detect_jax.suite.stored import Suite
from detect_jax.systems.trainable.base import DEPTHS, Network


class Effort(NamedTuple):
    deepest: str
    schedule: Schedule  # below the head
    limits: tuple[Limits, Limits]  # for training, and for each of validation and the test


_SMALL = Effort("all", Schedule(500, 0.04), (Limits(20_000, 5000), Limits(2000, 1000)))
_LARGE = Effort("late", Schedule(40, 0.03), (Limits(3000, 600), Limits(1000, 200)))
HEAD = Schedule(400, 0.1)
_SMALL_MODEL = 2**31  # weights times pixels: 2 million weights at 32 px
_KEPT_BYTES = 2**30  # of all examples' features


def repair(config: ConfigDict, store: RunStore, suite: Suite, subject: Subject) -> dict[str, Any]:
    """Returns the summary."""
    photos, drawn = measured_photos(config, store, suite, subject)
    cues, count = photos[0].cues, max(images_per_batch(photos[0].shape), 4)
    samples = photos[0].read(np.resize(np.arange(len(photos[0])), count))[1].pixels
    tuner, effort = _tuner(config, subject, samples)
    fitting = _KEPT_BYTES // sum(rows[0].nbytes for rows in tuner.features(samples).values())
    limits = [
        Limits(*(min(most, fitting // parts) for most in wanted))
        for wanted, parts in zip(effort.limits, (3, 12), strict=True)
    ]
    cases = shortcuts.split_cases(suite, bool(cues), config.held_out, config.seed)
    mirrors = has_views(photos[1]) and may_mirror(photos[1], subject)
    made = material(photos, suite, cases, drawn, subject.rows, limits, config.seed, mirrors)
    tested = list(made.test.chunks())
    with progress_bar("Running the frozen layers", sum(map(len, made))) as advance:
        training, validation = (tuner.pool(part.chunks(), advance) for part in made[:2])
        held_out = tuner.pool(tested, advance)

    favoured = [photos[0].favoured(place) for place in range(len(cues))]
    usual = {depth: HEAD if depth == "head" else effort.schedule for depth in tuner.tails}
    schedules = {depth: x._replace(steps=config.steps or x.steps) for depth, x in usual.items()}
    if (max_loss := config.max_loss) is None:  # of the old model, so its training photos may tell
        hits = hits_of(subject.task, training.values, training.examples)
        max_loss = allowed_loss(
            Scorer(training.examples, favoured), hits, len(made.validation.photos)
        )

    judging, folder = Scorer(validation.examples, favoured), store.path / "shards/recipes"
    trials = Trials(tuner, training, validation, judging, schedules, max_loss, config.seed, folder)
    choice = trials.choice()
    if any(cue.region for cue in cues) and (unswapped := without_swaps(trials, choice)):
        tested = [(x.rows(x.are(*REAL)), images[x.are(*REAL)]) for x, images in tested]
        tested, held_out = [chunk for chunk in tested if len(chunk[1])], held_out.real()
        choice = unswapped
    tried, best, control = choice

    write_examples(store, tested)
    controls = tuner.values(best.recipe.layers, held_out.features, control.weights)
    scorer = Scorer(held_out.examples, favoured)
    return _tested(
        store, subject, best, controls, (held_out, tested), scorer, bool(config.test.path)
    ) | {
        "shortcuts": _described(photos[0], favoured, subject),
        "unmeasured": shortcuts.unmeasured(suite, cues),
        "recipe": best.recipe.name,
        "max_loss": max_loss,
        "strength": best.figures["strength"],
        "recipes": [each.recipe._asdict() | each.figures for each in (*tried, control)],
        "photos": {name: len(part.photos) for name, part in made._asdict().items()},
        "test_images": len(made.test.photos),
        "drawn": len(made.training.drawn.labels) if made.training.drawn else 0,
        "cases": {name: len(part.cases) for name, part in made._asdict().items()},
    }


def _tested(
    store: RunStore,
    subject: Subject,
    best: Tried,
    controls: np.ndarray,
    test: tuple[Pool, list[Chunk]],
    scorer: Scorer,
    is_unseen: bool,
) -> dict[str, Any]:
    """The model is tested as a file. That becomes `repaired/` if it passes, or nothing can tell."""
    scratch, final = store.path / ".repaired.part", store.path / "repaired"
    shutil.rmtree(scratch, ignore_errors=True)
    path, task, (pool, chunks) = subject.network.write(best.weights, scratch), subject.task, test
    system = subject.written(path)
    after = np.concatenate([task.read(system(images / np.float32(255))) for _, images in chunks])
    values = {"before": pool.values, "control": controls, "after": after}
    hits = {side: hits_of(task, found, pool.examples) for side, found in values.items()}
    # More training can deepen a shortcut, so the control is not the only one to beat.
    gains = {side: scorer.gain(hits["after"], hits[side]) for side in ("before", "control")}
    unbeaten = [side for side in gains if not scorer.beats(hits["after"], hits[side])]
    is_in_doubt = scorer.is_too_small or may_have_gained(unbeaten, gains, is_unseen)
    is_offered = not best.figures["refused"] and (is_in_doubt or not unbeaten)
    shutil.rmtree(final, ignore_errors=True)
    if is_offered:
        scratch.rename(final)
    shutil.rmtree(scratch, ignore_errors=True)
    return {
        "outcome": "no_gain" if not is_offered else "unproven" if unbeaten else "repaired",
        "model": ("repaired" / path.relative_to(scratch)).as_posix() if is_offered else None,
        **{side: scorer.figures(found) for side, found in hits.items()},
        "gains": gains,
        "unbeaten": unbeaten,
        "others_changed": others_changed(task, pool, after),
    }


def may_have_gained(unbeaten: list[str], gains: dict[str, list[float]], is_unseen: bool) -> bool:
    """Whether a model beat one of its two rivals, and the test leaves the other open.

    To withhold one that beat the original would leave the user with the worse model. The original
    is excused only where its own training photos, and their edits, may flatter it.
    """
    if len(unbeaten) != 1 or (is_unseen and unbeaten == ["before"]):
        return False
    return gains[unbeaten[0]][2] > 0


def effort_for(network: Network, size: Sequence[int]) -> Effort:
    """By sizes and not by time, so that the result is the same on every machine."""
    weights = sum(each.size for each in network.trainable.values())
    return _SMALL if weights * size[0] * size[1] <= _SMALL_MODEL else _LARGE


def _tuner(config: ConfigDict, subject: Subject, samples: np.ndarray) -> tuple[Tuner, Effort]:
    network, inputs = subject.network, prepared(subject.preprocess, samples[:2])
    effort = effort_for(network, subject.preprocess.size or samples.shape[1:3])
    depths = [depth for depth in DEPTHS if depth in listed(config.layers)]
    if not depths and network.count_outputs(inputs) > 1:
        guesses.note(
            "The model has further outputs, which training below its head would change unseen. So "
            f"only the head is trained. If they do not matter, set layers=head,{effort.deepest}."
        )
        depths = ["head"]
    about = (depths or ["head", effort.deepest], samples, config.training.batch_size)
    return Tuner.of(network, subject.preprocess, subject.task, *about), effort


def _described(photos: Photos, favoured: Sequence[int], subject: Subject) -> list[dict[str, Any]]:
    """Each cue with its four groups, in the order of `Scorer`, and their training photos."""
    found, classes = [], np.unique(photos.labels)
    for cue, label, sides in zip(photos.cues, favoured, photos.sides.T, strict=True):
        rest = classes[classes != label]
        other = subject.task.describe(rest[0]) if len(rest) == 1 else "other classes"
        groups = [
            {
                "label": subject.task.describe(label) if own else other,
                "cue": cue.side_names[side],
                "photos": int((((photos.labels == label) == own) & (sides == side)).sum()),
            }
            for own in (True, False)
            for side in (-1, 1)
        ]
        found.append({"description": cue.description, "groups": groups})
    return found
