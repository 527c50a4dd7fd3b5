"""The `engine` section."""

from typing import Any

import jax
from ml_collections.config_dict import placeholder

from detect_jax.core import devices
from detect_jax.core.errors import require_choice
from detect_jax.engine.precision import PRECISIONS
from detect_jax.spaces.base import EditSpace


def engine_section() -> dict[str, Any]:
    return {
        "fast": True,
        "batch_size": placeholder(int),
        "memory_gb": placeholder(float),
        "precision": "auto",
    }


def check_precision(name: str) -> None:
    require_choice("engine.precision", name, ("auto", *PRECISIONS))


def chosen_precision(name: str, space: EditSpace) -> str:
    if name != "auto":
        return name
    gains = space.footprint.is_rounding_faster and devices.has_bfloat16()
    return "mixed" if gains or jax.default_backend() != "cpu" else "float32"
