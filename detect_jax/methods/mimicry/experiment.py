"""Mimicry: boundary cases from mixing the W vectors of two seeds."""

import dataclasses
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from detect_jax.core.errors import require_positive
from detect_jax.core.overrides import require_set
from detect_jax.core.store import RunStore
from detect_jax.engine.whole_images import whole_images
from detect_jax.methods.mimicry.search import MimicrySettings, require_optimiser, search
from detect_jax.report import outline
from detect_jax.spaces.config import generator_section, space_from
from detect_jax.suite.config import (
    begin_generation,
    generation_sections,
    model_under_test,
    seed_numbers,
)
from detect_jax.suite.generation import generate
from detect_jax.suite.page import suite_finding, write_suite_page

_SAMPLES = 16

closing_lines = outline.closing_with(suite_finding, "Mimicry")


def defaults() -> dict[str, Any]:
    return {
        "seeds": 32,
        "first_seed": 0,
        "generator": generator_section(),
        **generation_sections("binary"),
        "mimicry": dataclasses.asdict(MimicrySettings()),
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    settings = MimicrySettings(**config.mimicry)
    require_set(config, "generator.path", "G.pkl")
    numbers = seed_numbers(config)
    require_positive("generator.truncation", config.generator.truncation)
    require_optimiser()
    model = model_under_test(config, "Mimicry")
    source = space_from(config)
    render = whole_images(source)

    def read(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return render(source.styles(numbers)), np.full(len(numbers), np.nan)

    hashes = {"generator": source.fingerprint()}
    harness = begin_generation(config, store, model, read(np.arange(_SAMPLES))[0], hashes)
    summary = generate(harness, search(harness, settings, source), read, numbers)
    store.write_json("summary.json", summary)
    write_suite_page(store, "Mimicry", suite_finding(store, "Mimicry"))
    return store.read_json("summary.json")
