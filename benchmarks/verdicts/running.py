"""Runs DETECT on a trial's model in one set-up, and scores what it shows."""

import itertools
import json
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq

import detect_jax as dj
from benchmarks.planted import cues
from benchmarks.repair.running import passes
from benchmarks.verdicts import preparing
from benchmarks.verdicts.preparing import Model
from benchmarks.verdicts.trials import Trial
from detect_jax.data import png

OTHER_SEEDS = 100


class Setup(NamedTuple):
    photos: bool = False
    generator: bool = False  # with a judge; both learned from the biased photos
    paper: bool = False
    exhaustive: bool = False
    black_box: bool = False
    most_photos: int | None = None


SETUPS = {
    "photos": Setup(photos=True),
    "400-photos": Setup(photos=True, most_photos=400),
    "generator": Setup(generator=True),
    "generator-and-photos": Setup(photos=True, generator=True),
    "paper": Setup(generator=True, paper=True),
    "exhaustive": Setup(generator=True, exhaustive=True),
    "black-box": Setup(generator=True, black_box=True),
}


def ran(
    trial: Trial, data: Path, folder: Path, model: Model, name: str, first_seed: int = 0
) -> Path:
    """The finished run's folder. All that the set-up does not name is at its default."""
    place = folder / "runs" / f"{model.name}-{name}{f'-{first_seed}' if first_seed else ''}"
    if not (place / "summary.json").exists():
        setup = SETUPS[name]
        settings: dict[str, Any] = {"system.model": folder / f"{model.name}.onnx"}
        if setup.photos:
            settings["data.path"] = folder / "biased.zip"
            settings["evidence.photos"] = setup.most_photos
        if setup.generator:
            settings["generator.path"] = preparing.generator(trial, data, folder)
            settings["judge.model"] = preparing.judge(folder)
        if setup.exhaustive:
            settings["exhaustive"] = True
        if setup.black_box:
            settings["system.runtime"] = "onnxruntime"
        # No finding depends on the boundary cases, nor a generator's on the mined ones.
        settings |= {"oracles": "confidence", "finding_only": True}
        settings |= {"paper": setup.paper, "first_seed": first_seed}
        if not setup.generator:
            _share_channels(place, name)
        dj.run(settings, place)
    return place


def _share_channels(place: Path, name: str) -> None:
    """They are learned from the photos alone, so a trial's runs would all learn the same."""
    runs = (place.parent.glob(f"*-{photos}-{name}/channels") for photos in ("biased", "balanced"))
    if not place.exists() and (known := next(itertools.chain(*runs), None)):
        shutil.copytree(known, place / "channels")


def level(place: Path) -> str:
    """The paper's method clears a model when most of what moves it is relevant."""
    finding = json.loads((place / "summary.json").read_text())["finding"]
    return (
        "sound"
        if "relies mostly on features that matter" in finding["headline"]
        else finding["level"]
    )


def shows_the_cue(trial: Trial, place: Path) -> bool:
    """From the first and last picture of the headline's feature."""
    rows = pq.read_table(place / "features.parquet").to_pylist()
    frames = next((row["frames"] for row in rows if row["verdict"] == "spurious"), None)
    if level(place) != "shortcut" or not frames:
        return False
    return cues.shows(trial.cue, png.read(place / frames[0]), png.read(place / frames[-1]))


def passes_replay(suite: Path, model: Path) -> bool:
    return passes(suite, model, suite.parents[1] / "replays" / f"{suite.name}-on-{model.stem}")
