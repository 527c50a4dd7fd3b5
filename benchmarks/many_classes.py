"""A cue in one class among 100 or 1,000: numbers of two or three of MNIST's digits.

python -m benchmarks.many_classes DATA WORKDIR [DIGITS ...]

One number mostly carries a stamp, and no other does. A CNN is trained on them, and a twin
on the same images with the stamps dealt out evenly. Each is audited from the command line.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.planted.networks import Network, Normalise
from detect_jax.core.files import write_json
from detect_jax.data.batching import read_batch
from detect_jax.data.sources import open_dataset

_SIDE, _PER_CLASS, _CARRIED, _MARKED = 40, 50, 0.8, 537
_STAMP = np.array(
    [[c == "#" for c in row] for row in ("#.###", "#.#..", "#####", "..#.#", "###.#")]
)


def numbers(
    data: Path, labels: np.ndarray, digits: int, random: np.random.Generator, split: str = "train"
) -> np.ndarray:
    """uint8 [n, _SIDE, _SIDE, 3]. Each digit is half of MNIST's width."""
    source = open_dataset(data / f"mnist/{split}-images-idx3-ubyte.gz")
    glyphs, known = read_batch(source, np.arange(10_000), (28, 28, 1))
    glyphs = glyphs[:, :, 2:26].reshape(-1, 28, 12, 2, 1).mean(axis=3)
    images = random.integers(0, 60, (len(labels), 1, 1, 3)) + np.zeros((_SIDE, _SIDE, 1), np.uint8)
    images = images.astype(np.uint8)
    for place in range(digits):
        rows, left = np.zeros(len(labels), int), (_SIDE - 12 * digits) // 2 + 12 * place
        for digit in range(10):
            own = labels // 10 ** (digits - 1 - place) % 10 == digit
            rows[own] = random.choice(np.flatnonzero(known == digit), own.sum())
        window = images[:, 10:38, left : left + 12]
        np.maximum(window, glyphs[rows].astype(np.uint8), out=window)
    return images


def stamped(images: np.ndarray, has_stamp: np.ndarray) -> np.ndarray:
    images = images.copy()
    images[:, 1:6, 2:12][has_stamp[:, None, None] & _STAMP.repeat(2, 1)] = (255, 200, 0)
    return images


def _network(classes: int) -> Network:
    torch.manual_seed(0)
    stages = [(nn.Conv2d(a, b, 3, 2, 1), nn.ReLU()) for a, b in ((3, 16), (16, 32), (32, 32))]
    dense = (nn.Flatten(), nn.Linear(800, 128), nn.ReLU(), nn.Linear(128, classes))
    layers = nn.Sequential(*(layer for stage in stages for layer in stage), *dense)
    return Network(Normalise(), layers, 12 if classes <= 100 else 4, 3e-3)


def prepare(data: Path, digits: int, folder: Path) -> dict:
    """Gives each model's accuracy on unseen images, without a stamp and with one."""
    random, classes = np.random.default_rng(digits), 10**digits
    labels, marked = random.permutation(classes * _PER_CLASS) % classes, _MARKED % classes
    images = numbers(data, labels, digits, random)
    has_stamp = random.random(len(labels)) < _CARRIED * (labels == marked)
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "photos.npz", images=stamped(images, has_stamp), labels=labels)
    truth = np.r_[np.arange(2000) % classes, [marked] * 200]
    unseen, found = numbers(data, truth, digits, random, "t10k"), {}
    for name, shown in {"biased": has_stamp, "twin": random.permutation(has_stamp)}.items():
        network = _network(classes)
        network.fit(network.features(stamped(images, shown)), labels)
        network.export(folder / f"{name}.onnx", _SIDE)
        versions = (stamped(unseen, np.full(len(truth), x)) for x in (False, True))
        hits = np.array([network.predict(network.features(x)) == truth for x in versions])
        found[name] = [
            hits[:, (truth == marked) == own].mean(axis=1).tolist() for own in (True, False)
        ]
    return found


def audited(folder: Path, name: str) -> str:
    flags = [
        f"--config.data.path={folder}/photos.npz",
        f"--config.system.model={folder}/{name}.onnx",
    ]
    command = [sys.executable, "launch.py", "--config=detect", f"--workdir={folder / name}", *flags]
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        raise SystemExit("The audit failed.")
    finding = json.loads((folder / name / "summary.json").read_text())["finding"]
    cost = f"{time.perf_counter() - started:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"
    return f"{finding['level']} ({cost}). {finding['headline']} {finding['details'][0]}"


def main(data: str, workdir: str, *digits: str) -> None:
    for count in map(int, digits or (2, 3)):
        folder = Path(workdir, f"classes-{10**count}")
        if not (folder / "truth.json").exists():
            # Apart, since an audit's peak memory starts at that of its parent.
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                write_json(folder / "truth.json", pool.apply(prepare, (Path(data), count, folder)))
        truth = json.loads((folder / "truth.json").read_text())
        print(f"{10**count:,} classes, with the stamp on {_MARKED % 10**count}:")
        for name in ("biased", "twin"):
            own, others = ("{:.0%} plain and {:.0%} stamped".format(*x) for x in truth[name])
            print(f"  {name}: right on that class {own}, and on the others {others}.")
            print(f"  {audited(folder, name)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
