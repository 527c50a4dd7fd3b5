"""Measures one judge, or several, against given answers: agreement, cost and time."""

import hashlib
import time
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core import files, overrides
from detect_jax.core.errors import InputError
from detect_jax.core.manifest import begin_run
from detect_jax.core.overrides import model_name, require_set
from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import make_task, task_section
from detect_jax.core.words import listed
from detect_jax.judges import agreement
from detect_jax.judges import config as judge
from detect_jax.judges.page import table_of, write_judges_page
from detect_jax.report.terminal import aligned

_SAMPLES = 16


def defaults() -> dict[str, Any]:
    return {
        "labels": placeholder(str),
        "task": task_section(),
        "judge": judge.judge_section(),
        "models": placeholder(object),
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    require_set(config, "labels", "answers.csv")
    task = make_task(**config.task)
    survey = agreement.read_survey(files.existing_path(config.labels, "answer sheet"), task)
    samples = survey.images([item.image for item in list(survey.answers)[:_SAMPLES]])
    begin_run(store, config, {}, ())
    rows = []
    for model in listed(config.models) or [config.judge.model]:
        overrides.assign(config, "judge.model", model)
        judge.check_judge(config)
        # Each judge's calls are kept, and so counted, apart.
        settings = repr(
            [overrides.jsonable(config.judge[k]) for k in ("kind", "model", "mode", "task")]
        )
        calls = RunStore(store.path / "judges" / hashlib.sha256(settings.encode()).hexdigest()[:12])
        if (chosen := judge.judge_from(config, calls, samples)) is None:
            raise InputError("There is no judge to measure; set judge.kind and judge.model.")
        started = time.perf_counter()
        said = agreement.ask(chosen.judge, survey)
        spent = {"seconds": time.perf_counter() - started, "cost": 0.0}
        usage = judge.judge_usage(config.judge, calls)
        rows.append(
            {
                "judge": model_name(model) if model else config.judge.kind,
                "questions": agreement.agreement(survey, said, task),
                "seconds_each": (usage or spent)["seconds"] / len(said),
                "cost_each": (usage or spent)["cost"] / len(said),
                "usage": usage,
            }
        )
    store.write_json("summary.json", {"judges": rows})
    write_judges_page(store, rows)
    return store.read_json("summary.json")


def closing_lines(store: RunStore) -> list[str]:
    table = table_of(store.read_json("summary.json")["judges"])
    return ["", *aligned(table), f"Report: {store.path / 'report.html'}"]
