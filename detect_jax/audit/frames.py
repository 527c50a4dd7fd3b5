"""The pictures of a growing edit, which the report's slider shows."""

from typing import Any

import numpy as np

from detect_jax.core import hosts
from detect_jax.data import png
from detect_jax.suite.harness import Harness

FRAMES = np.linspace(0, 1, 9)  # shares of the whole edit


def stored_frames(harness: Harness, frames: np.ndarray, folder: str) -> dict[str, Any]:
    """Saves images [n, h, w, c] in [0, 1], and gives the model's answers on them."""
    values = harness.ask(frames)
    before = harness.task.reference(values[:1]).rows(np.zeros(len(frames), int))
    paths = [f"{folder}/{index}.png" for index in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True) if hosts.is_leader() else ():
        harness.store.write_bytes(path, png.encode(frame))
    return {
        "frames": paths,
        "frame_scores": harness.task.score(values, before).tolist(),
        "frame_predictions": harness.task.predict(values).tolist(),
    }
