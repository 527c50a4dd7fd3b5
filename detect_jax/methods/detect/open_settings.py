"""Fills in the settings that a config leaves open: as the stored run has them, or by `paper`."""

from typing import Any

from ml_collections import ConfigDict

from detect_jax.core.errors import InputError
from detect_jax.core.overrides import assign
from detect_jax.core.store import MANIFEST, RunStore, flattened
from detect_jax.methods.detect.settings import RANGE, Boundary, Confidence

_OPEN = ("paper", "exhaustive", "units", "screening.rgb", "confidence.step", "boundary.step")


def settle(config: ConfigDict, store: RunStore) -> None:
    if (store.path / MANIFEST).exists() and store.has_results():
        stored = flattened(store.manifest()["config"])
        for key in ("paper", "exhaustive"):
            if config[key] not in (None, stored[key]):
                raise InputError(
                    f"{store.path} holds another run: {key} was {stored[key]}. Leave that key out "
                    "to resume it, or choose another --workdir."
                )
        _fill(config, stored)
    # A step that is given keeps the raw size that it has in the paper.
    steps = (config.confidence.step, config.boundary.step)
    _fill(config, {"paper": False, "units": "raw" if config.paper or any(steps) else RANGE})
    usual = {"confidence.step": Confidence.step, "boundary.step": Boundary.step}
    _fill(config, {"exhaustive": config.paper, "screening.rgb": config.units == RANGE, **usual})


def _fill(config: ConfigDict, values: dict[str, Any]) -> None:
    for key in _OPEN:
        if config[key] is None:
            assign(config, key, values.get(key))
