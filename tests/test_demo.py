import shutil

import numpy as np
import pytest

import detect_jax as dj
from detect_jax.cli import main
from detect_jax.experiments.demo import WEIGHTS
from tests import toys


def test_the_demo_shows_one_card_for_its_one_cue(demo, tmp_path, capsys):
    workdir = shutil.copytree(demo, tmp_path / "out")
    assert main([f"--workdir={workdir}"]) == 0
    assert "The model relies on a shortcut: the colour of the backdrop" in capsys.readouterr().out
    assert "long sleeves" in (workdir / "report.html").read_text()
    features = toys.rows(workdir, "features")
    assert [each["verdict"] for each in features].count("spurious") == 1 < len(features)
    for feature in (each for each in features if each["verdict"] != "cleared"):
        first, last = toys.read_images(workdir, [{"image": feature["frames"][n]} for n in (0, -1)])
        corner = np.abs(last - first)[:2, :2].mean()
        assert corner > 0.15 if feature["verdict"] == "spurious" else corner < 0.05
    assert sum(path.stat().st_size for path in WEIGHTS.rglob("*")) < 5e6


@pytest.mark.slow
def test_the_clean_model_is_not_accused_and_a_generator_alone_does_not_clear_it(demo, tmp_path):
    summary = dj.run({"experiment": "demo", "classifier": "clean"}, tmp_path / "clean")
    assert summary["finding"]["level"] == "unsure" and "data.path" in str(summary["finding"])
    assert summary["r_relevance"] > dj.load_run(demo).summary["r_relevance"]
    # Most spurious votes come from seeds on the boundary, which only this mines in full.
    whole = {"experiment": "demo", "exhaustive": True, "oracles": "confidence"}
    clean, biased = (
        dj.run(whole | {"classifier": name}, tmp_path / f"all of {name}")["r_relevance"]
        for name in ("clean", "shortcut")
    )
    assert clean - biased >= 0.4

    def replayed(suite, name):
        settings = {"experiment": "replay", "suite": suite, "system.model": WEIGHTS / name}
        return dj.run(settings, tmp_path / f"{name}-on-{suite.name}")

    own = replayed(tmp_path / "clean", "clean")
    assert not own["passed"] and not own["cases"] and own["by_oracle"]["misclassification"]["cases"]
    assert replayed(demo, "clean")["passed"] and not replayed(demo, "biased")["passed"]


@pytest.mark.slow
def test_the_demo_is_repaired_from_its_generator_alone(demo, tmp_path):
    settings = {"experiment": "repair", "suite": demo, "retest_seeds": 0, "steps": 100}
    summary = dj.run(settings, tmp_path / "fix")
    assert summary["outcome"] == "repaired" and summary["drawn"] > 1000
    assert summary["cases"]["test"] == len(toys.rows(demo, "shortcut_cases"))
    assert summary["after"]["generated"] > 0.9 > 0.8 > summary["before"]["generated"]
    replay = {
        "experiment": "replay",
        "suite": demo,
        "system.model": tmp_path / "fix" / summary["model"],
    }
    assert dj.run(replay, tmp_path / "replay")["passed"]
