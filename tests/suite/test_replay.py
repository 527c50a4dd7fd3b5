from xml.etree import ElementTree

import numpy as np
import pytest

import detect_jax as dj
from detect_jax.experiments.demo import WEIGHTS
from tests import toys
from tests.team import launch, summary_of


def test_a_replay_fails_the_model_and_passes_its_judge(home, tmp_path):
    cases = [case for case in toys.rows(home / "suite") if case["label"] is not None]
    settings = {"suite": home / "suite", "system__model": home / "model.safetensors"}
    assert launch("replay", tmp_path, **settings) == 1
    wrong = sum(case["wrong"] for case in cases)
    assert summary_of(tmp_path)["failure_rate"] == pytest.approx(wrong / len(cases))
    junit = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert len(junit.findall(".//testcase")) == len(cases) < len(toys.rows(home / "suite"))
    assert len(junit.findall(".//failure")) == int(junit[0].get("failures")) == wrong
    assert '<b>"&' in junit.find(".//failure").get("message")
    assert '<b>"&' not in (tmp_path / "report.html").read_text()
    assert launch("replay", tmp_path, **settings, max_failure_rate=1) == 0

    assert (
        launch("replay", tmp_path, **settings | {"system__model": home / "judge.safetensors"}) == 0
    )
    summary = summary_of(tmp_path)
    assert (summary["fixed"], summary["regressed"], summary["failure_rate"]) == (wrong, 0, 0)
    assert launch("replay", home / "suite", **settings) == 2


def test_a_replay_takes_the_new_models_threshold(home, tmp_path):
    settings = {"suite": home / "suite", "system__model": home / "judge.safetensors"}
    assert launch("replay", tmp_path, **settings, task__decision_threshold=1e-30) == 1
    assert {row["prediction"] for row in toys.rows(tmp_path, "replay")} == {1}


def test_a_model_that_answers_nan_does_not_pass(home, tmp_path):
    judge = dj.load_system(home / "judge.safetensors")

    def fragile(images):
        return np.where(judge(np.asarray(images)) < 0, np.nan, judge(images))

    settings = {"suite": home / "suite", "system": {"model": fragile, "returns": "logits"}}
    summary = dj.run({"experiment": "replay", **settings}, tmp_path)
    assert summary["not_finite"] == summary["failures"] > 0 and not summary["passed"]


@pytest.mark.slow
def test_a_suite_of_the_reference_shortcut_passes_only_the_clean_model(reference, tmp_path):
    models, generator = reference / "classifiers", reference / "generators/trained_sleeves.pkl"
    parts = {"system__model": models / "shortcut.onnx", "judge__model": models / "judge.onnx"}
    assert launch("detect", tmp_path / "suite", generator__path=generator, seeds=12, **parts) == 0
    for name, code in (("shortcut", 1), ("clean", 0)):
        settings = {"suite": tmp_path / "suite", "system__model": models / f"{name}.onnx"}
        assert launch("replay", tmp_path / name, **settings) == code


def test_the_gate_counts_only_what_the_cue_turns_and_refuses_a_model_that_is_lost(demo, tmp_path):
    shortcut, cases = dj.load_system(WEIGHTS / "biased"), toys.rows(demo, "shortcut_cases")

    def replayed(name, model, **more):
        settings = {"suite": demo, "system": {"model": model, "returns": "logits"}, **more}
        return dj.run({"experiment": "replay", **settings}, tmp_path / name)

    own = replayed("own", WEIGHTS / "biased")
    assert (own["cases"], own["failures"]) == (len(cases), sum(case["wrong"] for case in cases))
    assert own["by_oracle"]["misclassification"]["cases"] and not own["misread"]
    junit = ElementTree.parse(tmp_path / "own/junit.xml").getroot()
    assert len(junit.findall(".//testcase")) == len(cases)
    labelled = [case for case in toys.rows(demo) if case["label"] is not None]
    assert replayed("all", WEIGHTS / "biased", gate="all")["cases"] == len(cases + labelled)

    inverted = replayed("inverted", lambda images: -shortcut(np.asarray(images)))
    assert inverted["misread"] == len(cases) and not inverted["passed"]
    assert "unedited images" in (tmp_path / "inverted/report.html").read_text()
