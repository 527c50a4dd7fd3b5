"""DLFuzz: small changes to real images, guided by gradients and neuron coverage."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from detect_jax.core.store import RunStore
from detect_jax.methods.dlfuzz import search
from detect_jax.report import outline
from detect_jax.suite.data_search import data_search_sections, run_coverage_guided
from detect_jax.suite.page import guided_finding, write_suite_page

_NAME = "DLFuzz"


def defaults() -> dict[str, Any]:
    return {**data_search_sections(), "dlfuzz": dataclasses.asdict(search.DLFuzzSettings())}


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    run_coverage_guided(config, store, _NAME, search, search.DLFuzzSettings(**config.dlfuzz))
    write_suite_page(store, _NAME, guided_finding(store, _NAME))
    return store.read_json("summary.json")


def closing_lines(store: RunStore) -> list[str]:
    return outline.closing_lines(store, guided_finding(store, _NAME))
