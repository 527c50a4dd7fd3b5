"""Decides what a suite's model can get: a repair, a set of images to train on, or nothing."""

import contextlib
from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict

from detect_jax.auditing.stored import gate_of
from detect_jax.core.errors import InputError
from detect_jax.core.files import existing_path
from detect_jax.core.manifest import begin_run, finish_run
from detect_jax.core.overrides import require_set
from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import make_task
from detect_jax.data.config import dataset_from
from detect_jax.repair import automatic, paper, placed_set, repair_set, shortcuts
from detect_jax.repair import config as settings
from detect_jax.repair.counterfactuals import split_by_seed
from detect_jax.repair.drawing import stored_edits
from detect_jax.repair.labelling import take_photos_of
from detect_jax.repair.page import write_repair_page
from detect_jax.repair.photos import Photos
from detect_jax.repair.subject import Subject
from detect_jax.suite.stored import Suite
from detect_jax.systems.loader import SETTINGS
from detect_jax.systems.preprocess import Preprocess
from detect_jax.systems.trainable.base import Untrainable
from detect_jax.systems.trainable.flax_network import FlaxNetwork

# A suite, and the model before and after by the name of its run, to more of the summary.
Retest = Callable[[Suite, dict[str, Any]], dict[str, Any]]


def run(config: ConfigDict, store: RunStore, retest: Retest) -> dict[str, Any]:
    settings.check(config)
    has_own_recipe = settings.has_own_recipe(config, store)
    earlier = RunStore(existing_path(config.suite, "suite"))
    if not has_own_recipe and (finding := shortcuts.without_shortcut(earlier)):
        return finish_run(store, _nothing(config, store, earlier, finding), write_repair_page)
    suite = Suite.open(config.suite)
    take_photos_of(earlier, config)
    try:
        subject = Subject.open(config.model, suite, shortcuts.edits_photos(earlier))
        if not config.data.path and (has_own_recipe or not stored_edits(suite)):
            if not isinstance(subject.network, FlaxNetwork):
                raise Untrainable("there are no photos to train it on. Give them in data.path")
            require_set(config, "data.path", "images/")
        subject.require_outside(store)
        summary = (paper if has_own_recipe else automatic).repair(config, store, suite, subject)
    except Untrainable as reason:
        summary = {"outcome": "repair_set", "reason": str(reason)} | _exported(config, store, suite)
        return finish_run(store, summary, write_repair_page)
    if summary["model"]:
        after = subject.network.reopened(store.path / summary["model"])
        # A resumed repair may come to another model, which needs a run of its own.
        name = f"after-{summary['best_epoch'] if has_own_recipe else summary['recipe']}"
        name += f"-{summary['strength']:.2f}" if summary.get("strength", 1) < 1 else ""
        summary |= retest(suite, {"before": subject.model, name: after})
    return finish_run(store, {"retest": None} | summary, write_repair_page)


def _begin_untrained(store: RunStore, config: ConfigDict) -> None:
    """Refuses a folder in which a model was trained, whose report this would replace."""
    begin_run(store, config, {"hashes": {"start": None}}, settings.MUTABLE_KEYS)


def _nothing(
    config: ConfigDict, store: RunStore, earlier: RunStore, finding: dict[str, Any]
) -> dict[str, Any]:
    """Its boundary cases may still be worth training on."""
    summary = {"outcome": "nothing", "model": None, "found": finding, "repair_set": None}
    _begin_untrained(store, config)
    with contextlib.suppress(InputError):  # it has none, or too few
        summary |= _exported(config, store, Suite.open(earlier.path), with_photos=False)
    return summary


def _exported(
    config: ConfigDict, store: RunStore, suite: Suite, with_photos: bool = True
) -> dict[str, Any]:
    task, stored, photos = make_task(**suite.config["task"]), suite.config["system"], None
    if task.needs_truth:
        _begin_untrained(store, config)
        return placed_set.write(store.path / "repair_set", suite)
    with_photos &= task.classifies
    dataset = dataset_from(config) if with_photos and config.data.path else None
    _begin_untrained(store, config)
    if dataset:
        # The model is not loaded, and its files may have stated more than the config does.
        loader = suite.store.manifest().get("loader", stored)
        steps = Preprocess().updated(**{key: loader.get(key) for key in SETTINGS})
        dataset = repair_set.with_classes(dataset, task)
        cues = shortcuts.cues_of(suite, dataset, steps, store, config.retest.encoders)
        shape, fit = shortcuts.photo_shape(suite, steps), shortcuts.fit_for(suite, steps)
        photos = Photos.measured(dataset, shape, fit, cues, gate_of(suite.store)) if cues else None
    made = shortcuts.cases_to_train_on(suite, True) if photos else shortcuts.every_case(suite)
    cases = split_by_seed(made, config.held_out, config.seed, needed=not photos)
    written = repair_set.write(
        store.path / "repair_set", suite, task, cases, photos, config.held_out, config.seed
    )
    return {
        "model": None,
        "cases": cases.counts,
        "shortcuts": [{"description": cue.description} for cue in photos.cues] if photos else [],
        "repair_set": written,
    }
