"""SINVAD's autoencoder: an earlier run's, or one that is trained once and kept with this run."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.checkpoints import native
from detect_jax.core.errors import InputError, require_positives
from detect_jax.core.files import existing_path
from detect_jax.core.store import RunStore
from detect_jax.data.batching import Shape, dataset_fingerprint
from detect_jax.data.dataset import Dataset
from detect_jax.models.vae import Vae, VaeSpec, negative_elbo
from detect_jax.models.weights import fingerprint, with_weights
from detect_jax.training import kept
from detect_jax.training.arrays import minimise
from detect_jax.validators.fitting import sampled_images

_SIZES = {"hidden": 1600, "latent": 400, "epochs": 50, "images": 60_000}
_MOST_WEIGHTS = 2**28


def vae_section() -> dict[str, Any]:
    return {"path": placeholder(str), "data": placeholder(str), **_SIZES}


def vae_from(
    section: ConfigDict, store: RunStore, dataset: Dataset, shape: Shape
) -> tuple[str, Callable[[], Vae]]:
    """The VAE's fingerprint, and a function that loads or trains it."""
    if section.path:
        vae, about = _load(existing_path(section.path, "VAE"))
        if vae.spec.shape != shape:
            raise InputError(
                f"The VAE in {section.path} draws images of shape {vae.spec.shape}, and the seeds "
                f"have {shape}. Leave vae.path out to train one."
            )
        return about["fingerprint"], lambda: vae
    require_positives("vae", section, *_SIZES)
    if 2 * shape[0] * shape[1] * shape[2] * section.hidden > _MOST_WEIGHTS:
        raise InputError(
            f"SINVAD's VAE is fully connected, and too large for images of shape {shape}. "
            "Lower vae.hidden or system.size, or use Mimicry."
        )
    made_from = [dataset_fingerprint(dataset), shape, *(section[name] for name in _SIZES)]
    identity = fingerprint((), json.dumps(made_from))

    def train(state: Path | None) -> tuple[Vae, Vae, kept.About]:
        images = sampled_images(dataset, section.images, shape, shape)
        start = Vae(VaeSpec(shape, section.hidden, section.latent))
        vae = minimise(start, negative_elbo, images, "the VAE", state, section.epochs)
        return vae, vae, {}

    return identity, lambda: kept.trained_once(store.path / "vae", identity, _load, train)


def _load(path: Path) -> tuple[Vae, kept.About]:
    with kept.opened(path, "vae", "VAE") as (weights, about):
        spec = native.spec_from_json(VaeSpec, about["spec"])
        return with_weights(lambda: Vae(spec), weights), about
