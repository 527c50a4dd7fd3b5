"""The command that most likely follows a finished run, ready to paste."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detect_jax import registry
from detect_jax.core import overrides
from detect_jax.core.store import RunStore, flattened
from detect_jax.experiments.demo import WEIGHTS
from detect_jax.runs import Run

Step = tuple[str, list[str]]  # what for, and the arguments


def next_lines(store: RunStore, experiment: str, arguments: Sequence[str]) -> list[str]:
    """After `arguments` ran `experiment`. Capitals stand for files that only the user has."""
    is_launched = Path(sys.argv[0]).name == "launch.py"
    program = ["python", sys.argv[0]] if is_launched else ["detect-jax"]
    if (step := _step(store, experiment, list(arguments))) is None:
        return []
    return ["", f"Next, {step[0]}:", f"  {shlex.join([*program, *step[1]])}"]


def _step(store: RunStore, experiment: str, arguments: list[str]) -> Step | None:
    run, stored, here = Run(store), flattened(store.manifest()["config"]), _shortest(store.path)
    is_bundled = experiment == "demo" and Path(stored["system.model"]).parent == WEIGHTS
    if is_bundled or experiment == "faces":
        own = {"data.path": "PHOTOS", "system.model": "MODEL.onnx"}
        return "test your own model", _command("detect", "mine", own)
    if experiment == "train_classifier":
        made = {"system.model": f"{here}/classifier", **_data(stored)}
        return "test it", _command("detect", f"{here}-test", made)
    if experiment == "example":
        made = {"data.path": f"{here}/photos", "system.model": f"{here}/classifier"}
        return "audit it", _command("detect", "out", made)
    if experiment == "train_generator":
        made = {"generator.path": f"{here}/generator", "system.model": "MODEL.onnx"}
        return "test a model with it", _command("detect", f"{here}-test", made)
    if experiment == "repair" and (model := run.summary.get("model")):
        if model.endswith(("/state_dict.pt", "/state.safetensors")):  # only its module can load it
            return None
        settings = {"suite": stored["suite"], "system.model": f"{here}/{model}"}
        settings |= _preprocessing(RunStore(stored["suite"]))
        return "replay the suite on it, as CI would", _command("replay", f"{here}-check", settings)
    if experiment == "selection" and "faults" not in run.summary:
        return "fill in to_label.csv, and run this again", arguments
    if experiment == "review" and not any("config.verdicts" in each for each in arguments):
        sheet = {"verdicts": f"{here}/review.csv"}
        return "mark the page, or correct the sheet and give it back", _command(
            "review", here, sheet
        )
    if not (store.path / "cases.parquet").exists():
        return None
    # More seeds settle only the paper's votes. An audit's finding names its own mend.
    is_audited = (store.path / "shortcut_cases.parquet").exists()
    lacks_seeds = not (is_audited or run.summary.get("enough_evidence"))
    if run.finding["level"] == "unsure" and lacks_seeds and experiment != "review":
        kept = [each for each in arguments if not each.startswith("--config.seeds=")]
        return "extend the run", [*kept, f"--config.seeds={max(2 * stored['seeds'], 32)}"]
    return _use_of_cases(run, stored, here, is_audited)


def _use_of_cases(run: Run, stored: dict[str, Any], here: str, is_audited: bool) -> Step | None:
    if run.finding["level"] == "shortcut":
        data = _data(stored) | {"data.path": stored.get("data.path") or "TRAINING_IMAGES"}
        purpose = "check the features in the report, and repair the model"
        return purpose, _command("repair", f"{here}-repair", {"suite": here, **data})
    is_labelled = run.cases["label"].null_count < len(run.cases) and not is_audited
    if is_labelled or (run.finding["level"] == "sound" and (run.path / "checks.parquet").exists()):
        settings = {"suite": here, "system.model": "NEW_MODEL.onnx"}
        return "hold a later model to this run", _command("replay", f"{here}-check", settings)
    if is_audited and "unknown" in run.features["verdict"].to_pylist():
        purpose = "give your verdict in the report, save it, and apply it"
        return purpose, _command("review", here, {"verdicts": "MARKS.json"})
    if is_audited and not run.summary.get("dataset"):
        settings = {"generator.path": stored["generator.path"], "data.path": "PHOTOS"}
        settings |= {key: x for key, x in stored.items() if key.startswith(("system.", "task."))}
        return "add labelled photos", _command("detect", f"{here}-photos", settings)
    if is_audited:  # the finding names what is missing, and no command mends that
        return None
    return ("judge the cases yourself", _command("review", here, {})) if len(run.cases) else None


def _data(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in stored.items() if key.startswith("data.")}


def _preprocessing(suite: RunStore) -> dict[str, Any]:
    section = flattened({"system": suite.manifest()["config"]["system"]})
    return {key: value for key, value in section.items() if key != "system.model"}


def _command(experiment: str, workdir: str, settings: dict[str, Any]) -> list[str]:
    defaults = overrides.settings_in(registry.default_config(experiment))
    changed = {key: value for key, value in settings.items() if value not in (None, defaults[key])}
    flags = [f"--config.{key}={overrides.as_text(value)}" for key, value in changed.items()]
    return [f"--config={experiment}", f"--workdir={workdir}", *flags]


def _shortest(path: Path) -> str:
    is_below = path.is_relative_to(Path.cwd()) and path != Path.cwd()
    return os.path.relpath(path) if is_below else str(path)
