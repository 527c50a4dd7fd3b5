"""DeepXplore: light, an occlusion or dirt that makes a model disagree with others."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core.store import RunStore
from detect_jax.methods.deepxplore import search
from detect_jax.report import outline
from detect_jax.suite.data_search import data_search_sections, run_coverage_guided
from detect_jax.suite.page import guided_finding, write_suite_page

_NAME = "DeepXplore"


def defaults() -> dict[str, Any]:
    return {
        **data_search_sections(),
        "others": placeholder(object),
        "deepxplore": dataclasses.asdict(search.DeepXploreSettings()),
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    run_coverage_guided(
        config, store, _NAME, search, search.DeepXploreSettings(**config.deepxplore)
    )
    write_suite_page(store, _NAME, guided_finding(store, _NAME))
    return store.read_json("summary.json")


def closing_lines(store: RunStore) -> list[str]:
    return outline.closing_lines(store, guided_finding(store, _NAME))
