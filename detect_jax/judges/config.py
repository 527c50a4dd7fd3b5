"""The `judge` section, and the judge that it describes."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.checkpoints.model_folder import weights_in
from detect_jax.core.errors import InputError, require_choice, require_positive
from detect_jax.core.files import file_hash
from detect_jax.core.http_client import JsonClient, require_plain_url
from detect_jax.core.overrides import assign, require_set
from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import make_task
from detect_jax.core.words import listed
from detect_jax.judges import endpoint, siglip
from detect_jax.judges.answer_cache import AnswerCache
from detect_jax.judges.base import Judge
from detect_jax.judges.chat import Chat
from detect_jax.judges.language import QUESTIONS, LanguageJudge, SingleImageJudge
from detect_jax.judges.question import question_for
from detect_jax.judges.reference import reference_judge
from detect_jax.models.weights import fingerprint
from detect_jax.systems.config import TRANSPORT_OPTIONS, system_from, system_section
from detect_jax.systems.system import System, system_fingerprint

# These leave the stored answers valid. The judge itself is compared by its identity.
MUTABLE_KEYS = (
    *(f"judge.{key}" for key in ("kind", "model", "url", "concurrency", "max_calls", "vocabulary")),
    *(f"judge.{key}" for key in ("input_price", "output_price", *TRANSPORT_OPTIONS)),
    *("judge.max_tokens", "judge.structured_output"),
)
_MODES = ("compare", "single")
_TIMEOUT, _RETRIES = 120.0, 5


def judge_section() -> dict[str, Any]:
    return {
        "kind": "auto",
        **system_section(),
        "target": placeholder(object),
        "threshold": 0.4,
        "min_margin": placeholder(float),
        "task": placeholder(str),
        "prompts": placeholder(object),
        "vocabulary": placeholder(object),
        "url": placeholder(str),
        "mode": "compare",
        "question": placeholder(str),
        "concurrency": 4,
        "max_calls": placeholder(int),
        "max_tokens": placeholder(int),
        "structured_output": True,
        "temperature": placeholder(float),
        "input_price": 0.0,
        "output_price": 0.0,
    }


@dataclasses.dataclass(frozen=True)
class ConfiguredJudge:
    judge: Judge
    identity: str


def judge_kind(section: ConfigDict) -> str:
    require_choice("judge.kind", section.kind, ("auto", "classifier", "endpoint", "siglip", "none"))
    if section.kind != "auto":
        return section.kind
    if section.url:
        return "endpoint"
    if section.model is None and section.task:
        raise InputError("judge.task needs a judge; set judge.kind=siglip, or judge.url.")
    return "none" if section.model is None else "classifier"


def check_judge(config: ConfigDict) -> None:
    """What can be refused before any weights load."""
    section, kind = config.judge, judge_kind(config.judge)
    require_positive("judge.threshold", section.threshold)
    if kind == "classifier":
        require_set(config, "judge.model", "judge.onnx")
    if section.question is not None and kind != "none":
        require_choice("judge.question", section.question, QUESTIONS)
        if (kind, section.mode) != ("endpoint", "compare"):
            raise InputError(
                "judge.question is put to a model at judge.url that compares images, and this "
                "judge sees each image alone. Leave judge.question out."
            )
    if section.url:
        require_plain_url(section.url, endpoint.KEY_VARIABLE)
    if kind == "endpoint":
        require_set(config, "judge.url", "http://HOST:PORT/v1")
        require_set(config, "judge.model", "NAME")
        require_choice("judge.mode", section.mode, _MODES)
        require_positive("judge.concurrency", section.concurrency)
        if section.max_tokens is not None:
            require_positive("judge.max_tokens", section.max_tokens)


def judge_from(
    config: ConfigDict, store: RunStore, samples: np.ndarray, tested: System | None = None
) -> ConfiguredJudge | None:
    """A classifier is tried on `samples`, beside the model `tested`. No server is asked yet."""
    section, kind = config.judge, judge_kind(config.judge)
    if kind == "none":
        return None
    own_target = {"target": section.target} if section.target is not None else {}
    task, cache = make_task(**{**config.task, **own_target}), AnswerCache(store.path)
    if kind == "classifier":
        system = system_from(section)
        judge = reference_judge(system, task, section, samples, tested)
        return ConfiguredJudge(judge, system_fingerprint(system, samples.shape[1:]))
    question, name = question_for(task, section.task), str(section.model or siglip.DEFAULT_MODEL)
    identity = fingerprint((), f"{name} {question}")
    if kind == "endpoint" and section.mode == "single":
        return ConfiguredJudge(SingleImageJudge(_chat(section, cache), question), identity)
    if kind == "endpoint":
        if section.question is None:
            assign(config, "judge.question", "presence" if config.get("paper") else "change")
        comparing = LanguageJudge(_chat(section, cache), question, section.question)
        return ConfiguredJudge(comparing, identity)
    prompts, phrases = [str(text) for text in listed(section.prompts)], listed(section.vocabulary)
    grouped = all(isinstance(each, list | tuple) for each in phrases)
    vocabulary = [list(map(str, group)) for group in (phrases if grouped else [phrases]) if group]
    margin = 1.0 if section.min_margin is None else section.min_margin
    embedder = siglip.Embedder(name, cache)
    if weights := weights_in(Path(name)):  # a folder may move
        identity = fingerprint((), f"{file_hash(weights)} {question}")
    return ConfiguredJudge(
        siglip.SiglipJudge(embedder, question, prompts, vocabulary, section.threshold, margin),
        identity,
    )


def judge_usage(section: ConfigDict, store: RunStore) -> dict[str, Any] | None:
    if judge_kind(section) not in ("endpoint", "siglip"):
        return None
    return AnswerCache(store.path).usage(section.input_price, section.output_price)


def _chat(section: ConfigDict, cache: AnswerCache) -> Chat:
    client = JsonClient(
        re.sub(r"/chat/completions/?(?=\?|$)", "", section.url),
        endpoint.KEY_VARIABLE,
        _TIMEOUT if section.timeout is None else section.timeout,
        _RETRIES if section.retries is None else section.retries,
        endpoint.MOST_REPLY_BYTES,
    )
    # Reasoning models need many tokens and refuse a temperature, so neither is sent unasked.
    given = {key: section[key] for key in ("max_tokens", "temperature") if section[key] is not None}
    fields = {"model": str(section.model), **given}
    server = endpoint.Endpoint(client, fields, section.structured_output)
    return Chat(server, cache, section.concurrency, section.max_calls)
