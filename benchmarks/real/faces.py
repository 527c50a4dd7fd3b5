"""Audits the CelebA classifiers and their twins with a face generator beside the photos.

python -m benchmarks.real.faces DATA WORKDIR [FIRST_SEED ...]

It needs `random-face`, and what `benchmarks.real` needs. A second call goes on where the first
stopped. A run's report shows CelebA's faces, which may not be published.
"""

import argparse
import itertools
from pathlib import Path

import detect_jax as dj
from benchmarks.real import building, scoring
from benchmarks.real.sources import Sources
from benchmarks.real.trials import TRIALS
from detect_jax.report.terminal import aligned
from detect_jax.studies.faces.config import installed_generator

_TRIALS = ("smile-sex", "mouth-blond", "mouth-fringe", "mouth-eyeglasses")
_MODELS = ("resnet-biased", "resnet-twin")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "workdir"):
        parser.add_argument(name, type=Path)
    parser.add_argument("first_seeds", type=int, nargs="*", default=[2000, 3000])
    given = parser.parse_args()
    rows = [["first seed", "trial", "model", "level", "named", "edit", "source", "headline"]]
    for first, trial in itertools.product(given.first_seeds, TRIALS):
        folder = given.workdir / "trials" / trial.name
        models = building.built(trial, Sources(given.data), folder) if trial.name in _TRIALS else ()
        for model in (each for each in models if each.name in _MODELS):
            run = given.workdir / "faces" / f"{trial.name}-{model.name}-{first}"
            if not (run / "summary.json").exists():
                files = {
                    "data.path": folder / "biased.zip",
                    "generator.path": installed_generator(),
                }
                files["system.model"] = folder / f"{model.name}.onnx"
                dj.run(files | {"first_seed": first, "finding_only": True}, run)
            result, lead = scoring.scored(trial, model, folder, run), dj.load_run(run).features[:1]
            edited, source = (lead[name][0].as_py() for name in ("edited", "source"))
            effect = "{value:.2f} ({low:.2f} to {high:.2f})".format(**edited) if edited else "-"
            found = (result.level, "yes" * result.named, effect, source, result.headline)
            rows.append([str(first), trial.name, model.name, *found])
    print(*aligned(rows), sep="\n")


if __name__ == "__main__":
    main()
