"""Measures one judge, or several, against given answers: agreement, cost and time."""

from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core import files
from detect_jax.core.manifest import begin_run, finish_run
from detect_jax.core.overrides import require_set
from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import make_task, task_section
from detect_jax.core.words import listed
from detect_jax.judges import page
from detect_jax.judges.agreement import measured, read_survey
from detect_jax.judges.config import judge_section

closing_lines = page.closing_lines


def defaults() -> dict[str, Any]:
    return {
        "labels": placeholder(str),
        "task": task_section(),
        "judge": judge_section(),
        "models": placeholder(object),
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    require_set(config, "labels", "answers.csv")
    task = make_task(**config.task)
    survey = read_survey(files.existing_path(config.labels, "answer sheet"), task)
    begin_run(store, config, {}, ())
    models = listed(config.models) or [config.judge.model]
    rows = [measured(config, store, model, survey, task) for model in models]
    return finish_run(store, {"judges": rows}, page.write_judges_page)
