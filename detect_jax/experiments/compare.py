"""The DETECT paper's comparisons (section 5), on the bundled weights or on your own."""

import dataclasses
import functools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax import registry
from detect_jax.core import files, overrides
from detect_jax.core.batches import slices
from detect_jax.core.errors import InputError, require_positive
from detect_jax.core.manifest import begin_run, finish_run
from detect_jax.core.overrides import model_name, require_set
from detect_jax.core.store import RunStore
from detect_jax.core.words import listed
from detect_jax.data import png
from detect_jax.engine.whole_images import whole_images
from detect_jax.experiments.demo import WEIGHTS
from detect_jax.judges import config as judge
from detect_jax.methods.detect import experiment as detect
from detect_jax.methods.detect.settings import Boundary, Confidence
from detect_jax.methods.mimicry import search as mimicry_method
from detect_jax.methods.spray import experiment as spray
from detect_jax.report import outline
from detect_jax.spaces.config import space_from
from detect_jax.studies import paper_tables
from detect_jax.studies.compare_page import compare_finding, write_compare_page
from detect_jax.suite import config as generation
from detect_jax.systems.config import system_from

_SHARED = ("generator", "system", "task", "judge", "engine", "screening", "confidence", "boundary")
_TIGHTER = 5

closing_lines = outline.closing_with(compare_finding)


def defaults() -> dict[str, Any]:
    shared = {name: section for name, section in detect.defaults().items() if name in _SHARED}
    del shared["screening"]["method"]
    shared["confidence"]["step"], shared["boundary"]["step"] = Confidence.step, Boundary.step
    return {
        **shared,
        "seeds": 50,
        "others": placeholder(object),
        "images": 1000,
        "mimicry": dataclasses.asdict(mimicry_method.MimicrySettings()),
        "spray": spray.defaults()["spray"],
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    _complete(config)
    # Each run checks its own settings, and this keeps it from overwriting another kind of run.
    begin_run(store, config, {}, mutable=tuple(set(overrides.settings_in(config)) - {"experiment"}))

    finished = functools.partial(_finished, config, store)
    if not (store.path / "runs" / paper_tables.SCREENINGS[-1] / "summary.json").exists():
        _compile(config)
    mining = {"oracles": "confidence", "screening.method": "smoothgrad"}
    screened = {
        m: finished(m, "detect", mining | {"screening.method": m}) for m in paper_tables.SCREENINGS
    }
    star = {"oracles": "misclassification"}
    # Where a search stops is a setting of ours, so the table has two other ways to stop.
    tight = star | {"boundary.tolerance": config.boundary.tolerance / _TIGHTER}
    climbing = star | {"boundary.method": "hill_climbing"}
    contenders = {
        "DETECT": finished("detect", "detect", {"oracles": "both"}),
        "DETECT*": finished("detect-star", "detect", star),
        "Mimicry": finished("mimicry", "mimicry", {}),
        "DETECT*, a fifth of the tolerance": finished("detect-star-tight", "detect", tight),
        "DETECT*, the paper's hill climbing": finished("detect-star-climbing", "detect", climbing),
    }
    models, pictures = [config.system.model, *listed(config.others)], _pictures(config, store)
    features, clusters = [], []
    for index, model in enumerate(models):
        chosen = {"system.model": model}
        mined = (
            finished(f"model-{index}", "detect", mining | chosen)
            if index
            else screened["smoothgrad"]
        )
        features.append({"model": model_name(model), **paper_tables.features_column(mined)})
        try:
            sprayed = finished(f"spray-{index}", "spray", chosen | {"data.path": pictures})
            clusters.append(sprayed.read_json("summary.json")["clusters"])
        except spray.TooFewMapsError:
            clusters.append(None)
    summary = {
        "screening": {name: paper_tables.screening_row(each) for name, each in screened.items()},
        "channels_per_layer": paper_tables.channels_per_layer(screened["smoothgrad"]),
        "boundary": paper_tables.boundary_table(contenders, "Mimicry"),
        "features": features,
        "spray_clusters": clusters,
    }
    return finish_run(store, summary, write_compare_page)


def _finished(
    config: ConfigDict, store: RunStore, name: str, experiment: str, changes: dict[str, Any]
) -> RunStore:
    """Runs an experiment with those of the comparison's settings that it has, and `changes`."""
    known = overrides.settings_in(registry.default_config(experiment))
    given = overrides.settings_in(config) | {"paper": True}
    shared = {key: value for key, value in given.items() if key in known}
    return registry.run_child(store, name, shared | changes | {"experiment": experiment})


def _compile(config: ConfigDict) -> None:
    """One seed ahead of the timed runs, or the first of them would pay for compiling for all."""
    unjudged = {"seeds": 1, "judge.kind": "none", "oracles": "misclassification"}
    for method in ("gradient", "finite_difference"):
        with tempfile.TemporaryDirectory() as folder:
            _finished(
                config, RunStore(folder), method, "detect", unjudged | {"screening.method": method}
            )


def _complete(config: ConfigDict) -> None:
    """Fills in the bundled weights, and refuses now what a later run would refuse."""
    bundled = config.generator.path is None
    if bundled:
        names = {
            "generator.path": "generator",
            "system.model": "clean",
            "judge.model": "judge",
            "others": "biased",
        }
        for key, name in names.items():
            if config[key] is None:
                overrides.assign(
                    config, key, [WEIGHTS / name] if key == "others" else WEIGHTS / name
                )
    if config.screening.rgb is None:
        config.screening.rgb = bundled  # as in the demo
    if judge.judge_kind(config.judge) == "none":
        raise InputError("The comparison needs a judge; add --config.judge.model=judge.onnx.")
    require_positive("seeds", config.seeds)
    spray.checked_settings(config)
    mimicry_method.MimicrySettings(**config.mimicry)
    mimicry_method.require_optimiser()
    require_set(config, "system.model", "model")
    generation.require_abilities(
        system_from(config.system), config.system.model, "SpRAy", "gradients"
    )
    generation.other_models(config, "SpRAy", "gradients")


def _pictures(config: ConfigDict, store: RunStore) -> Path:
    """Generated images, which stand in for the test set that SpRAy would explain."""
    source = space_from(config)
    render = whole_images(source)
    folder = store.path / "samples"
    for stale in folder.glob("*.png"):
        if stale.stem.isdecimal() and int(stale.stem) >= config.images:
            stale.unlink()
    for part in slices(config.images, 50):
        numbers = np.arange(part.start, part.stop)
        if not (folder / f"{numbers[-1]:06d}.png").exists():
            for number, image in zip(numbers, render(source.styles(numbers)), strict=True):
                with files.atomic(folder / f"{number:06d}.png") as scratch:
                    scratch.write_bytes(png.encode(image))
    return folder
