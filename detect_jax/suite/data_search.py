"""The set-up of a generator whose seeds are images of a data set."""

from typing import Any

import numpy as np
from ml_collections import ConfigDict

from detect_jax.core.errors import require_positive
from detect_jax.core.store import RunStore
from detect_jax.data.batching import dataset_fingerprint
from detect_jax.data.config import data_section, dataset_from
from detect_jax.suite import config as generation
from detect_jax.suite import generation as suite
from detect_jax.suite.ascent import Coverage
from detect_jax.suite.bench import Bench, Search
from detect_jax.suite.data_seeds import DataSeeds
from detect_jax.suite.random_changes import control_summary


def data_search_sections() -> dict[str, Any]:
    shared = generation.generation_sections("multiclass")
    return {"seeds": 100, "data": data_section(), **shared}


def search_data(
    bench: Bench, search: Search, seeds: DataSeeds, labels: np.ndarray, count: int
) -> dict[str, Any]:
    return suite.generate(
        bench,
        search,
        lambda numbers: (seeds.images(numbers), labels[numbers]),
        seeds.numbers(count),
    )


def run_coverage_guided(
    config: ConfigDict, store: RunStore, name: str, method: Any, settings: Any
) -> None:
    """DeepXplore or DLFuzz: `method` is its module. Writes the tables and `summary.json`."""
    require_positive("seeds", config.seeds)
    dataset, needs = dataset_from(config), ("gradients", "activations")
    model = generation.model_under_test(config, name, *needs)
    others = generation.other_models(config, name, *needs) if "others" in config else None
    seeds, hashes = DataSeeds.for_model(dataset, model[0]), {"data": dataset_fingerprint(dataset)}
    samples = seeds.samples()
    bench = generation.begin_generation(config, store, model, samples, hashes, others)
    coverage = Coverage(bench, samples, settings.threshold, suite.stored_seeds(store))
    search = method.search(bench, settings, coverage, seeds.shape)
    labels = seeds.labels(bench.task, bench.system(samples).shape[1])
    summary = search_data(bench, search, seeds, labels, config.seeds)
    table = store.read_table("seeds")
    extras = {"coverage": coverage.summary(table), "random": control_summary(table)}
    store.write_json("summary.json", summary | extras)
