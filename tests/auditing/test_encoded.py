"""Scenes, objects and attributes in whole runs, on models whose reliance is known."""

import csv
import html

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import detect_jax as dj
from detect_jax.auditing.phrases import Phrases
from detect_jax.encoders import dinov2
from detect_jax.encoders.folders import EncoderUnavailableError
from tests import bars, toys
from tests.auditing import balls
from tests.encoders import tiny


def config(folder, cue, model, names=balls.NAMES, **more):
    images, labels, _ = balls.photos(cue)
    return {
        "data.path": bars.write(folder / "photos", images, labels, names),
        "system": {"model": model, "size": balls.SIDE},
        **balls.QUICK,
        **more,
    }


@pytest.mark.parametrize(
    ("cue", "name", "column"),
    [
        ("scene", "a forest behind it", 1),
        ("object", "a cardboard box", 2),
        ("attribute", "faded colours", 3),
    ],
)
def test_each_kind_of_cue_is_located_named_and_shown_and_its_twin_is_cleared(
    stand_ins, tmp_path, cue, name, column
):
    dj.run(config(tmp_path, cue, balls.model(**{cue: 3})), out := tmp_path / "out")
    run, (_, labels, has_cue) = dj.load_run(out), balls.photos(cue)
    (feature,) = [row for row in run.features.to_pylist() if row["verdict"] == "spurious"]
    assert run.finding.level == "shortcut" and name in run.finding.headline
    assert run.finding.headline.endswith(" the model say red.")
    table = run.image_scores.to_pydict()
    rows, scores = np.array([int(x[-8:-4]) for x in table["name"]]), np.array(table["feature_0"])
    for own in (labels[rows] == 0, labels[rows] == 1):
        assert roc_auc_score(has_cue[rows][own], scores[own]) > 0.95

    shown = feature["frames"][:: len(feature["frames"]) - 1 or 1] or [
        x["image"] for x in feature["pairs"][0]
    ]
    before, after = np.asarray(balls.meanings(toys.read_images(out, [{"image": x} for x in shown])))
    assert abs(after - before)[column] > 1 and abs(after - before)[0] < 0.3
    page = html.unescape((out / "report.html").read_text())
    assert ("only observed" in page) == ("two unedited photos" in page) == (cue == "attribute")

    assert (
        dj.run(config(tmp_path, cue, balls.model()), tmp_path / "twin")["finding"]["level"]
        == "sound"
    )


@pytest.mark.parametrize("is_known", [True, False])
def test_a_scene_is_named_without_its_subjects_or_not_at_all(
    stand_ins, tmp_path, monkeypatch, is_known
):
    monkeypatch.setattr(Phrases, "name_for", lambda *_: None)
    if not is_known:
        monkeypatch.setattr(balls.Words, "KNOWN", balls.Words.KNOWN[:1])
    headline = dj.run(config(tmp_path, "scene", balls.model(scene=3)), tmp_path / "out")["finding"]
    assert ("a forest behind it" if is_known else "an unnamed scene") in headline["headline"]


def test_the_surroundings_are_shown_without_a_single_counter_example_and_replayed(
    stand_ins, tmp_path
):
    images, labels, _ = balls.photos("scene", agreement=1.0)
    settings = config(tmp_path, "scene", balls.model(scene=2))
    settings["data.path"] = bars.write(tmp_path / "tied", images, labels, balls.NAMES)
    finding = dj.run(settings, out := tmp_path / "out")["finding"]
    assert finding["level"] == "shortcut"
    # The swap moves the logit by twice the weight, and the classes are 2 * (3 + 2) apart.
    assert toys.rows(out, "features")[0]["edited"]["value"] == pytest.approx(0.4, abs=0.06)
    for name, model in {"clean": balls.model(), "biased": balls.model(scene=4)}.items():
        replay = {"experiment": "replay", "suite": out, "system.model": model}
        assert dj.run(replay, tmp_path / name)["passed"] == (name == "clean")


def test_in_a_task_about_scenes_the_surroundings_are_the_subject(stand_ins, tmp_path):
    images, _, is_forest = balls.photos("scene", agreement=0.5)
    model = balls.model(colour=0, scene=3)
    settings = config(tmp_path, "scene", model)
    settings["data.path"] = bars.write(
        tmp_path / "scenes", images, is_forest * 1, ("a desert", "a forest")
    )
    assert dj.run(settings, tmp_path / "out")["finding"]["level"] == "sound"
    assert toys.rows(tmp_path / "out", "features")[0]["verdict"] == "relevant"


def test_class_names_that_mean_nothing_leave_the_parts_to_a_reviewer(stand_ins, tmp_path):
    images, labels, _ = balls.photos("scene", agreement=1.0)
    settings = config(tmp_path, "scene", balls.model(scene=2))
    settings["data.path"] = bars.write(tmp_path / "tied", images, labels, ("0", "1"))
    finding = dj.run(settings, tmp_path / "out")["finding"]
    lead = toys.rows(tmp_path / "out", "features")[0]
    assert finding["level"] == "unsure" and lead["frames"] and "task.class_names" in str(finding)


def test_without_its_encoders_a_run_goes_on_and_clears_nothing(tmp_path, monkeypatch, caplog):
    def offline(name):
        raise EncoderUnavailableError("Cannot fetch it.")

    monkeypatch.setattr(dinov2, "Dinov2", offline)
    finding = dj.run(
        config(tmp_path, "scene", balls.model(), **{"encoders.words": "none"}), tmp_path / "out"
    )["finding"]
    assert finding["level"] == "unsure" and "Cannot fetch it." in caplog.text
    assert (
        "folder in encoders.regions" in finding["details"][0]
        and "encoders.words=none" in finding["details"][1]
    )


def test_encoders_in_folders_that_know_nothing_accuse_no_clean_model(tmp_path):
    folders = {
        "regions": tiny.write_dinov2(tmp_path / "d"),
        "words": tiny.write_siglip(tmp_path / "s"),
    }
    summary = dj.run(config(tmp_path, "scene", balls.model(), encoders=folders), tmp_path / "out")
    assert summary["finding"]["level"] != "shortcut" and not summary["searched"]["missing"]
    assert summary["searched"]["candidates"]["phrase"] > 2000
    assert str(tmp_path) not in (tmp_path / "out/report.html").read_text()


def test_a_repair_weighs_the_photos_by_an_observed_attribute(stand_ins, tmp_path):
    dj.run(config(tmp_path, "attribute", balls.model(attribute=3)), out := tmp_path / "out")
    summary = dj.run({"experiment": "repair", "suite": out}, tmp_path / "fix")
    rows = list(csv.DictReader((tmp_path / "fix/repair_set/weights.csv").read_text().splitlines()))
    weights = np.array([float(x["weight"]) * (x["split"] == "train") for x in rows])
    _, labels, has_cue = balls.photos("attribute")
    own = np.array([int(x["image"][-8:-4]) for x in rows])
    shares = np.bincount((2 * labels + has_cue)[own], weights) / weights.sum()
    assert summary["shortcuts"] == [{"description": "faded colours"}]
    np.testing.assert_allclose(shares, 0.25, atol=0.03)


def test_a_model_that_knows_its_photos_by_heart_is_not_cleared_on_them(stand_ins, tmp_path):
    images, labels, _ = balls.photos("scene", agreement=0.5)
    # With names that mean nothing, only the user can say why the model is never wrong.
    given = {"class_names": ("0", "1"), "settings": balls.QUICK | {"evidence.min_push": 5.0}}
    finding = dj.audit(balls.model(), (images, labels), tmp_path, **given).finding
    assert finding.level == "unsure" and "evidence.unseen=true" in finding.details[0]
    given["settings"] |= {"evidence.unseen": True}
    assert dj.audit(balls.model(), (images, labels), tmp_path, **given).finding.level == "sound"


@pytest.mark.parametrize("reliance", [0, 4])
def test_mirror_images_show_what_a_model_does_beyond_the_photos_that_it_knows(
    stand_ins, tmp_path, reliance
):
    images, labels, _ = balls.photos("attribute")
    model = balls.trained_on(images, labels, balls.model(attribute=reliance))
    given = {"class_names": balls.NAMES, "settings": balls.QUICK}
    run = dj.audit(model, (images, labels), tmp_path / "out", **given)
    assert run.finding.level == ("shortcut" if reliance else "sound")
    if reliance:
        assert "faded colours" in run.finding.headline and "mirror" in str(run.finding.details)
        replay = {"experiment": "replay", "suite": run.path, "system.model": model}
        assert not dj.run(replay, tmp_path / "replay")["passed"]
