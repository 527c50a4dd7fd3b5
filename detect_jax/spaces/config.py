"""The `generator` section, and the edit space that it describes."""

from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core.overrides import require_set
from detect_jax.spaces.generator import Generator, LatentSpace
from detect_jax.spaces.loading import load_generator


def generator_section() -> dict[str, Any]:
    return {"path": placeholder(object), "truncation": 0.7, "label": placeholder(int)}


def space_from(config: ConfigDict) -> LatentSpace:
    require_set(config, "generator.path", "G.pkl")
    path, truncation, label = (config.generator[key] for key in ("path", "truncation", "label"))
    generator = path if isinstance(path, Generator) else load_generator(path)
    return LatentSpace(generator, truncation, label)
