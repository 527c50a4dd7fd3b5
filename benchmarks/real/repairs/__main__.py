"""Repairs each model with a real shortcut at default settings, beside its rivals, and replays.

python -m benchmarks.real.repairs DATA WORKDIR [report | tuning] [--runs FOLDER] [--only TEXT ...]

WORKDIR is that of benchmarks.real, and what it lacks is made. A second call goes on where the first
stopped.
"""

import functools
import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import detect_jax as dj
from benchmarks.real import building
from benchmarks.real.__main__ import audit
from benchmarks.real.arguments import parser_for
from benchmarks.real.repairs import rivals
from benchmarks.real.repairs.unseen import Figures, Unseen
from benchmarks.real.sources import Sources
from benchmarks.real.trials import TRIALS, Trial
from benchmarks.real.truth import Model
from benchmarks.repair.running import control_of, passes, repaired
from detect_jax.core.files import write_json
from detect_jax.repair.config import PAPERS
from detect_jax.report.terminal import aligned
from detect_jax.suite.stored import Suite

METHODS = ("ours", "control", "paper", "JTT", "AFR", "DFR")


class Result(NamedTuple):
    trial: Trial
    network: str
    found: dict[str, Any]

    @property
    def won_back(self) -> np.ndarray:
        """[methods]: shares of the gap to the twin, where cue and label disagree."""
        before, twin, *after = (self.found[x]["disagrees"] for x in ("before", "twin", *METHODS))
        return (np.array(after) - before) / (twin - before)


def _kept(path: Path, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    if not path.exists():
        write_json(path, measure())
    return json.loads(path.read_text())


def of_rivals(kind: str, folder: Path, unseen: Unseen) -> dict[str, Figures]:
    model, again = folder / f"{kind}-biased.onnx", rivals.Retraining(kind, folder, unseen)
    return {
        "before": unseen.of_file(model),
        "twin": unseen.of_file(folder / f"{kind}-twin.onnx"),
        "JTT": again.jtt(),
        "AFR": again.afr(),
        "DFR": rivals.dfr(model, unseen),
    }


def of_ours(model: Path, suite: Path, place: Path, unseen: Unseen) -> dict[str, Any]:
    """Where nothing is offered, the user keeps the model that they had."""
    if dj.load_run(suite).summary["finding"]["level"] != "shortcut":
        return dict.fromkeys(METHODS[:3], unseen.of_file(model)) | {"recipe": "not found"}
    ours, paper = repaired(suite, place / "ours"), model
    if len(Suite.open(suite).shortcut_cases):  # the paper's recipe needs edits
        paper = place / "paper" / repaired(suite, place / "paper", **PAPERS)["model"]
    file = place / "ours" / ours["model"] if ours["model"] else model
    return {
        "recipe": ours["recipe"] if ours["model"] else "no gain",
        "ours": unseen.of_file(file),
        "control": unseen.of_file(control_of(model, place / "ours")),
        "paper": unseen.of_file(paper),
        "passes": passes(suite, file, place / "replay"),
    }


def results_of(trial: Trial, models: list[Model], work: Path, runs: Path) -> Iterator[Result]:
    folder = work / "trials" / trial.name
    for model in (each for each in models if each.truth == "shortcut"):
        kind, path = model.name.partition("-")[0], folder / f"{model.name}.onnx"
        audit(folder / "biased.zip", path, suite := runs / trial.name / model.name)
        place, unseen = work / "repairs" / trial.name / kind, Unseen(trial, model, folder)
        theirs = functools.partial(of_rivals, kind, folder, unseen)
        ours = functools.partial(of_ours, path, suite, place, unseen)
        found = _kept(place / "rivals.json", theirs) | _kept(place / "ours.json", ours)
        if "passes" in found:
            found["replays"] = [
                (x.truth, passes(suite, folder / f"{x.name}.onnx", place / f"replay-{x.name}"))
                for x in models
                if x.truth != "neither"
            ]
        yield Result(trial, kind, found)


def rows_of(results: list[Result]) -> list[list[str]]:
    """Accuracy in percent where cue and label disagree, with the share of the gap won back."""
    rows = [
        ["trial", "network", "recipe", "before", "twin", *METHODS, "ordinary: ours, twin", "replay"]
    ]
    for each in results:
        found = each.found
        cells = [f"{100 * found[x]['disagrees']:.0f}" for x in ("before", "twin", *METHODS)]
        cells[2:] = [
            f"{x} ({share:.0%})" for x, share in zip(cells[2:], each.won_back, strict=True)
        ]
        ordinary = ", ".join(f"{100 * found[x]['ordinary']:.0f}" for x in ("ours", "twin"))
        replay = {True: "passes", False: "fails", None: ""}[found.get("passes")]
        rows.append([each.trial.name, each.network, found["recipe"], *cells, ordinary, replay])
    for kind, only_found in itertools.product(("pasted", "selected"), (False, True)):
        own = [
            x for x in results if x.trial.kind == kind and ("passes" in x.found or not only_found)
        ]
        if own:
            shares = (f"{x:.0%}" for x in np.mean([x.won_back for x in own], axis=0))
            rows.append(
                [f"mean, {kind}", "found" if only_found else "all", *[""] * 3, *shares, "", ""]
            )
    return rows


def main() -> None:
    given = parser_for(__doc__, "TRIAL").parse_args()
    sources, results = Sources(given.data), list[Result]()
    for trial in TRIALS:
        if (
            trial.half == given.half
            and trial.has_twins
            and any(x in trial.name for x in given.only)
        ):
            models = building.built(trial, sources, given.workdir / "trials" / trial.name)
            results += results_of(
                trial, models, given.workdir, given.runs or given.workdir / "runs"
            )
    print(*aligned(rows_of(results)), sep="\n")
    replays = [each for result in results for each in result.found.get("replays", ())]
    for truth, outcome, wanted in (("shortcut", "fail", False), ("clean", "pass", True)):
        own = [passed == wanted for kind, passed in replays if kind == truth]
        print(
            f"{sum(own)} of {len(own)} {truth} models {outcome} a replay of their trial's suites."
        )


if __name__ == "__main__":
    main()
