"""The `validator` section, which any generator of tests can be filtered by."""

import dataclasses
import functools
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core.errors import InputError, require_choice, require_positive
from detect_jax.core.files import existing_path
from detect_jax.core.fingerprints import agrees
from detect_jax.core.store import RunStore
from detect_jax.data.batching import Shape, dataset_fingerprint
from detect_jax.data.sources import open_dataset
from detect_jax.models.weights import fingerprint
from detect_jax.systems.loading import load_system
from detect_jax.systems.system import (
    DevicePart,
    System,
    device_part,
    system_fingerprint,
    working_size,
)
from detect_jax.validators import fitting
from detect_jax.validators.base import Validator

# The fingerprint stands for all of the section, so a run may resume with its files moved.
MUTABLE_KEYS = ("validator.",)
_SIZES = ("epochs", "width", "depth")
_LARGEST_SIDE = 64
_MOST_BYTES = 2**30


def validator_section() -> dict[str, Any]:
    return {
        "kind": "none",
        "data": placeholder(str),
        "path": placeholder(str),
        "model": placeholder(object),
        "acceptance": 0.95,
        **{name: placeholder(int) for name in ("images", *_SIZES)},
    }


@dataclasses.dataclass
class ConfiguredValidator:
    """It is fitted at its first use, so that a run is checked before it trains anything."""

    kind: str
    fingerprint: str
    _make: Callable[[], Validator]

    @functools.cached_property
    def fitted(self) -> Validator:
        return self._make()

    def accepts(self, images: np.ndarray) -> np.ndarray:
        """[n] of images [n, h, w, c] in [0, 1]."""
        return self.fitted.accepts(images)


def validator_from(
    section: ConfigDict, store: RunStore, image_shape: Shape, system: System | None = None
) -> ConfiguredValidator | None:
    """The section's validator, or None. DeepKNN uses `system` unless it has a model of its own."""
    require_choice("validator.kind", section.kind, ("none", *fitting.METHODS))
    if section.path:
        return _stored(existing_path(section.path, "validator"), section, system)
    if section.kind == "none":
        if section.data:
            kinds = ", ".join(fitting.METHODS)
            raise InputError(f"validator.data is set; also set validator.kind to one of {kinds}.")
        return None
    _check(section)
    dataset = open_dataset(section.data)
    source = _feature_source(section.kind, section, system)
    shape = _working_shape(image_shape, source)
    most = min(section.images or max(_MOST_BYTES // math.prod(shape), 1000), len(dataset))
    if most < fitting.FEWEST_IMAGES:
        raise InputError(
            f"A validator needs at least {fitting.FEWEST_IMAGES} images, and has {most}. "
            "Give more in validator.data, or raise validator.images."
        )
    model, model_hash = _identified(source, shape)
    about = {
        "method": section.kind,
        "acceptance": section.acceptance,
        "data": dataset_fingerprint(dataset),
        "images": most,
        "model": model_hash,
        "sizes": [section[name] for name in _SIZES],
        "seen_at": list(image_shape),
    }
    about["fingerprint"] = identity = fingerprint((), json.dumps(about))
    fit = functools.partial(fitting.fitted_once, store, dataset, shape, model, about)
    return ConfiguredValidator(section.kind, identity, fit)


def _check(section: ConfigDict) -> None:
    if not section.data:
        raise InputError(
            "A validator learns from the model's training images. Add "
            "--config.validator.data=images/, or give a fitted one in validator.path."
        )
    if not 0 < section.acceptance <= 1:
        raise InputError(f"validator.acceptance is {section.acceptance}; give a share, as 0.95.")
    for name in ("images", *_SIZES):
        if section[name] is not None:
            require_positive(f"validator.{name}", section[name])


def _working_shape(image_shape: Shape, source: System | None) -> Shape:
    height, width, channels = image_shape
    if source is not None:
        return *working_size((height, width), source), channels
    scale = min(_LARGEST_SIDE / max(height, width), 1.0)
    return max(round(height * scale), 1), max(round(width * scale), 1), channels


def _feature_source(kind: str, section: ConfigDict, system: System | None) -> System | None:
    if kind not in fitting.NEEDS_MODEL:
        return None
    system = system if section.model is None else load_system(section.model)
    if system is None or not (system.has_activations and system.traceable):
        raise InputError(
            f"{kind} needs a model's hidden layers. Set validator.model to weights of a network "
            "that we know, or use another validator.kind."
        )
    return system


def _identified(source: System | None, shape: Shape) -> tuple[DevicePart | None, str | None]:
    return (device_part(source), system_fingerprint(source, shape)) if source else (None, None)


def _stored(path: Path, section: ConfigDict, system: System | None) -> ConfiguredValidator:
    validator, about = fitting.load_validator(path)
    if section.kind not in ("none", about["method"]):
        raise InputError(f"{path} holds a {about['method']} validator; leave validator.kind out.")
    source = _feature_source(about["method"], section, system)
    model, model_hash = _identified(source, validator.shape)
    # The first release knew a model by its weights alone.
    by_weights = model is not None and about["model"] == fingerprint(jax.tree.leaves(model))
    if not (by_weights or agrees(about["model"], model_hash)):
        raise InputError(
            f"{path} was fitted on the features of another model. Set validator.model to that one."
        )
    ready = dataclasses.replace(validator, model=model)
    return ConfiguredValidator(about["method"], about["fingerprint"], lambda: ready)
