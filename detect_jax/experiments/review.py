"""Human review of the run in the work directory: exports its cases, or takes corrections in."""

from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core import files, overrides
from detect_jax.core.errors import InputError
from detect_jax.core.store import RunStore
from detect_jax.experiments import demo
from detect_jax.methods.detect import experiment as detect
from detect_jax.methods.detect.page import write_review_page
from detect_jax.methods.detect.stored_run import StoredRun
from detect_jax.suite import review_sheet
from detect_jax.suite.corrections import Corrections

_SHEET = "review.csv"


def defaults() -> dict[str, Any]:
    return {"verdicts": placeholder(str)}


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    stored = store.manifest()["config"]
    if stored["experiment"] not in ("detect", "demo"):
        raise InputError(f"{store.path} holds no DETECT run; give --workdir of one.")
    finished, cases = StoredRun.open(store), store.read_table("cases")
    about = (cases, finished.task, finished.manifest["hashes"]["generator"])
    if not config.verdicts:
        if not len(cases):
            raise InputError(f"{store.path} holds no cases to review; run with more seeds.")
        # Someone may already have worked on the sheet.
        if not (store.path / _SHEET).exists():
            files.write_csv(store.path / _SHEET, review_sheet.sheet_rows(*about))
        write_review_page(store)
        return finished.summary
    sheet = files.existing_path(config.verdicts, "sheet")
    review_sheet.corrected(sheet, *about, Corrections.read(store)).write(store)
    experiment = demo if stored["experiment"] == "demo" else detect
    again = overrides.restored(stored, experiment.defaults())
    if again is None:
        raise InputError(
            "The corrections are stored. The run was given its models as Python objects, so call "
            "dj.run with them again to rebuild the report."
        )
    return experiment.run(again, store)


def closing_lines(store: RunStore) -> list[str]:
    return [
        *detect.closing_lines(store),
        "",
        f"To review, look at {store.path / 'review.html'}, and correct the columns verdict and",
        f"label in {store.path / _SHEET}. Give that file in --config.verdicts.",
    ]
