"""Our engine against PyTorch, on the same weights and edits.

python -m benchmarks.throughput --resolutions=256,1024 --json=throughput.json
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

from benchmarks import workers
from benchmarks.stages import STAGES, Sample
from benchmarks.workloads import Workload
from detect_jax.report.terminal import aligned

_RESOLUTIONS = flags.DEFINE_list("resolutions", ["256", "1024"], "256, 1024, or 32 as a trial.")
_STAGES = flags.DEFINE_list("stages", list(STAGES), "The stages to time.")
_PRECISIONS = flags.DEFINE_list("precisions", ["float32"], "float32, mixed or bfloat16.")
_REPEATS = flags.DEFINE_integer("repeats", 2, "Runs of each stage; the fastest counts.", 1)
_COLD = flags.DEFINE_bool("cold", True, "Compile without the persistent cache.")
_TORCH_BATCH = flags.DEFINE_integer("torch_batch", None, "Batch size of batched PyTorch.", 1)
_JSON = flags.DEFINE_string("json", None, "Write the JSON here, in place of printing it.")

_SAMPLES = {
    ("cpu", 32): Sample(every_channel=8, every_candidate=4, seeds=1, cases=2, thinning=4),
    ("cpu", 256): Sample(every_channel=64, every_candidate=2, seeds=1, cases=10, thinning=5),
    ("cpu", 1024): Sample(every_channel=256, every_candidate=4, seeds=1, cases=7, thinning=7),
}
_ACCELERATOR_SAMPLE = Sample(every_channel=1, every_candidate=1, seeds=8, cases=64, thinning=25)
# For batched PyTorch. On a CPU a larger batch leaves the cache, and is slower.
_TORCH_BATCHES = {("cpu", 256): 1, ("cpu", 1024): 1, ("gpu", 256): 64, ("gpu", 1024): 16}
# Relative to the largest output. PyTorch on a GPU convolves in TF32.
_AGREEMENT = {"float32": 1e-3, "mixed": 1e-2, "bfloat16": 1e-1, workers.AUTOCAST: 1e-1}
_PYTORCH_AGREEMENT = {"cpu": 1e-3, "gpu": 1e-2}


def main(arguments: Sequence[str]) -> int:
    if len(arguments) > 1 or not set(_STAGES.value) <= set(STAGES):
        raise app.UsageError(f"Give flags only, and stages from {', '.join(STAGES)}.")
    machine = workers.in_fresh_process(workers.describe_machine)
    rows = [row for size in _RESOLUTIONS.value for row in _compare(Workload(int(size)), machine)]
    print(f"{machine['device']}, float32 matmul at {machine['matmul_flops'] / 1e9:,.0f} GFLOP/s\n")
    print(_table(rows))
    text = json.dumps({"machine": machine, "results": rows}, indent=1)
    if _JSON.value:
        Path(_JSON.value).write_text(text + "\n")
    else:
        print(f"\n{text}")
    for row in (disagreeing := [row for row in rows if not row["agrees"]]):
        print(f"{row['contender']} disagrees with the plain path in {row['stage']}.")
    return 1 if disagreeing else 0


def _compare(workload: Workload, machine: dict[str, Any]) -> list[dict[str, Any]]:
    setting = (machine["platform"], workload.resolution)
    sample = _SAMPLES.get(setting, _ACCELERATOR_SAMPLE)
    options = {
        "stages": _STAGES.value,
        "repeats": _REPEATS.value,
        "cold": _COLD.value,
        "torch_batch": _TORCH_BATCH.value or _TORCH_BATCHES.get(setting, 16),
    }
    expected, cases = workers.in_fresh_process(
        workers.reference_outputs, workload, sample, _STAGES.value
    )
    rows = []
    baseline: dict[str, float] = {}
    is_short = _PRECISIONS.value != ["float32"] and "finite_difference" in _STAGES.value
    peers = [workers.BASELINE, workers.BATCHED, *[workers.AUTOCAST] * is_short]
    for name in (*peers, *_PRECISIONS.value):
        own = options | {"stages": ["finite_difference"]} if name == workers.AUTOCAST else options
        measured = workers.in_fresh_process(workers.measure, name, workload, sample, cases, own)
        tolerance = _AGREEMENT.get(name) or _PYTORCH_AGREEMENT.get(machine["platform"], 1e-3)
        for stage, (rate, outputs) in measured["stages"].items():
            shared = outputs if name == workers.BASELINE else outputs[:: sample.thinning]
            error = _error(shared, expected[stage]) if stage in expected else None
            flop = _flop(workload, sample, stage)
            rows.append(
                {
                    "resolution": workload.resolution,
                    "stage": stage,
                    "contender": name,
                    "per_second": rate,
                    "ratio": rate / baseline.setdefault(stage, rate),
                    "error": error,
                    # One ReLU that tips over moves a gradient far more than it moves an output.
                    "agrees": error is None
                    or error <= tolerance * (10 if stage == "smoothgrad" else 1),
                    "queries_per_case": float(outputs.mean()) if stage == "boundary" else None,
                    "matmul_share": flop and flop * rate / machine["matmul_flops"],
                    "compile_seconds": measured["compile_seconds"],
                    "peak_gb": measured["peak_bytes"] / 1e9,
                }
            )
        print(_table([row for row in rows if row["contender"] == name]), file=sys.stderr)
    return sorted(rows, key=lambda row: STAGES.index(row["stage"]))


def _error(outputs: np.ndarray, expected: np.ndarray) -> float:
    return float(np.abs(outputs[: len(expected)] - expected).max() / np.abs(expected).max())


def _flop(workload: Workload, sample: Sample, stage: str) -> float | None:
    """The work that one item needs, whoever does it."""
    if stage == "finite_difference":
        return workload.needed_flop(workload.finite_differences(sample.every_channel).channel)
    if stage == "mining":
        return workload.needed_flop(workload.candidates(1, sample.every_candidate, 1).channel)
    return 2 * workload.needed_flop() if stage == "smoothgrad" else None


def _table(rows: list[dict[str, Any]]) -> str:
    columns = {
        "resolution": ("px", "{}"),
        "stage": ("stage", "{}"),
        "contender": ("contender", "{}"),
        "per_second": ("per second", "{:.4g}"),
        "ratio": ("ratio", "{:.1f}x"),
        "matmul_share": ("of matmul", "{:.0%}"),
        "error": ("error", "{:.0e}"),
        "queries_per_case": ("queries", "{:.1f}"),
        "compile_seconds": ("compile s", "{:.0f}"),
        "peak_gb": ("peak GB", "{:.1f}"),
    }
    cells = [[title for title, _ in columns.values()]]
    for row in rows:
        cells.append(["" if row[k] is None else f.format(row[k]) for k, (_, f) in columns.items()])
    return "\n".join(aligned(cells))


if __name__ == "__main__":
    app.run(main)
