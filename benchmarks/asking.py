"""Whole runs at the defaults beside their baselines, with the time that each dry run foresaw.

python -m benchmarks.asking gradients black_box      # on the demo's weights
python -m benchmarks.asking gradients --set=classifier=clean
python -m benchmarks.asking gradients --resnet18     # these two need the extra `oracles`
python -m benchmarks.asking onnx

Each run has a fresh process, and finds its programs in the compilation cache, where its dry run
or an earlier repeat has left them. Times leave out Python's imports.
"""

import json
import logging.handlers
import re
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import detect_jax as dj
from benchmarks.resnets import PORT, resnet18_student, resnet50_files
from benchmarks.workers import describe_machine, in_fresh_process
from benchmarks.workloads import MEAN, MODEL_SIZE, STD
from detect_jax import registry
from detect_jax.methods.detect import page

_SET = flags.DEFINE_multi_string("set", [], "KEY=VALUE for every run. Values may be JSON.")
_REPEATS = flags.DEFINE_integer("repeats", 1, "The contenders take turns this many times.")
_DRY = flags.DEFINE_bool("dry_run", True, "Whether each run follows its dry run.")
_RESNET18 = flags.DEFINE_bool(
    "resnet18", False, "Tests a ResNet-18 that imitates the demo's model."
)

Settings = dict[str, Any]
_BLACK_BOX = {"screening.method": "finite_difference"}
# The baseline comes first.
COMPARISONS: dict[str, dict[str, Settings]] = {
    "gradients": {"paper": {"paper": True}, "default": {}},
    "black_box": {"exhaustive": _BLACK_BOX | {"exhaustive": True}, "default": _BLACK_BOX},
    "exhaustive": {"exhaustive": {"exhaustive": True}, "default": {}},
    "default": {"default": {}},
}
_SECONDS = {"s": 1, "min": 60, "h": 3600}


def foreseen(settings: Settings, workdir: str) -> list[float]:
    """The seconds that the dry run prints."""
    said = "\n".join(registry.dry_run(registry.resolved(settings), workdir))
    return [float(n) * _SECONDS[unit] for n, unit in re.findall(r"about (\S+) (s|min|h)\b", said)]


def timed(settings: Settings, workdir: str) -> tuple[float, float, float, dict[str, Any]]:
    """Seconds until a report shows the finding, until the end, and of the CPU; and the summary."""
    registry.module_of("detect")
    page.logger.setLevel(logging.INFO)
    page.logger.addHandler(notes := logging.handlers.BufferingHandler(100))
    started, used = time.time(), time.process_time()
    summary, ended = dj.run(settings, workdir), time.time()
    found = min((note.created for note in notes.buffer), default=ended)
    return found - started, ended - started, time.process_time() - used, summary


def compare(contenders: dict[str, Settings], repeats: int, dry: bool) -> None:
    """Ratios are of each contender's least figures."""
    costs: dict[str, list[tuple[float, ...]]] = {name: [] for name in contenders}
    for name, settings in list(contenders.items()) * repeats:
        with tempfile.TemporaryDirectory() as workdir:
            guesses = in_fresh_process(foreseen, settings, workdir) if dry else []
            found, seconds, used, summary = in_fresh_process(timed, settings, workdir)
        costs[name].append((found, seconds, used, summary["queries"]))
        times = f"finding at {found:.1f} s of {seconds:.1f} s, {used:.1f} CPU s"
        print(f"{name}: {times}, {_figures(summary)}", flush=True)
        if guesses:
            (guess,) = guesses
            print(f"  its dry run said {guess:.0f} s: {guess / seconds:.2f} of that", flush=True)
    first, *others = costs
    for name in others:
        ratios = np.min(costs[first], axis=0) / np.min(costs[name], axis=0)
        said = "finding {:.2f}, time {:.2f}, CPU time {:.2f}, queries {:.2f}".format(*ratios)
        print(f"{first} / {name}: {said}")


def _figures(summary: dict[str, Any]) -> str:
    stages = ", ".join(f"{k} {v['queries']}" for k, v in summary["stages"].items() if v["queries"])
    cases = [summary[oracle]["cases"] for oracle in ("confidence", "misclassification")]
    return (
        f"{summary['queries']} queries ({stages})\n  {summary['finding']['level']}: "
        f"{summary['finding']['headline']} R_relevance {summary['r_relevance'] or 0:.2f}; "
        f"{cases[0]} confidence and {cases[1]} boundary cases"
    )


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return text


def _resnet50_runs(folder: Path) -> dict[str, Settings]:
    small = {"seeds": 8, "task.target": 0, "evidence": {"swaps": 16, "suspects": 4}}
    reading = {"size": MODEL_SIZE, "mean": MEAN, "std": STD, "returns": "logits"}
    models = in_fresh_process(resnet50_files, folder)
    (weights, options), (graph, _) = models[PORT], models["ONNX, any batch"]
    return {
        "ONNX": small | {"system": reading, "system.model": graph},
        PORT: small | {"system": reading | options, "system.model": weights},
    }


def main(arguments: list[str]) -> None:
    given = {key: _value(text) for key, _, text in (each.partition("=") for each in _SET.value)}
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        if _RESNET18.value:
            given["system.model"] = in_fresh_process(resnet18_student, Path(folder))
        for name in arguments[1:] or ("gradients", "black_box"):
            runs = _resnet50_runs(Path(folder)) if name == "onnx" else COMPARISONS[name]
            whole = {each: {"experiment": "demo"} | given | own for each, own in runs.items()}
            compare(whole, _REPEATS.value, _DRY.value)


if __name__ == "__main__":
    app.run(main)
