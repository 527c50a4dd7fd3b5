"""DSA and LSA against dnn-tip: time, peak memory and agreement, each in a fresh process.

python -m benchmarks.surprise [POOL TRAINING SAMPLE]    # 10000 60000 500

The activations are made up, in the shape of LeNet-5's: 84 neurons after a ReLU, and ten classes.
Our times include starting XLA and compiling. dnn-tip's DSA is timed on SAMPLE inputs of the pool
and scaled, since its cost for each input is the same; its LSA runs on all.
"""

import contextlib
import io
import multiprocessing
import os
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np

NEURONS, CLASSES = 84, 10


class Measurement(NamedTuple):
    values: np.ndarray
    seconds: float
    cpu_seconds: float
    gigabytes: float


def activations(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    centres = np.random.default_rng(0).normal(0.5, 0.7, (CLASSES, NEURONS))
    classes = random.integers(CLASSES, size=count)
    values = centres[classes] + random.standard_normal((count, NEURONS))
    return np.maximum(values, 0).astype(np.float32), classes


def measure(ours: bool, kind: str, pool: int, training: int, sample: int) -> Measurement:
    compute = (_ours if ours else _dnn_tip)(kind)
    known, asked = activations(training, 1), [x[:sample] for x in activations(pool, 2)]
    started = np.array([time.perf_counter(), time.process_time()])
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        values = compute(*known, *asked)
    seconds, cpu = (np.array([time.perf_counter(), time.process_time()]) - started) * pool / sample
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return Measurement(values, seconds, cpu, peak)


def _ours(kind: str) -> Any:
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    from detect_jax.metrics import surprise

    return surprise.distance_surprise if kind == "DSA" else surprise.likelihood_surprise


def _dnn_tip(kind: str) -> Any:
    from dnn_tip import surprise

    def compute(training: Any, training_classes: Any, pool: Any, classes: Any) -> np.ndarray:
        if kind == "DSA":
            return surprise.DSA(training, training_classes)(pool, classes)
        by_class = surprise.MultiModalSA.build_by_class(
            training, training_classes, lambda values, _: surprise.LSA(values)
        )
        return by_class(pool, classes, num_threads=len(os.sched_getaffinity(0)))

    warnings.simplefilter("ignore")
    return compute


def main(pool: int = 10_000, training: int = 60_000, sample: int = 500) -> None:
    print(f"{pool:,} inputs against {training:,}, on {len(os.sched_getaffinity(0))} cores")
    for kind, their_count in (("DSA", min(sample, pool)), ("LSA", pool)):
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as worker:
            ours = worker.submit(measure, True, kind, pool, training, pool).result()
            theirs = worker.submit(measure, False, kind, pool, training, their_count).result()
        difference = np.abs(ours.values[:their_count] / theirs.values - 1).max()
        scaled = f" (scaled from {their_count:,} inputs)" if their_count < pool else ""
        for name, run in (("detect_jax", ours), (f"dnn-tip{scaled}", theirs)):
            print(
                f"{kind}, {name}: {run.seconds:.2f} s, {run.cpu_seconds:.2f} CPU s, "
                f"peak {run.gigabytes:.2f} GB"
            )
        print(
            f"{kind}: {theirs.seconds / ours.seconds:.1f} times as fast "
            f"({theirs.cpu_seconds / ours.cpu_seconds:.1f} by CPU time); "
            f"largest relative difference {difference:.1e}",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
