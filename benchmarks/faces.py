"""Audits the eyeglasses classifiers on two ranges of seeds, and repairs the planted one.

python -m benchmarks.faces WORKDIR

WORKDIR is that of `--config=faces`, or a new one. A second call goes on where the first stopped.
"""

import sys
from pathlib import Path

import detect_jax as dj
from detect_jax.core.store import RunStore
from detect_jax.report.terminal import aligned
from detect_jax.studies.faces import classifiers
from detect_jax.studies.faces.config import begin_with_faces, detect_settings
from detect_jax.studies.faces.page import accuracy_table

_FIRST_SEEDS = (400, 500)


def main(workdir: str) -> None:
    config, store = dj.default_config("faces"), RunStore(workdir)
    pool, unseen = classifiers.split(begin_with_faces(config, store))
    models = {name: classifiers.trained(store, config, name, pool) for name in ("planted", "fair")}
    for first in _FIRST_SEEDS:
        for name, model in models.items():
            settings = detect_settings(config, model, paper=False) | {"finding_only": True}
            run = _finished(settings | {"first_seed": first}, Path(workdir, f"{name}-{first}"))
            print(f"{name}, from seed {first}: {run.finding.level}. {run.finding.headline}")
            for each in run.features.to_pylist():
                print(f"  {each['verdict']}: {each['description']}, {each['effect']:.2f}")
    photos = classifiers.data_section(store, "planted", classifiers.training_faces(pool, True))
    for first in _FIRST_SEEDS:
        suite = {"suite": Path(workdir, f"planted-{first}"), "data": photos, "retest_seeds": 0}
        run = _finished({"experiment": "repair", **suite}, Path(workdir, f"repair-{first}"))
        print(f"The repair from seed {first}: {run.summary['outcome']}")
        if run.summary["model"]:
            models[f"repaired, {first}"] = run.path / run.summary["model"]
    accuracies = {name: classifiers.accuracy_by_group(x, unseen) for name, x in models.items()}
    print(*aligned(accuracy_table(accuracies)), sep="\n")


def _finished(settings: dict, folder: Path) -> dj.Run:
    if not (folder / "summary.json").exists():
        dj.run(settings, folder)
    return dj.load_run(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
