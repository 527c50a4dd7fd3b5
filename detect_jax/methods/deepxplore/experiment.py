"""DeepXplore: light, an occlusion or dirt that makes a model disagree with others."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core.store import RunStore
from detect_jax.methods.deepxplore.search import DeepXploreSettings, find
from detect_jax.report import outline
from detect_jax.suite.data_search import data_search_sections, run_coverage_guided
from detect_jax.suite.page import guided_finding

_NAME = "DeepXplore"

closing_lines = outline.closing_with(guided_finding, _NAME)


def defaults() -> dict[str, Any]:
    return {
        **data_search_sections(),
        "others": placeholder(object),
        "deepxplore": dataclasses.asdict(DeepXploreSettings()),
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    settings = DeepXploreSettings(**config.deepxplore)
    return run_coverage_guided(config, store, _NAME, find, settings)
