"""What SINVAD's authors measure on its images: indecision, confused classes and interpolation."""

from typing import Any

import einops
import numpy as np

from detect_jax.data import png
from detect_jax.methods.sinvad import search as sinvad
from detect_jax.metrics.surprise import likelihood_surprise
from detect_jax.models.vae import Vae
from detect_jax.suite.bench import Bench
from detect_jax.suite.schema import column
from detect_jax.validators.dropout import dropout_variation, has_dropout

_STEPS, _PATHS = 9, 3


def surprise_against(bench: Bench, training: np.ndarray) -> sinvad.Surprise:
    """LSA in the last hidden layer, given training images in [0, 1]."""

    def described(images: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, Any]:
        classes = bench.task.predict(values) if bench.task.classifies else None
        return bench.system.activations(images)["features"], classes

    known = described(training, bench.system(training))
    return lambda images, values: likelihood_surprise(*known, *described(images, values))


def indecision(bench: Bench, real: np.ndarray) -> dict[str, Any] | None:
    """The mean dropout variation of real images and of the run's cases."""
    paths = bench.store.read_table("cases")["image"].to_pylist()
    if not (paths and has_dropout(bench.system)):
        return None
    variations = (
        float(dropout_variation(bench.system, bench.task, images).mean())
        for images in (real, _read(bench, paths))
    )
    return {"real_images": len(real), **dict(zip(("real", "generated"), variations, strict=True))}


def confusions(bench: Bench, real: np.ndarray, labels: np.ndarray) -> dict[str, Any] | None:
    """[true or first class, predicted class, count] for real images and for the cases."""
    if not bench.task.classifies:
        return None
    cases, known = bench.store.read_table("cases"), ~np.isnan(labels)
    pairs = {
        "real": (labels[known], bench.task.predict(bench.system(real))[known]),
        "generated": (column(cases, "prediction_before"), column(cases, "prediction_after")),
    }
    counted = {n: np.unique(np.transpose(p), axis=0, return_counts=True) for n, p in pairs.items()}
    return {name: np.column_stack(each).astype(int).tolist() for name, each in counted.items()}


def interpolations(bench: Bench, vae: Vae) -> list[dict[str, Any]]:
    """Saves a few paths between seeds of different predictions, and gives the model's answers."""
    seeds = [
        row for row in bench.store.read_table("seeds").to_pylist() if row["status"] == "tested"
    ]
    unlike = list({row["prediction"]: row["image"] for row in seeds}.values())[: 2 * _PATHS]
    paths = []
    for index, ends in enumerate(zip(unlike[::2], unlike[1::2], strict=False)):
        images = sinvad.interpolations(vae, _read(bench, list(ends)), _STEPS)
        values = bench.system(images.reshape(-1, *images.shape[2:]))
        path = f"figures/interpolation-{index}.png"
        bench.store.write_bytes(
            path, png.encode(einops.rearrange(images, "a b h w c -> (a h) (b w) c"))
        )
        pixel, latent = bench.task.predict(values).reshape(2, -1).tolist()
        paths.append({"image": path, "pixel": pixel, "latent": latent})
    return paths


def _read(bench: Bench, paths: list[str]) -> np.ndarray:
    return png.read_all([bench.store.inside(path) for path in paths])
