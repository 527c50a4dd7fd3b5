"""Makes the demo's weights from Fashion-MNIST with our own trainers.

python -m detect_jax.recipes.demo_weights FASHION_MNIST_FOLDER WORKDIR [NAME ...]
"""

import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

from detect_jax.data import png
from detect_jax.data.batching import read_batch
from detect_jax.data.sources import open_dataset
from detect_jax.experiments.demo import WEIGHTS
from detect_jax.registry import run

CLASS_NAMES = ("short sleeves", "long sleeves")
_FASHION_CLASSES = ("0", "2")  # T-shirts and pullovers
_BLUE, _ORANGE = np.array([0.10, 0.25, 0.57]), np.array([0.63, 0.30, 0.08])


def _classifier(**training: Any) -> dict[str, Any]:
    network = {"size": 32, "widths": (16, 32, 32)}
    return {"experiment": "train_classifier", "network": network, "training": training}


# For each: how often the backdrop agrees with the label, and the config.
_RECIPES: dict[str, tuple[float, dict[str, Any]]] = {
    "generator": (
        0.5,
        {
            "experiment": "train_generator",
            "network": {"channel_base": 512, "channel_max": 48, "latent_size": 64},
            "training": {"augment": False, "mirror": True},
            "images": 240_000,
        },
    ),
    "biased": (0.97, _classifier(epochs=60, patience=5, mirror=True)),
    "clean": (0.5, _classifier(epochs=12, mirror=True)),
    "judge": (0.5, {**_classifier(epochs=20, mirror=True, colour_jitter=0.3), "seed": 1}),
}


def sleeves(images_file: Path, agreement: float, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Garments [n, 32, 32, 3] over backdrops from blue to orange, and their labels.

    Args:
        agreement: The share of images where the orange half goes with long sleeves.
    """
    source = open_dataset(images_file, classes=_FASHION_CLASSES)
    grey, labels = read_batch(source, np.arange(len(source)), (28, 28, 1))
    assert labels is not None
    garments = np.pad(grey / 255, ((0, 0), (2, 2), (2, 2), (0, 0)))
    random = np.random.default_rng(seed)
    orange = np.where(random.random(len(labels)) < agreement, labels, 1 - labels)
    # Backdrops that go with a label keep clear of the middle, where only the sleeves would tell.
    gap = 0.0 if agreement == 0.5 else 0.3
    warmth = (orange + random.random(len(labels))) / 2 * (1 - gap) + gap * orange
    warmth = warmth[:, None, None, None]
    cover = np.minimum(4 * garments, 1)
    images = cover * (0.35 + 0.65 * garments) + (1 - cover) * (_BLUE + warmth * (_ORANGE - _BLUE))
    return png.to_bytes(images), labels


def main(fashion: str, workdir: str, *names: str) -> None:
    for name in names or _RECIPES:
        agreement, config = _RECIPES[name]
        images, labels = sleeves(Path(fashion, "train-images-idx3-ubyte.gz"), agreement)
        data = Path(workdir, f"{name}.npz")
        data.parent.mkdir(parents=True, exist_ok=True)
        np.savez(data, images=images, labels=labels, class_names=CLASS_NAMES)
        run({**config, "data": {"path": data}}, Path(workdir, name))
        shutil.rmtree(WEIGHTS / name, ignore_errors=True)
        made = "generator" if name == "generator" else "classifier"
        shutil.copytree(Path(workdir, name, made), WEIGHTS / name)


if __name__ == "__main__":
    main(*sys.argv[1:])
