"""Language judges against scripted endpoints and real models, and the measuring of judges."""

import base64
import io
import json
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import detect_jax as dj
from detect_jax.checkpoints import model_folder
from detect_jax.cli import main
from detect_jax.core import http_client
from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.experiments.demo import WEIGHTS
from detect_jax.judges import replies
from detect_jax.judges.base import Vote
from detect_jax.judges.config import judge_from
from detect_jax.registry import resolved
from detect_jax.spaces.generator import LatentSpace
from tests import needs, servers, toys

IMAGES = np.random.default_rng(0).random((6, *toys.SHAPE), np.float32)


def completion(content, finish="stop", **more):
    choice = {"message": {"role": "assistant", "content": content, **more}, "finish_reason": finish}
    return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}


def judge(folder, about=None, **section):
    config = resolved({"judge": {"model": "m", "task": "a hat", **section}, "task": about or {}})
    return judge_from(config, RunStore(folder), IMAGES).judge


def panels_in(body):
    url = body["messages"][0]["content"][0]["image_url"]["url"]
    sheet = np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))) / 255
    return np.split(sheet, sheet.shape[1] // sheet.shape[0], axis=1)


def looks_at_redness(path, body):
    """An endpoint that really reads its pictures."""
    redness = [panel[..., 0].mean() - panel[..., 2].mean() for panel in panels_in(body)]
    if "Name the change" in body["messages"][0]["content"][1]["text"]:
        return completion('{"name": "<b>turns</b> red"}')
    yes = redness[0] > 0 if len(redness) == 1 else abs(redness[1] - redness[0]) > 0.05
    return completion(json.dumps({"answer": "yes" if yes else "no"}))


def endpoint_run(url, **changes):
    section = {"url": f"{url}/v1", "model": "m", "task": "red", "input_price": 2.0, **changes}
    return toys.config(judge=section, seeds=8, screening={"top_k": 3})


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(http_client, "_FIRST_WAIT", 0.001)
    monkeypatch.setattr(http_client, "_RATE_WINDOW", 0.001)


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        (completion('{"answer": "yes"}'), 1),
        (completion('Sure!\n```json\n{"Answer": "No", "why": "yes, bare"}\n```'), 0),
        (completion('<think>{"answer": "no"} or...</think>\n{"answer": "yes"}'), 1),
        (completion("Could be no.</think>Yes."), 1),
        (completion(None, reasoning_content='No hat? I see one. {"answer": "yes"}'), 1),
        (completion(None, reasoning_content="Hm, no, wait.\nAnswer: yes"), 1),
        (completion([{"type": "text", "text": '{"answer": false}'}]), 0),
        (completion(" **No**, the head is bare."), 0),
        (completion("<|begin_of_box|>yes<|end_of_box|>"), 1),
        (completion("<think>hm</think><answer>No</answer>"), 0),
        (completion('<answer><|begin_of_box|>{"answer": "yes"}<|end_of_box|></answer>'), 1),
        (completion("The hat grew.\n\\boxed{yes}"), 1),
        (completion("So it is $\\boxed{\\text{No}}$."), 0),
        (completion("{'answer': 'yes'}"), 1),
        (completion('{"answer":"yes","detail":{"answer":"no"}}'), 1),
        (completion("Yes the hat is taller"), 1),
        (completion("No the head is bare"), 0),
        (completion('{"answer":["yes"]}'), 1),
        (completion('Format {"answer": A}. {"answer":"yes"}'), 1),
        (completion('{"answer": "no"}\n\n\n', "length"), 0),
        (completion('{"answer":["yes", "no"]}'), None),
        (completion("No, wait, let me look", "length"), None),
        (completion("No, the head", "length"), None),
        (completion('Perhaps {"answer": "no"}', "length"), None),
        (completion("No", "content_filter"), None),
        (completion(None, reasoning_content="No, first I should look at the"), None),
        (completion(None, reasoning_content='Maybe {"answer": "no"}, but'), None),
        (completion(None, "length", reasoning_content="It is either\nno"), None),
        (completion("<think>no"), None),
        (completion('{"answer": "ambiguous"}'), None),
        (completion('{"answer": null}'), None),
        (completion('{"answer": "yes"} {"answer": "no"}'), None),
        (completion("No way to tell."), None),
        (completion("No, I cannot see the image."), None),
        (completion(None, refusal="No."), None),
        (completion(""), None),
    ],
)
def test_a_reply_is_parsed_or_an_abstention(tmp_path, reply, label):
    script = iter([completion("Yes"), reply, reply])
    with servers.mock(lambda path, body: next(script)) as (url, _):
        asked = judge(tmp_path, url=url)
        asked.label(IMAGES[2:3])
        np.testing.assert_equal(asked.label(IMAGES[:1]), [np.nan if label is None else label])
        vote = {1: Vote.RELEVANT, 0: Vote.IRRELEVANT, None: Vote.ABSTAIN}[label]
        assert asked.relevance(IMAGES[:1], IMAGES[1:2]) == [vote]


def test_any_json_is_a_reply_or_an_abstention():
    random = np.random.default_rng(0)
    words = ["yes", "no", "{", "}", '"answer"', '"name"', ":", '"', "</think>", "<think>", "\ud800"]
    words += ["'", "[", "\\boxed{", '{"name": "\\ud800"}']
    keys = ["choices", "message", "content", "reasoning_content", "text", "finish_reason"]

    def value(depth):
        kind = random.integers(5 if depth else 3)
        if kind < 3:
            return [None, 1.5, "".join(random.choice(words, random.integers(9)))][kind]
        parts = [value(depth - 1) for _ in range(random.integers(3))]
        return parts if kind == 3 else dict(zip(random.choice(keys, 3), parts, strict=False))

    for _ in range(2000):
        for body in (value(5), completion(value(2), reasoning_content=value(1))):
            reply = replies.reply_in(body)
            assert replies.answer_in(reply, ["yes", "no"]) in ("yes", "no", None)
            assert len((replies.name_in(reply) or "").encode()) < 500


@pytest.mark.parametrize("trouble", [(429, b""), (500, b"oops"), (200, {"error": {"code": 502}})])
def test_trouble_is_retried_and_never_stored(tmp_path, trouble):
    script = iter([trouble] * 3 + [completion("Yes")])
    with servers.mock(lambda path, body: next(script)) as (url, seen):
        with pytest.raises(dj.InputError, match=r"failed 2 times.*resumes"):
            judge(tmp_path, url=url, retries=1).label(IMAGES[:1])
        assert judge(tmp_path, url=url, retries=1).label(IMAGES[:1]).tolist() == [1]
    assert len(seen) == 4


def test_an_endless_reply_and_a_redirect_are_refused(tmp_path):
    script = iter([(200, bytes(2**23)), (307, b"", {"Location": "/elsewhere"})])
    with servers.mock(lambda path, body: next(script)) as (url, seen):
        for message in ("more than 4,194,304 bytes", "HTTP 307"):
            with pytest.raises(dj.InputError, match=message):
                judge(tmp_path, url=url).label(IMAGES[:1])
    assert len(seen) == 2


def test_calls_are_concurrent_and_show_three_panels(tmp_path):
    together = threading.Barrier(3, timeout=60)
    with servers.mock(lambda path, body: completion(f"No. {together.wait()}")) as (url, seen):
        edited = IMAGES[:3].copy()
        edited[:, :4] = 1 - edited[:, :4].round()
        judge(tmp_path, url=f"{url}/v1/", concurrency=3).relevance(IMAGES[:3], edited)
    path, body, _ = seen[0]
    before, after, mask = panels_in(body)
    assert path == "/v1/chat/completions" and '"a hat"' in body["messages"][0]["content"][1]["text"]
    assert mask[:150].mean() > 0.5 and mask[300:].max() == np.abs(after - before)[300:].max() == 0


def test_the_words_may_name_either_class_or_one_of_many(tmp_path):
    with servers.mock(lambda path, body: completion("Yes.")) as (url, _):
        assert judge(tmp_path, {"class_names": "a hat,a cap"}, url=url).label(IMAGES[:1]) == [0]
    with servers.mock(lambda path, body: completion("Shiba inu.")) as (url, _):
        breeds = {"kind": "multiclass", "class_names": "pug,beagle,shiba_inu"}
        assert judge(tmp_path, breeds, url=url, mode="single").label(IMAGES[:1]) == [2]


def test_a_small_model_is_asked_about_each_image_once(tmp_path):
    red, blue = np.eye(3, dtype="f")[[0, 2], None, None] * np.ones((8, 8, 1), "f")
    with servers.mock(looks_at_redness) as (url, seen):
        asked = judge(tmp_path, url=url, mode="single")
        votes = asked.relevance(np.stack([red, red]), np.stack([blue, red / 2]))
    assert votes == [Vote.RELEVANT, Vote.IRRELEVANT]
    assert [len(panels_in(body)) for _, body, _ in seen] == [1, 1, 1]


@pytest.mark.slow
def test_a_run_survives_its_budget_and_an_outage_and_pays_once(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECT_JAX_JUDGE_KEY", "sesame")
    with servers.mock(looks_at_redness) as (url, unbroken):
        summary = dj.run(endpoint_run(url), tmp_path / "whole")
    cases, usage = toys.rows(tmp_path / "whole"), summary["judge"]
    assert usage["calls"] == len(unbroken) and usage["input_tokens"] == 100 * len(unbroken)
    assert usage["cost"] == pytest.approx(2e-4 * len(unbroken)) and usage["mean_latency"] > 0
    assert any(case["oracle"] == "confidence" and case["vote"] is None for case in cases)
    assert "&lt;b&gt;turns&lt;/b&gt; red" in (tmp_path / "whole/report.html").read_text()
    stored = [path.read_bytes() for path in (tmp_path / "whole").rglob("*") if path.is_file()]
    assert unbroken[0][2]["Authorization"] == "Bearer sesame"
    assert not any(b"sesame" in content for content in stored)

    paid, limit, lock = [], [len(unbroken) - 6], threading.Lock()

    def until_the_outage(path, body):
        with lock:
            if len(paid) >= limit[0]:
                return 503, b""
            paid.append(json.dumps(body))
        return looks_at_redness(path, body)

    with servers.mock(until_the_outage) as (url, _):
        with pytest.raises(dj.InputError, match="budget of 15 calls"):
            dj.run(endpoint_run(url, max_calls=15), tmp_path / "broken")
        assert len(paid) == 15
        with pytest.raises(dj.InputError, match="resumes"):
            dj.run(endpoint_run(url, retries=0), tmp_path / "broken")
        limit[0] = np.inf
        dj.run(endpoint_run(url), tmp_path / "broken")
    assert len(paid) == len(set(paid)) == len(unbroken)
    assert toys.rows(tmp_path / "broken") == cases


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"kind": "endpoint", "model": "m"}, "judge.url is not set"),
        ({"url": "http://127.0.0.1:1/v1?key=1", "model": "m"}, "DETECT_JAX_JUDGE_KEY"),
        ({"url": "http://127.0.0.1:1/v1", "model": "m"}, "Say the task in words"),
        ({"task": "a hat", "model": None}, "needs a judge"),
    ],
)
def test_a_judge_that_is_not_fully_named_is_refused(tmp_path, section, message):
    with pytest.raises(dj.InputError, match=message):
        dj.run(toys.config(judge=section), tmp_path)


def test_a_judge_is_measured_against_several_raters(tmp_path, capsys):
    for name, colour in {"red": (1, 0, 0), "pink": (1, 0.5, 0.5), "blue": (0, 0, 1)}.items():
        (tmp_path / f"{name}.png").write_bytes(png.encode(np.full(toys.SHAPE, colour, "f")))
    (tmp_path / "answers.csv").write_text(
        "\ufeffOur survey\n\nImage;Original;Answer 1;Answer 2;Answer 3\n"
        "red.png;;Yes;yes;YES\npink.png;;no;no;yes\nblue.png;;no;unsure;\n"
        "blue.png;red.png;relevant;relevant;irrelevant\n"
    )
    with servers.mock(looks_at_redness) as (url, seen):
        settings = {"labels": tmp_path / "answers.csv", "models": "a,b", "judge.url": url}
        settings |= {"judge.task": "red", "judge.output_price": 1e6}
        flags = [f"--config.{key}={value}" for key, value in settings.items()]
        assert main(["--config=evaluate_judge", f"--workdir={tmp_path / 'out'}", *flags]) == 0
    first, second = json.loads((tmp_path / "out/summary.json").read_text())["judges"]
    assert first["questions"] == second["questions"] and len(seen) == 8
    assert first["questions"]["label"]["agreement"] == pytest.approx((1 + 1 / 3 + 1 / 2) / 3)
    assert first["questions"]["label"]["consensus_agreement"] == 0.5
    assert first["questions"]["relevance"]["agreement"] == pytest.approx(2 / 3)
    assert first["cost_each"] == 7 and "66.7%" in capsys.readouterr().out


@pytest.fixture(scope="module")
def garments():
    """The demo's clearest images, long sleeves first, and their labels."""
    generator = dj.load_generator(WEIGHTS / "generator")
    images = dj.Prober(generator).render(LatentSpace(generator).styles(np.arange(32)))
    order = np.argsort(-dj.load_system(WEIGHTS / "judge")(images)[:, 0])
    return images[[*order[:3], *order[-3:]]], [1, 1, 1, 0, 0, 0]


@pytest.mark.hub
@pytest.mark.slow
def test_siglip_labels_sleeves_and_names_a_new_backdrop(tmp_path, garments):
    images, labels = garments
    names = {"class_names": ("short sleeves", "long sleeves")}
    asked = judge(tmp_path, names, kind="siglip", model=None, task="long sleeves")
    assert asked.label(images).tolist() == labels
    assert asked.relevance(images[:3], images[3:]) == [Vote.RELEVANT] * 3
    backdrop = np.abs(images - images[:, :1, :1]).max(axis=3, keepdims=True) < 0.1
    blue, green = (np.where(backdrop, c, images)[:2] for c in ((0.1, 0.2, 0.7), (0.1, 0.6, 0.1)))
    assert asked.name_change(blue, green) == "a blue backdrop turning into a green backdrop"


@pytest.mark.hub
@pytest.mark.slow
@pytest.mark.torch
def test_a_real_server_with_smolvlm(tmp_path):
    needs.module("transformers")
    snapshot = model_folder.download("hf:HuggingFaceTB/SmolVLM-256M-Instruct", ("*.json", "*.txt"))
    folder, port = Path(shutil.copytree(snapshot, tmp_path / "model")), servers.free_port()
    settings = json.loads((folder / "preprocessor_config.json").read_text())
    settings["do_image_splitting"] = False
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    program = Path(sys.executable).with_name("transformers")
    command = [
        program,
        "serve",
        folder,
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--dtype",
        "float32",
    ]
    with servers.running(command, f"http://127.0.0.1:{port}/health", tmp_path / "log"):
        section = {"url": f"http://127.0.0.1:{port}/v1", "model": str(folder), "concurrency": 1}
        section |= {"max_tokens": 6, "temperature": 0.0}
        images = np.stack([load_sample_image(f"{n}.jpg") for n in ("flower", "china")]) / 255
        section["task"] = "a flower"
        assert judge(tmp_path, mode="single", **section).label(images).tolist() == [1, 0]
        (vote,) = judge(tmp_path, **section).relevance(images[:1], images[1:])
    stored = [json.loads(path.read_text()) for path in tmp_path.glob("judge_cache/*/*.json")]
    assert vote in Vote and len(stored) == 3
    assert all(entry["input_tokens"] > 60 and entry["answer"][0] for entry in stored)


def test_the_paper_asks_about_presence(tmp_path):
    def asked(folder, paper, **section):
        texts = []

        def reply(path, body):
            texts.append(body["messages"][0]["content"][1]["text"])
            return completion('{"answer": "no"}')

        with servers.mock(reply) as (url, _):
            section |= {"url": f"{url}/v1", "model": "m", "task": "a hat"}
            config = resolved({"paper": paper, "judge": section})
            judge_from(config, RunStore(folder), IMAGES).judge.relevance(IMAGES[:1], IMAGES[1:2])
        return texts[-1]

    presence, change = asked(tmp_path / "a", True), asked(tmp_path / "b", False)
    assert "is present" in presence and "reshape" not in presence and "reshape" in change
    assert asked(tmp_path / "c", False, question="presence") == presence
