"""Repairs the demo's shortcut classifier, and scores it on real Fashion-MNIST test images.

python -m benchmarks.repair FASHION_MNIST_FOLDER WORKDIR
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import detect_jax as dj
from detect_jax.experiments.demo import WEIGHTS
from detect_jax.recipes.demo_weights import CLASS_NAMES, sleeves
from detect_jax.report.terminal import aligned

_WHOLE = {"head_only": False, "learning_rate": 3e-3}
_RECIPES: dict[str, dict[str, Any]] = {
    "paper's: head, rate 2e-5": {},
    "head, rate 1e-3": {"training": {"learning_rate": 1e-3}},
    "whole model, rate 3e-3": {"training": _WHOLE},
    "the same, share 0.5": {"training": _WHOLE, "share": 0.5},
    "the same, originals alone": {"training": _WHOLE, "share": 0.0},
}
_SUITE_SEEDS, _REPEATS = 64, 3


def main(fashion: str, workdir: str) -> None:
    work, test_file = Path(workdir), Path(fashion, "t10k-images-idx3-ubyte.gz")
    work.mkdir(parents=True, exist_ok=True)
    images, labels = sleeves(Path(fashion, "train-images-idx3-ubyte.gz"), 1.0)
    np.savez(work / "train.npz", images=images, labels=labels, class_names=CLASS_NAMES)
    tests = [sleeves(test_file, agreement) for agreement in (1.0, 0.0)]

    def scores(model: Path) -> list[float]:
        system = dj.load_system(model)
        return [np.mean((system(x / 255)[:, 0] > 0) == y) for x, y in tests]

    results = {name: [scores(WEIGHTS / name)] for name in ("shortcut", "clean", "judge")}
    for repeat in range(_REPEATS):
        seeds = {"seeds": _SUITE_SEEDS, "first_seed": repeat * _SUITE_SEEDS}
        dj.run({"experiment": "demo", **seeds}, suite := work / f"suite-{repeat}")
        common = {"suite": suite, "data": {"path": work / "train.npz"}, "seed": repeat}
        for place, (name, recipe) in enumerate(_RECIPES.items()):
            folder = work / f"repair-{repeat}-{place}"
            dj.run({"experiment": "repair", "retest_seeds": 0, **common, **recipe}, folder)
            results.setdefault(name, []).append(scores(folder / "repaired"))

    low, high = (results[name][0][1] for name in ("shortcut", "clean"))
    rows = [["model", "original backdrops", "swapped backdrops", "gap won back"]]
    for name, runs in results.items():
        each = [" ".join(f"{score:.1%}" for score in scores) for scores in np.transpose(runs)]
        rows.append([name, *each, f"{(np.mean(runs, axis=0)[1] - low) / (high - low):.0%}"])
    print(*aligned(rows), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
