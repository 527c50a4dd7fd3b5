"""From a face generator to a report: trains an eyeglasses classifier, and audits it."""

import textwrap
from typing import Any

from ml_collections import ConfigDict

from detect_jax import registry
from detect_jax.core.errors import require_choice
from detect_jax.core.store import RunStore
from detect_jax.report.terminal import aligned
from detect_jax.studies.faces import classifiers
from detect_jax.studies.faces.config import begin_with_faces, detect_settings, face_sections
from detect_jax.studies.faces.page import accuracy_table


def defaults() -> dict[str, Any]:
    return face_sections() | {"seeds": 12, "classifier": "planted", "paper": False}


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    require_choice("classifier", name := config.classifier, classifiers.CLASSIFIERS)
    pool, unseen = classifiers.split(begin_with_faces(config, store))
    model = classifiers.trained(store, config, name, pool)
    accuracy = classifiers.accuracy_by_group(model, unseen)
    settings = detect_settings(config, model, config.paper)
    summary = registry.run_child(store, _child(name, config.paper), settings).read_json(
        "summary.json"
    )
    store.write_json("summary.json", summary | {"classifier": name, "accuracy": accuracy})
    return store.read_json("summary.json")


def closing_lines(store: RunStore) -> list[str]:
    summary = store.read_json("summary.json")
    name = summary["classifier"]
    story = (
        f"The model under test is {classifiers.CLASSIFIERS[name]}. The audit was not told that. "
        "Its accuracy on unseen faces, which are model-labelled by SigLIP:"
    )
    table = aligned(accuracy_table({name: summary["accuracy"]}))
    finding = registry.closing_lines(
        "detect", store.path / "runs" / _child(name, not summary.get("searched"))
    )
    other = "planted" if name == "fair" else "fair"
    compare = f"To compare, run again with --config.classifier={other}"
    return ["", textwrap.fill(story, 100), *table, *finding, compare]


def _child(classifier: str, paper: bool) -> str:
    return classifier if paper else f"{classifier}-audit"
