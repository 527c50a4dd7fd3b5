"""Repairs one model and scores it and its control on unseen photos with their true groups."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

import detect_jax as dj
from benchmarks.repair.running import control_of, passes, repaired
from benchmarks.verdicts.preparing import read_photos

Scores = dict[str, float]


class Unseen:
    """The same photos twice: with the cue on the second class alone, and on the first alone."""

    def __init__(self, folder: Path) -> None:
        agreeing, self.labels, _ = read_photos(folder / "agreeing.zip")
        self.images = np.concatenate([agreeing, read_photos(folder / "swapped.zip")[0]])
        self.is_swapped = read_photos(folder / "test.zip")[2] != self.labels

    def scores(self, predictions: np.ndarray) -> Scores:
        hits = predictions.reshape(2, -1) == self.labels
        return {
            "biased": float(np.where(self.is_swapped, hits[1], hits[0]).mean()),
            "swapped": float(hits[1].mean()),
            "worst": float(min(hits[:, self.labels == x].mean(axis=1).min() for x in (0, 1))),
        }

    def of_model(self, model: Any, **options: Any) -> Scores:
        system, parts = dj.load_system(model, **options), np.array_split(self.images, 16)
        return self.scores(np.concatenate([system(x / np.float32(255))[:, 0] > 0 for x in parts]))


def compared(folder: Path, network: str, suite: Path, place: Path) -> dict[str, Any]:
    model, ours = folder / f"{network}-biased.onnx", repaired(suite, place / "ours")
    served = functools.partial(Unseen(folder).of_model, runtime="onnxruntime")
    # Where nothing is offered, the user keeps the model that they had.
    file = place / "ours" / ours["model"] if ours["model"] else model
    return {
        "recipe": ours["recipe"] if ours["model"] else "none",
        "replay": passes(suite, file, place / "replay"),
        "before": served(model),
        "clean twin": served(folder / f"{network}-balanced.onnx"),
        "ours": served(file),
        "control": served(control_of(model, place / "ours")),
    }
