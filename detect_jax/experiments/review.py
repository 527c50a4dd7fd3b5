"""Human review of the run in the work directory: exports its cases, or takes corrections in."""

from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax import registry
from detect_jax.core import files, overrides
from detect_jax.core.errors import InputError
from detect_jax.core.store import RunStore
from detect_jax.suite import review


def defaults() -> dict[str, Any]:
    return {"verdicts": placeholder(str)}


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    stored = store.manifest()["config"]
    if not config.verdicts:
        review.export(store)
        return store.read_json("summary.json")
    review.store_corrections(store, files.existing_path(config.verdicts, "sheet"))
    experiment = registry.module_of(stored["experiment"])
    if (again := overrides.restored(stored, experiment.defaults())) is None:
        raise InputError(
            "The corrections are stored. The run was given its models as Python objects, so call "
            "dj.run with them again to rebuild the report."
        )
    return experiment.run(again, store)


def closing_lines(store: RunStore) -> list[str]:
    name = store.manifest()["config"]["experiment"]
    columns = "columns verdict and" if name in ("detect", "demo") else "column"
    return [
        *registry.closing_lines("detect" if name == "demo" else name, store.path),
        "",
        f"To review, look at {store.path / 'review.html'}, and correct the {columns}",
        f"label in {store.path / review.SHEET}. Give that file in --config.verdicts.",
    ]
