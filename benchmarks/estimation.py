"""Errors of accuracy estimates for the field's LeNet-5 on MNIST, beside the published ones.

python -m benchmarks.estimation LeNet-5.h5 t10k-images-idx3-ubyte.gz [REPEATS]
"""

import sys
from pathlib import Path

import numpy as np

from detect_jax.checkpoints.keras import load_keras
from detect_jax.core.task_settings import make_task
from detect_jax.data.batching import read_batch
from detect_jax.data.sources import open_dataset
from detect_jax.report.terminal import aligned
from detect_jax.selection.catalogue import ACTIVATIONS, METRICS
from detect_jax.selection.observing import observe
from detect_jax.selection.pool import NO_REFERENCE, Pool
from detect_jax.systems.loading import load_system

BUDGETS = (50, 100, 150)
# Root mean squared errors from the results that PACE's authors released.
PUBLISHED = {
    "random": (0.0142, 0.0104, 0.0096),
    "ces": (0.0123, 0.0093, 0.0084),
    "pace": (0.0060, 0.0032, 0.0065),
}


def observed(model: Path, images: Path) -> tuple[Pool, np.ndarray]:
    """The test set as the model sees it, and its labels."""
    network, options = load_keras(model)
    dataset = open_dataset(images)
    pixels, labels = read_batch(dataset, np.arange(len(dataset)), (28, 28, 1))
    assert labels is not None
    system = load_system(network, **options)
    return observe(system, make_task("multiclass"), [pixels], [ACTIVATIONS]), labels


def main(model: str, images: str, repeats: str = "200") -> None:
    pool, labels = observed(Path(model), Path(images))
    wrong = pool.predictions != labels
    print(f"Accuracy {1 - wrong.mean():.4f}; {repeats} repeats")
    rows = [["metric", "budget", "error", "95% of 50-repeat runs", "published", "mean faults"]]
    for name, published in PUBLISHED.items():
        draw, random = METRICS[name].prepare(pool, NO_REFERENCE), np.random.default_rng(0)
        for budget, theirs in zip(BUDGETS, published, strict=True):
            rates = np.array([wrong[draw(random, budget)[0]].mean() for _ in range(int(repeats))])
            squares = np.square(rates - wrong.mean())
            short_runs = np.sqrt(random.choice(squares, (2000, 50)).mean(axis=1))
            span = "{:.4f} to {:.4f}".format(*np.quantile(short_runs, [0.025, 0.975]))
            ours, faults = f"{np.sqrt(squares.mean()):.4f}", f"{rates.mean() * budget:.2f}"
            rows.append([name, str(budget), ours, span, f"{theirs:.4f}", faults])
    print(*aligned(rows), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
