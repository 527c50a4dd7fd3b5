"""A data set of bars, and configs that train on it."""

import numpy as np


def write_bars(path, count=96, names=("left", "right")):
    """A bright bar in the left or the right half."""
    random = np.random.default_rng(0)
    labels = np.arange(count) % 2
    images = random.integers(0, 60, (count, 8, 8, 3)).astype("u1")
    images[np.arange(count), :, 4 * labels + random.integers(0, 4, count)] = (250, 200, 40)
    np.savez(path / "bars.npz", images=images, labels=labels, class_names=names)
    return path / "bars.npz"


def gan_config(bars, images, **changes):
    return {
        "experiment": "train_generator",
        "data": {"path": bars},
        "network": {"channel_max": 8, "latent_size": 8, "conditional": True},
        "training": {
            "batch_size": 8,
            "learning_rate": 0.01,
            "ada_images": 20_000,
            "ada_target": 0.0,
        },
        "images": images,
        "snapshot_images": 1600,
        "quality_samples": 96,
        **changes,
    }


def classifier_config(bars, **changes):
    training = {"epochs": 12, "batch_size": 16, "learning_rate": 0.01, "colour_jitter": 0.1}
    return {
        "experiment": "train_classifier",
        "data": {"path": bars},
        "network": {"size": 8, "widths": (6,)},
        "training": training | changes.pop("training", {}),
        **changes,
    }
