"""The main experiment: DETECT on one generator, one model and perhaps a judge."""

import dataclasses
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from detect_jax.batches import images_per_batch, map_in_batches
from detect_jax.config import components
from detect_jax.config.manifest import begin_run
from detect_jax.detect import settings as method
from detect_jax.detect.context import Context
from detect_jax.detect.features import find_features
from detect_jax.detect.pipeline import detect
from detect_jax.detect.seeds import SeedSource
from detect_jax.detect.summary import summarise
from detect_jax.engine import hosts
from detect_jax.engine.prober import Prober
from detect_jax.errors import InputError, require_positive
from detect_jax.models.stylegan2.generator import to_unit_range
from detect_jax.models.weights import fingerprint, weights_of
from detect_jax.report import terminal
from detect_jax.report.page import write_report
from detect_jax.store import RunStore
from detect_jax.systems.system import System, system_fingerprint, with_readout
from detect_jax.tasks import make_task

_SAMPLES = 16  # the same seeds in every run, so that a model is always read the same way
# These settings leave stored shards valid. Weights are compared by hash, not by path.
_FREE = (
    *("seeds", "first_seed", "min_votes", "task.class_names", "hosts."),
    *("generator.path", "system.model", "judge.model"),
    *("engine.", "screening.method", "oracles", "judge.kind"),  # compared as they resolved
)


def defaults() -> dict[str, Any]:
    return {
        "seeds": 32,
        "first_seed": 0,
        "generator": components.generator_section(),
        "system": components.system_section(),
        "task": components.task_section(),
        "judge": components.judge_section(),
        "engine": components.engine_section(),
        "hosts": components.hosts_section(),
        "screening": dataclasses.asdict(method.Screening()),
        "confidence": dataclasses.asdict(method.Confidence()),
        "boundary": dataclasses.asdict(method.Boundary()),
        "oracles": "auto",
        "units": method.Settings.units,
        "min_votes": method.Settings.min_votes,
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    context, identity = _load(config, store)
    begin_run(store, config, identity, _FREE)
    results = detect(context, np.arange(config.first_seed, config.first_seed + config.seeds))
    summary = summarise(results, config.min_votes)
    if hosts.is_leader():
        store.write_table("seeds", results.seeds)
        store.write_table("cases", results.cases)
        store.write_table("features", find_features(context, results))
        store.write_json("summary.json", summary)
        write_report(store)
    hosts.wait_for_all("report")
    return store.read_json("summary.json")


def closing_lines(store: RunStore) -> list[str]:
    return terminal.closing_lines(store)


def _load(config: ConfigDict, store: RunStore) -> tuple[Context, dict[str, Any]]:
    """The run's parts, and what identifies them. What needs no weights is checked first."""
    settings = _checked_settings(config)
    system = components.system_from(config.system)
    settings = _with_screening_for(system, settings)
    if config.task.class_names is None and system.class_names:
        config.task.class_names = system.class_names
    task = make_task(**config.task)
    generator = components.generator_from(config.generator)
    source = SeedSource(generator, config.generator.truncation, config.generator.label)

    shape, samples = generator.spec.image_shape, _samples(source)
    task = components.fitted_task(task, system, config.system, samples)
    hashes = {
        "generator": fingerprint(weights_of(generator)),
        "system": system_fingerprint(system, shape),
    }
    judge = None
    if components.judge_kind(config.judge) != "none":
        own_target = {} if config.judge.target is None else {"target": config.judge.target}
        judge_task = make_task(**{**config.task, **own_target})
        judge, judge_system = components.judge_from(config.judge, judge_task, samples)
        hashes["judge"] = system_fingerprint(judge_system, shape)
    engine = {key: config.engine[key] for key in ("fast", "batch_size", "memory_gb")}
    prober = Prober(generator, with_readout(system, task.readout), **engine)
    identity = {
        "hashes": hashes,
        "resolved": {
            "screening": settings.screening.method,
            "oracles": settings.oracles,
            "judge": components.judge_kind(config.judge),
            "returns": task.returns,
            "precision": settings.precision,
        },
        "space": dataclasses.asdict(generator.space),
    }
    return Context(source, prober, task, judge, settings, store), identity


def _checked_settings(config: ConfigDict) -> method.Settings:
    components.require_set(config, "generator.path", "G.pkl")
    components.require_set(config, "system.model", "model.onnx")
    require_positive("seeds", config.seeds)
    require_positive("first_seed", config.first_seed, or_zero=True)
    require_positive("generator.truncation", config.generator.truncation, or_zero=True)
    if config.first_seed + config.seeds > 2**32:
        raise InputError(f"Seeds end at {2**32 - 1}; lower first_seed.")
    make_task(
        **config.task.to_dict() | {"target": None}
    )  # a target's name may come with the weights
    judged = components.judge_kind(config.judge) != "none"
    if judged:
        components.require_set(config, "judge.model", "judge.onnx")
        require_positive("judge.threshold", config.judge.threshold)
    automatic = "both" if judged else "misclassification"
    return method.Settings(
        method.Screening(**config.screening),
        method.Confidence(**config.confidence),
        method.Boundary(**config.boundary),
        oracles=automatic if config.oracles == "auto" else config.oracles,
        units=config.units,
        min_votes=config.min_votes,
        precision=components.checked_precision(config.engine.precision),
    )


def _with_screening_for(system: System, settings: method.Settings) -> method.Settings:
    name = settings.screening.method
    if name == "auto":
        name = "smoothgrad" if system.has_gradients else "finite_difference"
    if name != "finite_difference" and not system.has_gradients:
        raise InputError(
            f"screening.method={name} needs gradients, and this model is a black box. "
            "Use finite_difference, or give the model as a JAX function or as weights."
        )
    screening = dataclasses.replace(settings.screening, method=name)
    return dataclasses.replace(settings, screening=screening)


def _samples(source: SeedSource) -> np.ndarray:
    generator = source.generator
    return map_in_batches(
        lambda styles: to_unit_range(generator.synthesize(styles)),
        images_per_batch(generator.spec.image_shape, most=_SAMPLES),
        source.styles(np.arange(_SAMPLES)),
    )
