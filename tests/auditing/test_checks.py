"""The replay's checks: of cues that were swapped, only observed, or cleared."""

from xml.etree import ElementTree

import pytest

import detect_jax as dj
from tests import needs
from tests.auditing import balls

pytestmark = pytest.mark.usefixtures("stand_ins")


def suite(folder, cue, model, **photos):
    data = balls.photos(cue, **photos)[:2]
    return dj.audit(model, data, folder / "suite", class_names=balls.NAMES, settings=balls.QUICK)


def replayed(run, name, model):
    settings = {"experiment": "replay", "suite": run.path, "system.model": model}
    summary = dj.run(settings, folder := run.path.parent / name)
    junit = ElementTree.parse(folder / "junit.xml").getroot()[0]
    assert (junit.get("failures") == junit.get("errors") == "0") == summary["passed"]
    assert int(junit.get("tests")) == len(junit)
    return summary


@pytest.mark.parametrize("cue", needs.first_is_quick(balls.CUES))
def test_a_shortcuts_suite_fails_a_model_that_has_it_and_passes_one_that_has_not(tmp_path, cue):
    run = suite(tmp_path, cue, balls.model(**{cue: 3}))
    failed = replayed(run, "milder", balls.model(**{cue: 1.5}))
    assert not failed["passed"] and failed["checks"][0]["edited"] == (cue != "attribute")
    assert replayed(run, "clean", balls.model())["passed"]
    assert replayed(run, "inverted", balls.model(colour=-3))["misreads_too_many"]


def test_a_sound_models_suite_catches_a_later_model_that_learns_a_cue_either_way(tmp_path):
    run = suite(tmp_path, "scene", balls.model(), agreement=0.5)
    assert run.finding.level == "sound" and replayed(run, "same", balls.model(colour=2))["passed"]
    for name, weights in {"a": {"scene": 2}, "b": {"scene": -2}, "c": {"object": 2}}.items():
        checks = replayed(run, name, balls.model(**weights))["checks"]
        (failed,) = [each for each in checks if each["outcome"] == "failed"]
        assert ("box" in failed["description"]) == ("object" in weights)
