"""DLFuzz: small changes to real images, guided by gradients and neuron coverage."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from detect_jax.core.store import RunStore
from detect_jax.methods.dlfuzz.search import DLFuzzSettings, find
from detect_jax.report import outline
from detect_jax.suite.data_search import data_search_sections, run_coverage_guided
from detect_jax.suite.page import guided_finding

_NAME = "DLFuzz"

closing_lines = outline.closing_with(guided_finding, _NAME)


def defaults() -> dict[str, Any]:
    return {**data_search_sections(), "dlfuzz": dataclasses.asdict(DLFuzzSettings())}


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    settings = DLFuzzSettings(**config.dlfuzz)
    return run_coverage_guided(config, store, _NAME, find, settings)
