"""Fits, saves and loads a validator of any kind."""

import dataclasses
from pathlib import Path
from types import ModuleType
from typing import Any

import jax
import numpy as np

from detect_jax.checkpoints import containers, native
from detect_jax.core.batches import images_per_batch, map_in_batches, slices
from detect_jax.core.errors import InputError
from detect_jax.data import png
from detect_jax.data.batching import read_batches
from detect_jax.data.dataset import Dataset
from detect_jax.models.weights import weights_of, with_weights
from detect_jax.systems.system import DevicePart
from detect_jax.validators import daiv, deep_knn, deep_svdd, pixelcnn
from detect_jax.validators.base import Recipe, Shape, Validator, at_shape, calibrated, model_inputs

# Each has `Spec`, `Scorer` and `fit`. Checkpoints store these names.
METHODS: dict[str, ModuleType] = {
    "pixelcnn": pixelcnn,
    "daiv": daiv,
    "deepknn": deep_knn,
    "deepsvdd": deep_svdd,
}
NEEDS_MODEL = ("deepknn",)
FEWEST_IMAGES = 100
_HELD_OUT_SHARE, _FEWEST_HELD_OUT = 0.1, 20


def sampled_images(dataset: Dataset, most: int, seen_at: Shape, kept_at: Shape) -> np.ndarray:
    """Up to `most` uint8 images in a fixed random order, shrunk as generated ones will be."""
    order = np.random.RandomState(0).permutation(len(dataset))[:most]
    size = images_per_batch(seen_at)
    parts = []
    for batch in read_batches(dataset, (order[rows] for rows in slices(len(order), size)), seen_at):
        images = batch.images
        if seen_at != kept_at:
            shrunk = map_in_batches(lambda x: _shrunk(x, kept_at), size, images / np.float32(255))
            images = png.to_bytes(shrunk)
        parts.append(images)
    return np.concatenate(parts)


def held_out_count(images: int) -> int:
    return max(round(_HELD_OUT_SHARE * images), _FEWEST_HELD_OUT)


def fit_validator(
    kind: str, images: np.ndarray, recipe: Recipe, acceptance: float, model: DevicePart | None
) -> Validator:
    """Fits on shuffled uint8 images, all but the first tenth, which sets the threshold."""
    held_out, training = np.split(images, [held_out_count(len(images))])
    if model is not None:
        size = images_per_batch(images.shape[1:])
        training = map_in_batches(lambda batch: _features(model, batch), size, training)
    scorer = METHODS[kind].fit(training, recipe)
    _, height, width, channels = images.shape
    return calibrated(Validator(scorer, model, (height, width, channels)), held_out, acceptance)


def save_validator(validator: Validator, path: Path, about: dict[str, Any]) -> None:
    """`about` holds the `method`, and whatever else identifies the validator."""
    description = {
        "kind": "validator",
        "spec": native.spec_to_json(validator.scorer.spec),  # type: ignore[attr-defined]
        **{name: getattr(validator, name) for name in ("shape", "threshold", "spread")},
        **about,
    }
    native.save(path, weights_of(validator.scorer), description)


def load_validator(path: Path) -> tuple[Validator, dict[str, Any]]:
    """The validator, still without its model if it needs one, and its description."""
    with containers.reading(path, "validator"):
        if not path.is_dir():
            raise InputError("it is a file; give the folder `validator` of an earlier run")
        weights, about = native.load(path, "validator")
        method = METHODS[about["method"]]
        spec = native.spec_from_json(method.Spec, about["spec"])
        scorer = with_weights(lambda: method.Scorer(spec), weights)
        limits = (float(about["threshold"]), float(about["spread"]))
        return Validator(scorer, None, tuple(about["shape"]), *limits), about


def with_model(validator: Validator, model: DevicePart | None) -> Validator:
    return dataclasses.replace(validator, model=model)


_shrunk = jax.jit(at_shape, static_argnums=1)


@jax.jit
def _features(model: DevicePart, images: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return model_inputs(model, images / 255)
