"""What the model alone costs."""

import os
import time
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.real.pictures import SIDE


def in_onnxruntime(model: Path) -> float:
    """Seconds an image, at its best batch size, with the images ready in memory."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model, options)
    images = np.random.default_rng(0).random((256, 3, SIDE, SIDE), np.float32)
    rounds = []
    for size in (1, 4, 16, 64) * 2:
        started = time.perf_counter()
        for batch in np.split(images, len(images) // size):
            session.run(None, {"images": batch})
        rounds.append((time.perf_counter() - started) / len(images))
    return min(rounds)
