"""The user's own columns, masks and words, and the tables that they get back."""

import csv
import html

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import detect_jax as dj
from detect_jax.cli import main
from detect_jax.data.in_memory import Arrays
from tests import bars
from tests.auditing import balls

pytestmark = pytest.mark.usefixtures("stand_ins")
NO_ENCODERS = {"encoders": {"regions": "none", "words": "none"}}
SCENIC = balls.model(scene=3)


def audit(folder, model, data, settings=(), **given):
    own = balls.QUICK | dict(settings)
    return dj.audit(model, data, folder, class_names=balls.NAMES, settings=own, **given)


def scenic():
    return SCENIC


def copies_in(run):
    table = run.image_scores.to_pydict()
    return np.array([x is not None for x in table["copy_of"]])[np.argsort(np.int64(table["name"]))]


def answers(run):
    return {row["question"]: row for row in run.questions.to_pylist()}


def test_a_column_is_shown_and_tied_to_its_feature_and_a_random_one_is_not_accused(tmp_path):
    images, labels, has = balls.photos("scene")
    random = np.random.default_rng(1)
    columns = {
        "site": np.where(random.random(300) < 0.1, None, np.where(has, "<b>@north", "south")),
        "coin": random.choice(["heads", "tails", "edge"], 300),
        "humidity": np.where(random.random(300) < 0.1, np.nan, has + random.normal(0, 0.1, 300)),
    }
    run = audit(tmp_path, SCENIC, (images, labels), attributes=columns)
    said, features = answers(run), run.features.to_pylist()
    assert [said[x]["answer"] for x in ("site", "humidity")] == ["relied_on"] * 2
    assert said["coin"]["answer"] != "relied_on"
    assert features[said["site"]["goes_with"]]["description"] == "a forest behind it"
    assert "goes with a forest behind it" in str(run.finding)

    right = (np.asarray(SCENIC(images / 255))[:, 0] > 0) == labels
    assert len(said["site"]["table"]) == 6
    for cell in said["site"]["table"]:
        value = None if cell["value"] == "(missing)" else cell["value"]
        rows = (columns["site"] == value) & (labels == cell["label"]) & ~copies_in(run)
        assert (cell["photos"], cell["correct"]) == (rows.sum(), right[rows].sum())
    page, short = ((tmp_path / name).read_text() for name in ("report.html", "summary.md"))
    assert "<b>@north" in html.unescape(page) and "<b>@north" not in page + short
    assert "`shortcut`" in short and "@north" not in short


def test_words_get_each_of_the_three_answers_with_their_best_matches(tmp_path):
    images, labels, has = balls.photos("scene")
    run = audit(tmp_path, SCENIC, (images, labels), ask="a forest,faded colours,a bicycle")
    said = answers(run)
    assert [x["answer"] for x in said.values()] == ["relied_on", "not_relied_on", "not_found"]
    assert said["a forest"]["feature"] == 0 and said["faded colours"]["bound"] < 0.1
    assert has[[int(x["name"]) for x in said["a forest"]["matches"]]].all()
    assert "“a bicycle”: not found in these photos." in run.finding.details


@pytest.mark.slow
def test_given_masks_find_what_learned_ones_do_and_need_no_encoder(tmp_path):
    images, labels, _ = balls.photos("scene")
    given = {"masks": balls.masks(images)}
    runs = [
        audit(tmp_path / "learned", SCENIC, (images, labels)),
        audit(tmp_path / "given", SCENIC, (images, labels), **given),
        audit(tmp_path / "bare", SCENIC, (images, labels), NO_ENCODERS, **given),
    ]
    assert runs[0].finding.headline == runs[1].finding.headline
    for run in runs[1:]:
        lead = run.features.to_pylist()[0]
        # The swap moves the logit by 6, and the classes are 6 + 6 * (2 * 0.88 - 1) apart.
        assert lead["verdict"] == "spurious" and lead["effect"] == pytest.approx(0.57, abs=0.08)
    case = dj.load_run(tmp_path / "bare")._store.read_table("shortcut_cases").to_pylist()[0]
    before, after = runs[2].images(case)
    np.testing.assert_allclose(before * 255, images[int(case["name"])], atol=0.5)
    ball = given["masks"][int(case["name"])]
    assert np.abs(after - before)[ball].mean() < 0.01 < 0.2 < np.abs(after - before)[~ball].max()


def test_every_photo_is_scored_and_the_counter_examples_are_named_and_counted(tmp_path):
    images, labels, has = balls.photos("scene", count=500)
    run = audit(tmp_path, SCENIC, (images, labels), {"evidence.photos": 250})
    table = run.image_scores.to_pydict()
    rows = np.array(list(map(int, table["name"])))
    assert sorted(rows) == list(range(500)) and table["split"].count(None) in range(240, 251)
    assert roc_auc_score(has[rows][250:], table["feature_0"][250:]) > 0.99
    np.testing.assert_array_equal(table["label"], labels[rows])
    np.testing.assert_array_equal(table["prediction"], (SCENIC(images / 255)[:, 0] > 0)[rows])

    rare = [int(x["name"]) for x in run.counter_examples.to_pylist() if x["feature"] == 0]
    assert sorted(rare) == np.flatnonzero((has != labels) & ~copies_in(run)).tolist()
    assert len((tmp_path / "counter_examples.csv").read_text().splitlines()) > len(rare)
    for kind in run.to_collect.to_pylist()[:2]:
        own = (labels == balls.NAMES.index(kind["class"])) & ~copies_in(run)
        assert kind["photos"] == (own & (has != labels)).sum()
        wanted = (kind["photos"] + kind["more"]) / (own.sum() + kind["more"])
        assert wanted == pytest.approx(0.25, abs=0.01)
    assert "more photos of red with a desert" in str(run.finding)


def test_one_subjects_photos_share_a_split_and_count_once(tmp_path):
    images, labels, _ = balls.photos("scene")
    subjects = np.arange(300) // 10
    run = audit(tmp_path, balls.model(), (images, labels), subjects=subjects)
    table = run.image_scores.to_pydict()
    pairs = {
        (subjects[int(x)], split) for x, split in zip(table["name"], table["split"], strict=True)
    }
    assert len(pairs) == 30 and len({split for _, split in pairs}) == 3
    assert run.finding.level == "unsure" and "Only 12 different photos or subjects" in str(
        run.finding
    )
    with pytest.raises(dj.InputError, match=r"use data\.attributes"):
        audit(tmp_path / "one", balls.model(), (images, labels), subjects=labels)


@pytest.mark.slow
def test_a_job_and_a_test_fail_on_the_level_that_they_name(tmp_path, capsys):
    images, labels, has = balls.photos("scene")
    folder = bars.write(tmp_path / "photos", images, labels, balls.NAMES)
    with (tmp_path / "meta.csv").open("w") as file:
        names = sorted(folder.rglob("*.png"), key=lambda path: path.name)
        csv.writer(file).writerows(
            [("file", "site"), *zip((x.name for x in names), has, strict=True)]
        )
    flags = [f"--config.data.path={folder}", f"--config.data.labels={tmp_path / 'meta.csv'}"]
    flags += [f"--config.system.model={__name__}:scenic", "--config.data.attributes=site"]
    flags += [f"--config.{key}={value}" for key, value in balls.QUICK.items() if key != "channels"]
    flags += [f"--config.channels.{key}={x}" for key, x in balls.QUICK["channels"].items()]
    flags += ["--config=detect", f"--workdir={tmp_path / 'out'}"]
    assert main(flags) == 0 and main([*flags, "--config.fail_on=shortcut"]) == 1
    assert "The job fails, since fail_on=shortcut." in capsys.readouterr().out
    assert main([*flags, "--config.fail_on=sound"]) == 2
    with pytest.raises(AssertionError, match="shortcut: The model relies on a shortcut"):
        dj.load_run(tmp_path / "out").assert_passes("shortcut")

    unsure = audit(tmp_path / "blind", balls.model(), (images, labels), NO_ENCODERS)
    unsure.assert_passes("shortcut")
    with pytest.raises(AssertionError, match="No regions were searched"):
        unsure.assert_passes()


def test_questions_that_cannot_be_answered_are_refused_before_the_work(tmp_path):
    images, labels, _ = balls.photos("scene", count=60)
    with pytest.raises(dj.InputError, match="needs labelled photos"):
        audit(tmp_path / "a", SCENIC, Arrays(images), ask="a forest")
    with pytest.raises(dj.InputError, match=r"leave out encoders\.words=none"):
        audit(tmp_path / "b", SCENIC, (images, labels), NO_ENCODERS, ask="a forest")
    with pytest.raises(dj.InputError, match="Values go with data in memory"):
        audit(tmp_path / "c", SCENIC, tmp_path, subjects=labels)
