"""Audits detectors, segmenters and regressions with real shortcuts, and their clean twins.

python -m benchmarks.real.tasks DATA WORKDIR [--runs FOLDER] [--only TEXT ...]

DATA is that of benchmarks.real. A second call goes on where the first stopped.
"""

from pathlib import Path
from typing import Any

import detect_jax as dj
from benchmarks.real import scoring
from benchmarks.real.arguments import parser_for
from benchmarks.real.sources import Sources
from benchmarks.real.tasks.building import built
from benchmarks.real.tasks.trials import TASK_TRIALS
from benchmarks.real.trials import Trial
from detect_jax.report.terminal import aligned


def settings_for(kind: str, trial: Trial, folder: Path) -> dict[str, Any]:
    """What a user would give. Only a regression's kind has to be named."""
    images, masks, names = folder / kind / "images", folder / kind / "masks", tuple(trial.classes)
    if kind == "detection":
        return {"data.path": folder / kind / "data.yaml", "task.class_names": names}
    if kind == "segmentation":
        return {
            "data.path": images,
            "data.masks": masks,
            "task.class_names": ("background", *names),
        }
    labels = folder / "tilts.csv"
    return {"data.path": images, "data.masks": masks, "data.labels": labels, "task.kind": kind}


def scores_by_stem(run: Path) -> dict[str, float]:
    return {Path(name).stem: score for name, score in scoring.headline_scores(run).items()}


def main() -> None:
    given = parser_for(__doc__, "TRIAL/MODEL").parse_args()
    sources, results = Sources(given.data), []
    for task in TASK_TRIALS:
        trial, folder = task.photos, given.workdir / "tasks" / task.photos.name
        names = [f"{trial.name}/{kind}-{x}" for kind in task.kinds for x in ("biased", "twin")]
        wanted = [name for name in names if any(part in name for part in given.only)]
        for model in built(task, sources, folder) if wanted else ():
            if (name := f"{trial.name}/{model.name}") not in wanted:
                continue
            if not (
                (run := (given.runs or given.workdir / "runs") / name) / "summary.json"
            ).exists():
                settings = settings_for(model.name.partition("-")[0], trial, folder)
                own = {"system.model": folder / f"{model.name}.onnx", "finding_only": True}
                dj.run(settings | own, run)
            results.append(scoring.scored(trial, model, folder, run, scores_by_stem))
    print(*aligned(scoring.model_rows(results)), "", *aligned(scoring.rate_rows(results)), sep="\n")


if __name__ == "__main__":
    main()
