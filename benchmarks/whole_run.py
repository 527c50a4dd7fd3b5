"""Time, peak memory and compilation of whole runs, each in a fresh process.

python -m benchmarks.whole_run demo 100 1000    # the demo, at these numbers of seeds
python -m benchmarks.whole_run 1024 2 2         # a 1024 px run, on few candidates

The runs share a compilation cache that starts empty, so the first is cold.
"""

import os
import resource
import sys
import tempfile
import time
from typing import Any

import jax

import detect_jax as dj
from benchmarks.engine_contender import networks
from benchmarks.workers import in_fresh_process
from benchmarks.workloads import Workload


def measure(kind: str, seeds: int) -> str:
    spans: list[tuple[float, float]] = []

    def listen(event: str, start_time: float, end_time: float, **details: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start_time, end_time))

    jax.monitoring.register_event_time_span_listener(listen)
    config = {"experiment": "demo"} if kind == "demo" else _few_candidates(Workload(int(kind)))
    with tempfile.TemporaryDirectory() as workdir:
        started = time.perf_counter()
        summary = dj.run({**config, "seeds": seeds}, workdir)
        seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    cases = [summary[oracle]["cases"] for oracle in ("confidence", "misclassification")]
    return (
        f"{kind}, {seeds} seeds: {seconds:.0f} s, of which {_covered(spans):.0f} s tracing and "
        f"compiling; peak {peak:.2f} GB; {cases[0]} confidence and {cases[1]} boundary cases"
    )


def _few_candidates(workload: Workload) -> dict[str, Any]:
    """A tight regression tolerance makes even random weights give cases."""
    generator, system = networks(workload)
    return {
        "generator": {"path": generator},
        "system": {"model": system},
        "judge": {"model": system},
        "task": {"kind": "regression", "target": 0, "tolerance": 0.1},
        "screening": {"samples": 1, "top_k": 1, "top_k_fine": 0},
        "boundary": {"max_queries": 1},
    }


def _covered(spans: list[tuple[float, float]]) -> float:
    """The length of the spans' union, since traces nest."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total, reached = total + max(end - max(start, reached), 0), max(reached, end)
    return total


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        for count in sys.argv[2:]:
            print(in_fresh_process(measure, sys.argv[1], int(count)), flush=True)
