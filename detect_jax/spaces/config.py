"""The `generator` section, and the generator that it describes."""

from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.spaces.stylegan2.generator import Generator
from detect_jax.spaces.stylegan2.reader import load_generator


def generator_section() -> dict[str, Any]:
    return {"path": placeholder(object), "truncation": 0.7, "label": placeholder(int)}


def generator_from(section: ConfigDict) -> Generator:
    return section.path if isinstance(section.path, Generator) else load_generator(section.path)
