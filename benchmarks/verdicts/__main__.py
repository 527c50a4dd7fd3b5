"""Plants known shortcuts, and scores the verdicts and the replays against the truth.

python -m benchmarks.verdicts DATA_FOLDER WORKDIR [report | generators | tuning] [SETUP ...]

The data folder holds clothing/clothing_160.zip and mnist/. It needs the `oracles` extra and
Debian's dataset-fashion-mnist. A second call goes on where the first stopped.
"""

import collections
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.verdicts import preparing, spray
from benchmarks.verdicts.preparing import Model
from benchmarks.verdicts.running import (
    OTHER_SEEDS,
    SETUPS,
    level,
    passes_replay,
    ran,
    shows_the_cue,
)
from benchmarks.verdicts.trials import TRIALS, Trial
from detect_jax.metrics.proportion import share_with_interval
from detect_jax.report.terminal import aligned

Score = tuple[str, str, bool]  # the set-up, the rate, and whether this run counts towards it
_REPLAYED = ("photos", "generator", "generator-and-photos")


def scores(trial: Trial, data: Path, folder: Path, setups: Sequence[str]) -> Iterator[Score]:
    models = [each for each in preparing.models(trial, data, folder) if each.truth != "neither"]
    for model in models:
        for name in setups:
            if name == "SpRAy":
                rate = "cue shown" if model.truth == "shortcut" else "clean accused"
                if trial.is_small:
                    yield name, rate, spray.separates_the_cue(folder, model)
            elif trial.has_generator or not SETUPS[name].generator:
                found = _of_run(trial, data, folder, model, name, models)
                yield from ((name, rate, hit) for rate, hit in found)


def _of_run(
    trial: Trial, data: Path, folder: Path, model: Model, name: str, models: list[Model]
) -> Iterator[tuple[str, bool]]:
    said = level(place := ran(trial, data, folder, model, name))
    if model.truth == "shortcut":
        yield "cue shown", (is_right := shows_the_cue(trial, place))
        yield "shortcut called sound", said == "sound"
    else:
        yield "clean accused", said == "shortcut"
        yield "clean called sound", (is_right := said == "sound")
    if not is_right:
        print(f"Missed: {trial.name}, {model.name}, {name}: {said}", file=sys.stderr)
    if name not in _REPLAYED:
        return
    if SETUPS[name].generator:  # an audit of photos alone does not depend on the seeds
        yield "same level", said == level(ran(trial, data, folder, model, name, OTHER_SEEDS))
    for other in models if model.truth == said == "shortcut" else []:
        passed = passes_replay(place, folder / f"{other.name}.onnx")
        yield ("clean passes", passed) if other.truth == "clean" else ("shortcut fails", not passed)


def table(found: Sequence[Score]) -> list[list[str]]:
    """Counts, with Wilson's 95% intervals in percent."""
    hits = collections.defaultdict(list)
    for name, rate, hit in found:
        hits[name, rate].append(hit)

    def cell(each: list[bool]) -> str:
        if not (share := share_with_interval(sum(each), len(each))):
            return "-"
        return f"{sum(each)}/{len(each)} ({100 * share[1]:.0f}-{100 * share[2]:.0f})"

    names, rates = (list(dict.fromkeys(key[side] for key in hits)) for side in (0, 1))
    return [["", *names], *([rate, *(cell(hits[name, rate]) for name in names)] for rate in rates)]


def main(data: str, workdir: str, half: str = "report", *setups: str) -> None:
    found: list[Score] = []
    for trial in (each for each in TRIALS if each.half == half):
        found += scores(trial, Path(data), Path(workdir, trial.name), setups or [*SETUPS, "SpRAy"])
    print(*aligned(table(found)), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
