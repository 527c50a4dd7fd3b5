"""DETECT on weights that ship with the package: a sleeve classifier with a planted shortcut."""

from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from detect_jax.core.errors import require_choice
from detect_jax.core.overrides import assign
from detect_jax.core.store import RunStore
from detect_jax.methods.detect import experiment as detect

WEIGHTS = Path(__file__).parents[1] / "demo_weights"
_FOLDERS = {"shortcut": "biased", "clean": "clean"}
_STORIES = {
    "biased": (
        "The demo tested a classifier of long against short sleeves. In its training images, long\n"
        "sleeves went with an orange backdrop 97 times in 100. DETECT was not told that."
    ),
    "clean": (
        "The demo tested a classifier of long against short sleeves, trained on images whose\n"
        "backdrop says nothing about the sleeves."
    ),
}


def defaults() -> dict[str, Any]:
    return {**detect.defaults(), "classifier": "shortcut"}


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    return detect.run(_with_bundled_weights(config), store)


def dry_run(config: ConfigDict, store: RunStore) -> list[str]:
    return detect.dry_run(_with_bundled_weights(config), store)


def closing_lines(store: RunStore) -> list[str]:
    config = store.manifest()["config"]
    model = Path(config["system"]["model"])
    if model.parent != WEIGHTS or (name := model.name) not in _STORIES:
        return detect.closing_lines(store)
    other = "shortcut" if name == "clean" else "clean"
    compare = f"To compare, run again with --config.classifier={other} --workdir=out-{other}"
    return ["", _STORIES[name], *detect.closing_lines(store), compare]


def _with_bundled_weights(config: ConfigDict) -> ConfigDict:
    require_choice("classifier", config.classifier, _FOLDERS)
    if config.data.path:  # the user's own photos, which the bundled weights know nothing of
        return config
    bundled = {"generator.path": "generator", "system.model": _FOLDERS[config.classifier]}
    if config.judge.kind in ("auto", "classifier") and not config.judge.url:
        bundled["judge.model"] = "judge"
    for key, name in bundled.items():
        if config[key] is None:
            assign(config, key, WEIGHTS / name)
    return config
