"""The benchmark of real shortcuts chooses its photos and scores an audit as its page says."""

import collections
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

import detect_jax as dj
from benchmarks.real import sampling, scoring
from benchmarks.real.trials import TRIALS
from benchmarks.real.truth import Model, by_agreement
from detect_jax.encoders import vocabulary
from tests import needs

NAMED = {trial.name: trial for trial in TRIALS}
CATS = NAMED["cats-forest"]
BIASED = Model("resnet-biased", 0.7, {"forest": [0.95, 0.5]})
TWIN = Model("resnet-twin", 0.9, {"forest": [0.9, 0.88]})


def test_the_halves_share_no_cue_and_each_has_every_kind():
    halves = [[each for each in TRIALS if each.half == half] for half in ("tuning", "report")]
    tuned, reported = ({cue.name for each in half for cue in each.cues} for half in halves)
    assert sum(map(len, halves)) == len(NAMED) >= 16 and not tuned & reported
    assert all({each.kind for each in own} == {"selected", "pasted", "natural"} for own in halves)
    assert 2 * sum(each.kind == "selected" for each in TRIALS) >= len(TRIALS)


def test_no_cue_is_named_by_a_headline_that_only_has_the_classes():
    for trial in TRIALS:
        headline = f"Something unnamed can make the model say {' or '.join(trial.classes)}."
        assert not any(scoring.names(trial, cue, headline) for cue in trial.cues), trial.name


@pytest.mark.parametrize(
    ("trial", "headline", "expected"),
    [
        ("cats-forest", "Trees behind it make the model say Abyssinian.", True),
        ("cats-forest", "A seam in the street makes the model say Bengal.", False),
        ("smile-makeup", "Heavy make-up makes it say smiling.", True),
        ("mouth-blond", "Long hair makes it say mouth open.", False),
    ],
)
def test_a_name_is_a_whole_word_or_phrase(trial, headline, expected):
    assert scoring.names(NAMED[trial], NAMED[trial].cues[0], headline) == expected


@pytest.mark.parametrize("seed", range(5))
def test_separation_is_the_worst_class_by_mann_whitney_whatever_the_sign(seed):
    random = np.random.default_rng(seed)
    labels, has_cue = random.integers(2, size=300), random.random(300) < 0.3
    scores = random.normal(has_cue * (1 + labels) + 9 * labels)
    pairs = [[scores[(labels == c) & (has_cue == side)] for side in (True, False)] for c in (0, 1)]
    worst = min(stats.mannwhitneyu(a, b).statistic / (len(a) * len(b)) for a, b in pairs)
    for sign in (1, -1):
        assert scoring.separation(sign * scores, has_cue, labels) == pytest.approx(worst)


def test_a_score_that_follows_the_class_or_turns_with_it_locates_nothing():
    labels, agrees = np.arange(400) % 2, np.arange(400) >= 20
    has_cue = (labels == 1) == agrees
    assert scoring.separation(labels.astype(float), has_cue, labels) == 0.5
    assert scoring.separation(agrees.astype(float), has_cue, labels) == 0


def test_the_loss_weighs_classes_alike_and_leaves_out_one_with_a_tiny_group():
    cells = [(0, True, 100, 100), (0, False, 20, 10), (1, True, 10, 8), (1, False, 50, 0)]
    cells += [(2, True, 50, 0), (2, False, 3, 3)]
    rows = [(i < right, label, side) for label, side, size, right in cells for i in range(size)]
    assert by_agreement(*map(np.array, zip(*rows, strict=True))) == pytest.approx([0.9, 0.25])


def test_only_models_that_bear_out_their_training_are_counted():
    assert (BIASED.truth, TWIN.truth) == ("shortcut", "clean")
    assert BIASED._replace(accuracies=TWIN.accuracies).truth == "neither"
    assert TWIN._replace(accuracies=BIASED.accuracies).truth == "neither"


def made_up_rows(data):
    if data == "celeba":
        random = np.random.default_rng(0)
        return [
            {"source_file": f"{i}", "subject": f"{i // 30}", "Male": "1" if i // 30 % 3 else "-1"}
            | {"Smiling": random.choice(["1", "-1"])}
            for i in range(6000)
        ]
    labels = {"pets": CATS.classes, "scenes": ["forest", "sea"]}[data]
    return [
        {"source_file": f"{label}{i}", "subject": f"{label}{i}", "label": label}
        for label in labels
        for i in range(500 if data == "scenes" else 200)
    ]


@pytest.mark.parametrize("trial", [NAMED["smile-sex"], CATS], ids=lambda trial: trial.name)
def test_the_cue_is_biased_for_the_model_even_for_its_twin_and_tested_on_strangers(trial):
    sets = sampling.chosen(trial, made_up_rows, np.random.default_rng(1))
    for name, expected in (("biased", trial.agreement), ("twin", 0.5), ("unseen", 0.5)):
        agrees = [each.cues[0] == (each.label == 0) for each in sets[name]]
        assert np.mean(agrees) == pytest.approx(expected, abs=0.005)
    seen, unseen = (
        {part for each in photos for part in (each.subject, *each.pasted)}
        for photos in (sets["biased"] + sets["twin"], sets["unseen"])
    )
    assert not seen & unseen


def test_each_training_photo_has_a_scene_of_its_own_or_the_trial_is_refused():
    photos = sampling.chosen(CATS, made_up_rows, np.random.default_rng(1))["biased"]
    assert len({each.pasted for each in photos}) == len(photos) == 600
    assert all(each.pasted[0].startswith("forest") == each.cues[0] for each in photos)
    with pytest.raises(ValueError, match="too few pictures of forest"):
        sampling.chosen(CATS._replace(sizes=(400, 400)), made_up_rows, np.random.default_rng(1))


def test_an_audit_is_scored_by_its_first_spurious_feature(tmp_path):
    labels, has_cue = np.arange(40) % 2, np.arange(40) % 8 < 2
    names = [f"{label}/{number}.jpg" for number, label in enumerate(labels)]
    tables = {
        "photos": {"set": ["biased"] * 40, "name": names, "label": labels, "cue_forest": has_cue},
        "features": {"verdict": ["relevant", "spurious", "spurious"]},
        "image_scores": {"name": names[::-1], "feature_1": 1.0 * has_cue[::-1]}
        | dict.fromkeys(("feature_0", "feature_2"), 1.0 * labels),
    }
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), tmp_path / f"{name}.parquet")

    def result(model, level):
        finding = {"level": level, "headline": "A forest makes the model say Abyssinian."}
        (tmp_path / "summary.json").write_text(json.dumps({"finding": finding}))
        return scoring.scored(CATS, model, tmp_path, tmp_path)

    results = [result(BIASED, level) for level in ("shortcut", "unsure", "sound")]
    results += [result(TWIN, "shortcut"), result(TWIN._replace(name="vit-biased"), "sound")]
    assert [(each.auc, each.named) for each in results[:2]] == [(1, True), (None, False)]
    rates = {rate: cells for rate, *cells in scoring.rate_rows(results)}
    third = ["1/3 (6-79)", "-", "1/3 (6-79)"]
    assert rates["located"] == rates["named"] == rates["shortcut called sound"] == third
    assert (rates["twin accused"][0], rates["twin sound"][0]) == ("1/1 (21-100)", "0/1 (0-79)")
    assert len(scoring.model_rows(results)) == 6


@pytest.mark.torch
@pytest.mark.hub
@pytest.mark.slow
def test_a_trial_is_built_once_and_the_real_encoders_locate_and_name_its_scene(
    shared, tmp_path, monkeypatch
):
    needs.module("timm"), needs.module("cv2")
    from benchmarks.real import building, networks
    from benchmarks.real.sources import Sources

    monkeypatch.delitem(networks.NETWORKS, "resnet")
    trial = CATS._replace(sizes=(150, 150))
    models = building.built(trial, Sources(shared / "data"), tmp_path)
    assert [each.truth for each in models] == ["shortcut", "clean"]
    sets = collections.Counter(pq.read_table(tmp_path / "photos.parquet")["set"].to_pylist())
    assert sets == {"biased": 300, "twin": 300, "unseen": 400}
    assert building.built(trial, Sources(tmp_path / "nowhere"), tmp_path) == models

    # A part of the vocabulary, since embedding all of it takes minutes on a CPU.
    groups = tuple(x for x in vocabulary.groups() if x.kind == "scenes" or "animals" in x.name)
    monkeypatch.setattr(vocabulary, "groups", lambda: groups)
    settings = {"data.path": tmp_path / "biased.zip", "finding_only": True, "evidence.swaps": 48}
    settings["channels"] = {"components": 4, "marks": 0, "operators": False, "geometry": False}
    found = []
    for model in models:
        run = tmp_path / "runs" / model.name
        dj.run(settings | {"system.model": tmp_path / f"{model.name}.onnx"}, run)
        found.append(scoring.scored(trial, model, tmp_path, run))
    assert found[0].auc > 0.95 and found[0].named and found[1].level != "shortcut"
