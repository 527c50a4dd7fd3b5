"""What SINVAD's authors measure on its images: indecision, confused classes and interpolation."""

from typing import Any

import einops
import numpy as np

from detect_jax.data import png
from detect_jax.methods.sinvad import search
from detect_jax.metrics.surprise import likelihood_surprise
from detect_jax.models.vae import Vae
from detect_jax.suite.harness import Harness
from detect_jax.suite.schema import column
from detect_jax.validators.dropout import dropout_variation, has_dropout

_STEPS, _PATHS = 9, 3


def surprise_against(harness: Harness, training: np.ndarray) -> search.Surprise:
    """LSA in the last hidden layer, given training images in [0, 1]."""

    def described(images: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, Any]:
        classes = harness.task.predict(values) if harness.task.classifies else None
        return harness.system.activations(images)["features"], classes

    known = described(training, harness.system(training))
    return lambda images, values: likelihood_surprise(*known, *described(images, values))


def indecision(harness: Harness, real: np.ndarray) -> dict[str, Any] | None:
    """The mean dropout variation of real images and of the run's cases."""
    paths = harness.store.read_table("cases")["image"].to_pylist()
    if not (paths and has_dropout(harness.system)):
        return None
    variations = (
        float(dropout_variation(harness.system, harness.task, images).mean())
        for images in (real, _read(harness, paths))
    )
    return {"real_images": len(real), **dict(zip(("real", "generated"), variations, strict=True))}


def confusions(harness: Harness, real: np.ndarray, labels: np.ndarray) -> dict[str, Any] | None:
    """[true or first class, predicted class, count] for real images and for the cases."""
    if not harness.task.classifies:
        return None
    cases, known = harness.store.read_table("cases"), ~np.isnan(labels)
    pairs = {
        "real": (labels[known], harness.task.predict(harness.system(real))[known]),
        "generated": (column(cases, "prediction_before"), column(cases, "prediction_after")),
    }
    counted = {n: np.unique(np.transpose(p), axis=0, return_counts=True) for n, p in pairs.items()}
    return {name: np.column_stack(each).astype(int).tolist() for name, each in counted.items()}


def interpolations(harness: Harness, vae: Vae) -> list[dict[str, Any]]:
    """Saves a few paths between seeds of different predictions, and gives the model's answers."""
    seeds = [
        row for row in harness.store.read_table("seeds").to_pylist() if row["status"] == "tested"
    ]
    unlike = list({row["prediction"]: row["image"] for row in seeds}.values())[: 2 * _PATHS]
    paths = []
    for index, ends in enumerate(zip(unlike[::2], unlike[1::2], strict=False)):
        images = search.interpolations(vae, _read(harness, list(ends)), _STEPS)
        values = harness.system(images.reshape(-1, *images.shape[2:]))
        path = f"figures/interpolation-{index}.png"
        harness.store.write_bytes(
            path, png.encode(einops.rearrange(images, "a b h w c -> (a h) (b w) c"))
        )
        pixel, latent = harness.task.predict(values).reshape(2, -1).tolist()
        paths.append({"image": path, "pixel": pixel, "latent": latent})
    return paths


def _read(harness: Harness, paths: list[str]) -> np.ndarray:
    return png.read_all([harness.store.inside(path) for path in paths])
