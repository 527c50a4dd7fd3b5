"""Whole runs with a generator at the default settings, on the demo's weights and on toys."""

import json
import shutil

import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import detect_jax as dj
from detect_jax.auditing import confirmation
from detect_jax.core.store import RunStore
from detect_jax.experiments.demo import WEIGHTS
from detect_jax.report.marking import marking_data
from detect_jax.spaces.generator import LatentSpace
from detect_jax.suite.corrections import Corrections
from tests import toys

QUICK = {"experiment": "demo", "seeds": 14, "oracles": "confidence", "screening.samples": 2}


def backdrop_change(workdir):
    frames = toys.rows(workdir, "features")[0]["frames"]
    first, last = toys.read_images(workdir, [{"image": frames[end]} for end in (0, -1)])
    return np.abs(last - first)[:2, :2].max(), np.abs(last - first)[12:20, 13:19].mean()


@pytest.mark.slow
def test_steps_end_with_the_natural_range_unless_one_is_given(demo, generator, tmp_path):
    space = LatentSpace(dj.load_generator(WEIGHTS / "generator"))
    natural = space.generator.styles(np.random.default_rng(0).normal(size=(4000, 64)), 1.0)
    cases = [case for case in toys.rows(demo) if case["oracle"] == "confidence"]
    seed, channel, delta = (np.array([c[k] for c in cases]) for k in ("seed", "channel", "delta"))
    ends = space.styles(np.arange(32))[seed, channel] + delta
    deviations = (ends - natural.mean(axis=0)[channel]) / natural.std(axis=0)[channel]
    np.testing.assert_allclose(np.abs(deviations), 3, atol=0.3)
    assert any("torgb" in case["layer"] for case in cases)

    dj.run(toys.config(paper=None, confidence={"step": 7}, oracles="confidence"), tmp_path)
    assert {(abs(c["delta"]), "torgb" in c["layer"]) for c in toys.rows(tmp_path)} == {(7, False)}


def test_a_shortcut_case_is_its_seed_with_several_channels_moved(demo):
    cases, space = (
        toys.rows(demo, "shortcut_cases"),
        LatentSpace(dj.load_generator(WEIGHTS / "generator")),
    )
    styles = space.styles(np.array([case["seed"] for case in cases]))
    for row, case in zip(styles, cases, strict=True):
        row[case["channels"]] += case["deltas"]
    images = toys.read_images(demo, cases)
    np.testing.assert_allclose(dj.Prober(space).render(styles), images, atol=0.51 / 255)
    assert len(cases[0]["channels"]) > 3 and {case["feature"] for case in cases} == {0}
    assert not {case["seed"] for case in cases} & {
        seed["seed"] for seed in toys.rows(demo, "seeds")
    }
    labels = [case["label"] for case in cases]
    assert list(dj.load_system(WEIGHTS / "judge")(images)[:, 0] > 0) == labels


def test_a_judge_that_shares_the_shortcut_does_not_clear_it(tmp_path):
    summary = dj.run(QUICK | {"judge.model": WEIGHTS / "biased"}, tmp_path)
    assert summary["r_relevance"] == 1 and summary["finding"]["level"] == "unsure"
    backdrop, garment = backdrop_change(tmp_path)
    assert backdrop > 0.1 and garment < backdrop / 2
    page = (tmp_path / "report.html").read_text()
    assert "<img" in page.partition("</header>")[0] and '<section id="unknown"' in page


@pytest.mark.parametrize(
    ("changed", "fault"),
    [(np.negative, "disagree on"), (lambda logits: logits / 100, "could label only")],
)
def test_a_judge_that_fails_on_unedited_seeds_clears_nothing(tmp_path, changed, fault):
    judge = dj.load_system(WEIGHTS / "judge")
    settings = {"model": lambda images: changed(judge(np.asarray(images))), "returns": "logits"}
    finding = dj.run(QUICK | {"classifier": "clean", "judge": settings}, tmp_path)["finding"]
    assert finding["level"] == "unsure" and fault in finding["cautions"][0]


@pytest.mark.slow
def test_a_good_judge_is_trusted_beside_a_model_that_is_often_wrong(tmp_path):
    judge, space = dj.load_system(WEIGHTS / "judge"), dj.load_generator(WEIGHTS / "generator")
    seeds = dj.Prober(space).render(LatentSpace(space).styles(np.arange(14)))
    lean = np.sort(judge(seeds)[:, 0])[-2]
    parts = {"generator.path": WEIGHTS / "generator", "judge.model": WEIGHTS / "judge"}
    model = {"model": lambda images: judge(np.asarray(images)) - lean, "returns": "logits"}
    config = {"experiment": "detect", "system": model, "screening.method": "finite_difference"}
    checked = dj.run(QUICK | parts | config | {"finding_only": True}, tmp_path)["checks"]["judge"]
    assert checked["seeds"]["right"] < 0.62 * checked["seeds"]["answered"]
    assert not checked["faults"]


@pytest.mark.parametrize(("doubts", "level"), [(1, "shortcut"), (9, "unsure")])
def test_split_votes_are_followed_by_more(tmp_path, monkeypatch, doubts, level):
    rounds, ask_judge = [], confirmation.ask_judge

    def doubting(harness, wanted):
        rounds.append(wanted)
        count = 5 * (len(rounds) <= doubts)
        return [["relevant"] * count + votes[count:] for votes in ask_judge(harness, wanted)]

    monkeypatch.setattr(confirmation, "ask_judge", doubting)
    assert dj.run(QUICK | {"finding_only": True}, tmp_path)["finding"]["level"] == level
    hosts = [
        row for each in rounds for x, pairs in each if x is rounds[1][0][0] for row in pairs.rows
    ]
    assert len(set(hosts)) == len(hosts) > 32


@pytest.mark.slow
def test_photos_confirm_the_generators_finding_and_share_its_card(tmp_path):
    generator = dj.load_generator(WEIGHTS / "generator")
    latents = np.random.default_rng(5).normal(size=(600, generator.z_dim))
    images = dj.Prober(generator).render(generator.styles(latents, 1.0))
    labels = (dj.load_system(WEIGHTS / "judge")(images)[:, 0] > 0).astype(int)
    parts = {"generator.path": WEIGHTS / "generator", "judge.model": WEIGHTS / "judge"}
    config = QUICK | parts | {"experiment": "detect", "system.model": WEIGHTS / "biased"}
    summary = dj.run(config | {"data.path": (images, labels)}, tmp_path)
    assert summary["finding"]["level"] == "shortcut" and backdrop_change(tmp_path)[0] > 0.1
    assert [row["verdict"] for row in toys.rows(tmp_path, "features")].count("spurious") == 1
    assert toys.rows(tmp_path, "features")[0]["observed"]["low"] > 0
    checks = summary["checks"]
    assert checks["generator"]["coverage"] > 0.9
    assert checks["judge"]["photos"]["right"] == checks["judge"]["photos"]["answered"] > 150

    # The photos' channels are numbered apart from the generator's.
    channel = next(
        x
        for x in toys.rows(tmp_path, "features")
        if x["source"] == "photos" and x["verdict"] != "relevant"
    )["channels"][0]
    marks = [{"source": "photos", "channel": channel, "verdict": "relevant"}]
    saved = marking_data(store := RunStore(tmp_path)) | {"verdicts": marks, "labels": {}}
    (path := tmp_path / "marks.json").write_text(json.dumps(saved))
    dj.run({"experiment": "review", "verdicts": path, "data.path": (images, labels)}, tmp_path)
    assert Corrections.read(store) == Corrections(sources={"photos": {channel: "relevant"}})


def test_a_review_of_the_card_overrules_it_and_can_be_taken_back(demo, tmp_path):
    workdir, channels = (
        shutil.copytree(demo, tmp_path / "run"),
        toys.rows(demo, "features")[0]["channels"],
    )
    before = dj.load_run(demo).summary
    for verdict, level in (("relevant", "unsure"), ("spurious", "shortcut")):
        marks = [{"source": "generator", "channel": c, "verdict": verdict} for c in channels]
        saved = marking_data(RunStore(workdir)) | {"verdicts": marks, "labels": {}}
        (tmp_path / "marks.json").write_text(json.dumps(saved))
        summary = dj.run({"experiment": "review", "verdicts": tmp_path / "marks.json"}, workdir)
        assert summary["finding"]["level"] == level
        assert bool(toys.rows(workdir, "shortcut_cases")) == (level == "shortcut")
    assert not summary["corrections"]
    assert summary["stages"]["confirmation"] == before["stages"]["confirmation"]


def shifted(model, offset, images):
    return model(images) + offset


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gradient", "finite_difference"])
def test_a_constant_on_all_logits_changes_no_multiclass_result(tmp_path, method):
    found = []
    for offset in (0.0, 30.0):
        model = {"model": Partial(shifted, toys.model(), jnp.float32(offset)), "returns": "logits"}
        task, screening = {"kind": "multiclass", "target": None}, {"method": method, "top_k": 4}
        config = toys.config(paper=None, system=model, judge=model, task=task, screening=screening)
        dj.run(config | {"oracles": "confidence"}, workdir := tmp_path / str(offset))
        found.append(
            {(c["seed"], c["channel"]): (c["vote"], c["effect"]) for c in toys.rows(workdir)}
        )
    assert len(found[0]) > 10 and found[0].keys() == found[1].keys()
    for key, (vote, effect) in found[0].items():
        assert found[1][key] == (vote, pytest.approx(effect, rel=0.02))


def test_a_regression_is_audited_too_and_an_unrelated_judge_is_noticed(tmp_path):
    task = {"kind": "regression", "tolerance": 0.5}
    dj.run(toys.config(paper=None, task=task, judge={"model": toys.model(1)}), tmp_path)
    edits = toys.rows(tmp_path, "features")
    assert edits[0]["effect"] > 0.1 and edits[0]["favours"] is None
    assert any(each["flipped_seeds"] for each in edits)
    finding = dj.load_run(tmp_path).finding
    assert finding.level != "sound" and "The judge and the model disagree" in str(dict(finding))
