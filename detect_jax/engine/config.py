"""The `engine` section."""

from typing import Any

import jax
from ml_collections.config_dict import placeholder

from detect_jax.core.errors import require_choice
from detect_jax.engine.precision import PRECISIONS


def engine_section() -> dict[str, Any]:
    return {
        "fast": True,
        "batch_size": placeholder(int),
        "memory_gb": placeholder(float),
        "precision": "auto",
    }


def checked_precision(name: str) -> str:
    require_choice("engine.precision", name, ("auto", *PRECISIONS))
    # Only accelerators multiply faster in 16 bits.
    return name if name != "auto" else "float32" if jax.default_backend() == "cpu" else "mixed"
