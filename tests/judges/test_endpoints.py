"""Servers as they differ: dialects, filters, rate limits, and replies that cannot be read."""

import itertools
import json
import threading

import numpy as np
import pytest

import detect_jax as dj
from detect_jax.core import http_client
from detect_jax.data import png
from detect_jax.judges.answer_cache import AnswerCache
from tests import servers, toys
from tests.judges.test_judges import IMAGES, completion, endpoint_run, judge, looks_at_redness

MANY = np.random.default_rng(1).random((40, *toys.SHAPE), np.float32)


def bad_request(message, code=None):
    return 400, {"error": {"message": message, "type": "invalid_request_error", "code": code}}


def test_structured_output_is_asked_for_until_a_server_refuses_it(tmp_path):
    def strict(path, body):
        schema = body["response_format"]["json_schema"]["schema"]
        assert schema["required"] == ["answer"] and schema["additionalProperties"] is False
        return completion(json.dumps({"answer": schema["properties"]["answer"]["enum"][-2]}))

    def old(path, body):
        return (422, {"detail": "extra fields"}) if "response_format" in body else completion("Yes")

    pets = {"kind": "multiclass", "class_names": ("cat", "King Charles's")}
    with servers.mock(strict) as (url, _):
        assert judge(tmp_path / "a", pets, url=url).label(IMAGES[:1]).tolist() == [1]
    with servers.mock(old) as (url, seen):
        assert judge(tmp_path / "b", url=url, concurrency=1).label(IMAGES).tolist() == [1] * 6
        judge(tmp_path / "c", url=url, structured_output=False).label(IMAGES)
    assert ["response_format" in body for _, body, _ in seen] == [True] + [False] * 12


def test_a_reasoning_model_on_azure(tmp_path, monkeypatch):
    def reasoning(path, body):
        if "max_tokens" in body:
            return bad_request(
                "Unsupported parameter: 'max_tokens' is not supported with this model. Use "
                "'max_completion_tokens' instead."
            )
        if "temperature" in body:
            return bad_request("Unsupported value: 'temperature' does not support 0")
        return completion('{"answer": "no"}')

    monkeypatch.setenv("DETECT_JAX_JUDGE_KEY", "sesame")
    route = "/openai/deployments/o4/chat/completions?api-version=2025-04-01-preview"
    with servers.mock(reasoning) as (url, seen):
        for place, address in enumerate((route, route.replace("/chat/completions", "/"))):
            asked = judge(tmp_path / str(place), url=url + address, max_tokens=900)
            assert asked.label(IMAGES).tolist() == [0] * 6
            path, body, headers = seen[-1]
            assert (path, headers["api-key"], headers["Authorization"]) == (route, "sesame", None)
            assert body["max_completion_tokens"] == 900 and "response_format" in body
        with pytest.raises(dj.InputError, match=r"Leave judge\.temperature out"):
            judge(tmp_path, url=url, temperature=0.0).label(IMAGES)
        with pytest.raises(dj.InputError, match="would be stored"):
            judge(tmp_path, url=f"{url}{route}&api-key=1")


@pytest.mark.parametrize(("headers", "retries"), [({}, 5), ({}, 1), ({"Retry-After": "60"}, 1)])
def test_a_minutes_rate_limit_is_waited_out(headers, retries):
    class Clock(threading.Event):
        now = 0

        def wait(self, seconds):
            self.now += seconds

    clock = Clock()
    with servers.mock(lambda *_: {} if clock.now >= 60 else (429, b"", headers)) as (url, _):
        assert http_client.JsonClient(url, "NO_KEY", 60, retries).request("", give_up=clock) == {}
    assert clock.now < 120


@pytest.mark.parametrize(
    "refusal",
    [
        bad_request("The response was filtered", "content_filter"),
        bad_request("Your input image may contain content", "content_policy_violation"),
        bad_request("Input data may contain inappropriate content.", "data_inspection_failed"),
    ],
)
def test_a_filtered_image_is_an_abstention_counted_and_named(tmp_path, refusal, caplog):
    script = itertools.chain([refusal], itertools.repeat(completion("Yes")))
    with servers.mock(lambda path, body: next(script)) as (url, seen):
        asked = judge(tmp_path, url=url, concurrency=1)
        for _ in range(2):
            np.testing.assert_equal(asked.label(IMAGES[:3]), [np.nan, 1, 1])
    (picture,) = tmp_path.glob("judge_cache/*/*.png")
    assert AnswerCache(tmp_path).usage()["filtered"] == 1 and len(seen) == 3
    assert str(picture) in caplog.text
    with (
        servers.mock(lambda path, body: refusal) as (url, seen),
        pytest.raises(dj.InputError, match="content filter"),
    ):
        judge(tmp_path / "all", url=url).label(MANY)
    assert len(seen) < 12


def test_another_bad_request_is_no_abstention(tmp_path):
    with (
        servers.mock(lambda path, body: bad_request("Not a multimodal model")) as (url, _),
        pytest.raises(dj.InputError, match=r"Not a multimodal.*judge\.model"),
    ):
        judge(tmp_path, url=url).label(IMAGES)


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize(("text", "shown"), [("", "it is empty"), ("I see no image", "'I see no")])
def test_unreadable_replies_stop_at_once_and_are_asked_again(tmp_path, count, text, shown):
    with (
        servers.mock(lambda path, body: completion(text)) as (url, bad),
        pytest.raises(dj.InputError, match=shown),
    ):
        judge(tmp_path, url=url).label(MANY[:count])
    with servers.mock(lambda path, body: completion("No")) as (url, _):
        assert judge(tmp_path, url=url).label(MANY[:count]).tolist() == [0] * count
    usage = AnswerCache(tmp_path).usage()
    assert len(bad) < 8 and (usage["calls"], usage["unreadable"]) == (len(bad) + count, 0)


@pytest.mark.slow
def test_a_run_goes_on_once_max_tokens_is_raised(tmp_path):
    def thinks_about_edits(path, body):
        if "panels" in body["messages"][0]["content"][1]["text"] and body["max_tokens"] < 100:
            return completion("No, wait, let me look", "length")
        return looks_at_redness(path, body)

    with servers.mock(thinks_about_edits) as (url, _):
        with pytest.raises(dj.InputError, match=r"let me look'\. Raise judge\.max_tokens"):
            dj.run(endpoint_run(url, max_tokens=10), tmp_path / "mended")
        assert any(tmp_path.glob("mended/shards/mining/*"))
        for name in ("mended", "whole"):
            dj.run(endpoint_run(url, max_tokens=500), tmp_path / name)
    assert toys.rows(tmp_path / "mended") == toys.rows(tmp_path / "whole")


def test_answers_stored_under_max_tokens_are_not_paid_for_again(tmp_path):
    prompt = (
        'Does the image show "a hat"? Reply with JSON only: {"answer": A}, where A is one of '
        '"yes", "no", or "ambiguous" if you cannot tell.'
    )
    head = json.dumps([{"model": "m", "max_tokens": 9}, prompt]).encode()
    for image, text in zip(IMAGES, ("Yes.", ""), strict=False):
        AnswerCache(tmp_path).put(head + png.pixel_hash(image), [text, False])
    with servers.mock(lambda path, body: completion("No")) as (url, seen):
        assert judge(tmp_path, url=url, max_tokens=9).label(IMAGES[:2]).tolist() == [1, 0]
    assert len(seen) == 1


def test_hosts_share_one_budget(tmp_path):
    with servers.mock(lambda path, body: completion("Yes")) as (url, seen):
        first, second = (judge(tmp_path, url=url, max_calls=10) for _ in range(2))
        first.label(MANY[:7])
        with pytest.raises(dj.InputError, match="budget of 10 calls"):
            second.label(MANY[7:14])
        assert len(seen) == 10
        judge(tmp_path, url=url, max_calls=14).label(MANY[:14])
