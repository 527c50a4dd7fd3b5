"""Repairs each shortcut model of one half's trials, from a run on photos at default settings.

python -m benchmarks.repair DATA TRIALS WORKDIR [tuning | report | blind] [TRIAL ...]

TRIALS is the work directory of benchmarks.verdicts. What it lacks is made there. Trials that are
named run whichever half they are in.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.planted.cues import UNSEEN
from benchmarks.repair.scores import compared
from benchmarks.verdicts import preparing, running
from benchmarks.verdicts.trials import TRIALS, Trial, clothing_trial
from detect_jax.report.terminal import aligned

METHODS = ("ours", "control")
# The verdicts' trials of these cues have too few shortcuts in real photos.
_MORE_CLOTHING = tuple(
    clothing_trial(kind, UNSEEN[kind], 0.98)
    for kind in ("faded colour", "sensor noise", "vignette")
)


def figure_of(trial: Trial) -> str:
    return "worst" if trial.subject == "clothing" else "swapped"


def results_of(trial: Trial, data: Path, trials: Path, work: Path) -> Iterator[dict[str, Any]]:
    folder = trials / trial.name
    for model in preparing.models(trial, data, folder):
        if (model.photos, model.truth) != ("biased", "shortcut"):
            continue
        if not (record := work / trial.name / model.network / "scores.json").exists():
            suite = running.ran(trial, data, folder, model, "photos")
            found: dict[str, Any] = {"network": model.network, "recipe": "not found"}
            if running.level(suite) == "shortcut":
                found |= compared(folder, model.network, suite, record.parent)
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(json.dumps(found))
        yield json.loads(record.read_text())


def table(results: list[tuple[Trial, dict[str, Any]]], figure: str) -> list[list[str]]:
    """Accuracy in percent, with the share of the gap to the clean twin that was won back."""
    names = ("before", "clean twin", *METHODS)
    rows, shares = [[figure, "network", "recipe", *names, "biased: ours, twin", "replay"]], []
    for trial, found in results:
        if figure_of(trial) != figure:
            continue
        rows.append([trial.name, found["network"], found["recipe"]])
        if "ours" in found:
            before, clean, *after = scores = [100 * found[name][figure] for name in names]
            shares.append(won := (np.array(after) - before) / (clean - before))
            ordinary = (f"{100 * found[name]['biased']:.1f}" for name in ("ours", "clean twin"))
            rows[-1] += [f"{x:.1f}" for x in scores[:2]]
            rows[-1] += [f"{x:.1f} ({share:.0%})" for x, share in zip(after, won, strict=True)]
            rows[-1] += [", ".join(ordinary), "passes" if found["replay"] else "fails"]
    if shares:
        rows.append(["mean", *[""] * 4, *(f"{x:.0%}" for x in np.mean(shares, axis=0))])
    return [row + [""] * (len(rows[0]) - len(row)) for row in rows]


def _half_of(trial: Trial) -> str:
    """The repair has its own split of the kinds that the verdicts were tuned on."""
    if trial.half != "tuning":
        return "blind" if trial.half == "report" else trial.half
    return "report" if any(trial.cue is cue for cue in UNSEEN.values()) else "tuning"


def main(data: str, trials: str, workdir: str, half: str = "report", *names: str) -> None:
    places = (Path(data), Path(trials), Path(workdir))
    every = TRIALS + _MORE_CLOTHING
    chosen = [x for x in every if (x.name in names if names else _half_of(x) == half)]
    results = [(x, found) for x in chosen for found in results_of(x, *places)]
    for figure in ("swapped", "worst"):
        print("", *aligned(table(results, figure)), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
