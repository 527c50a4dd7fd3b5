"""Whole DETECT runs on the toy networks."""

import json

import jax.numpy as jnp
import numpy as np
import pytest

import detect_jax as dj
from detect_jax.core.store import RunStore
from detect_jax.methods.detect import boundary, mining
from detect_jax.spaces.generator import LatentSpace
from tests import toys


def of(oracle, cases):
    return [case for case in cases if case["oracle"] == oracle]


def column(cases, name):
    return np.array([case[name] for case in cases])


def outputs(workdir, cases, model=None):
    system = dj.load_system(model or toys.model())
    return [system(toys.read_images(workdir, cases, name)) for name in ("original", "image")]


def other_judge(**sections):
    """A judge that watches another output, so that it finds both kinds of feature."""
    return toys.config(judge={"target": 1}, **sections)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    dj.run(other_judge(), workdir)
    return workdir


def test_every_number_of_a_case_follows_from_its_files(finished, generator):
    cases = toys.rows(finished)
    before, after = (each[:, 0] for each in outputs(finished, cases))
    np.testing.assert_allclose(column(cases, "score_before"), before, atol=1e-5)
    np.testing.assert_allclose(column(cases, "score_after"), after, atol=1e-5)
    np.testing.assert_array_equal(column(cases, "flipped"), before * after < 0)
    confidence = column(cases, "oracle") == "confidence"
    assert (np.sign(before) * (before - after) > 0.4 * np.abs(before))[confidence].all()
    assert (np.abs(column(cases, "delta"))[confidence] == 10).all()
    assert (before * after < 0)[~confidence].all() and np.abs(after[~confidence]).mean() < 0.02

    edits = dj.Edits(*(column(cases, name) for name in ("seed", "channel", "delta")))
    rendered = dj.Prober(generator).render(LatentSpace(generator).styles(np.arange(12)), edits)
    np.testing.assert_allclose(toys.read_images(finished, cases), rendered, atol=0.501 / 255)


def test_boundaries_are_explored_for_relevant_channels_and_relabelled(finished):
    cases = toys.rows(finished)
    assert set(column(of("confidence", cases), "verdict")) == {"relevant", "spurious", "unknown"}
    cases = of("misclassification", cases)
    assert set(column(cases, "verdict")) == {"relevant"}
    judged = outputs(finished, cases)[1][:, 1]
    assert [c["label"] for c in cases] == [None if abs(j) < 0.2 else float(j > 0) for j in judged]
    for case in cases:
        assert case["wrong"] == (
            None if case["label"] is None else case["label"] != case["prediction_after"]
        )


def test_the_summary_follows_from_the_cases(finished):
    summary, cases = json.loads((finished / "summary.json").read_text()), toys.rows(finished)
    verdicts = list({case["channel"]: case["verdict"] for case in cases}.values())
    relevant, spurious = verdicts.count("relevant"), verdicts.count("spurious")
    assert summary["r_relevance"] == pytest.approx(relevant / (relevant + spurious))
    labels = {row["seed"]: row["label"] for row in toys.rows(finished, "seeds")}
    irrelevant = [case for case in cases if case["vote"] == "irrelevant"]
    assert len(irrelevant) > 5 and all(c["label"] == labels[c["seed"]] for c in irrelevant)


def test_a_model_that_judges_itself_has_no_spurious_features(tmp_path):
    summary = dj.run(toys.config(), tmp_path)
    assert summary["r_relevance"] == 1 and summary["confidence"]["wrong"] == 0
    assert summary["confidence"]["flipped"] > 10  # a flip is not yet an error


def test_ambiguous_seeds_are_counted_and_left_out(tmp_path):
    summary = dj.run(toys.config(judge={"min_margin": 2.0}), tmp_path)
    unsure = {row["seed"] for row in toys.rows(tmp_path, "seeds") if abs(row["score"]) < 2}
    assert 0 < summary["seeds"]["ambiguous"] == len(unsure) < 12
    assert not unsure & set(column(toys.rows(tmp_path), "seed"))


def test_without_a_judge_every_candidate_is_explored(tmp_path):
    summary = dj.run(toys.config(judge={"kind": "none"}), tmp_path)
    cases = toys.rows(tmp_path)
    assert summary["r_relevance"] is None and sum(summary["boundary_attempts"].values()) == 12 * 22
    assert {(c["oracle"], c["verdict"], c["wrong"]) for c in cases} == {
        ("misclassification", "unknown", None)
    }


def detector(images):
    """YOLOv8's layout: a box and two classes, for each of three anchors."""
    scores = jnp.stack([toys.model()(images), toys.model(1)(images) - 2], axis=1)
    return jnp.concatenate(
        [jnp.full((len(images), 4, 3), 50.0), 1 / (1 + jnp.exp(-scores))], axis=1
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "model", "flipped"),
    [
        ({"kind": "multiclass", "target": None}, None, lambda a, b: a.argmax(1) != b.argmax(1)),
        ({"kind": "regression", "tolerance": 1.5}, None, lambda a, b: abs(a - b)[:, 0] > 1.5),
        (
            {"kind": "detection", "target": 1},
            detector,
            lambda a, b: (a[:, 5].max(1) >= 0.25) & (b[:, 5].max(1) < 0.25),
        ),
    ],
    ids=["multiclass", "regression", "detection"],
)
def test_both_oracles_serve_the_other_tasks(tmp_path, task, model, flipped):
    section = {"model": model or toys.model()}
    config = toys.config(task=task, system=section, judge=section | {"min_margin": 0.05})
    summary = dj.run(config | {"screening": {"method": "finite_difference"}}, tmp_path)
    cases = toys.rows(tmp_path)
    np.testing.assert_array_equal(
        column(cases, "flipped"), flipped(*outputs(tmp_path, cases, model))
    )
    assert summary["r_relevance"] == 1 and summary["confidence"]["cases"] > 10
    explored = summary["misclassification"]
    assert (
        explored["cases"] == explored["flipped"] > 10 and explored["mean_boundary_distance"] < 0.03
    )


def test_a_black_box_that_returns_probabilities_gives_the_same_cases(tmp_path, caplog):
    dj.run(other_judge(screening={"method": "finite_difference"}), tmp_path / "jax")
    onnx = toys.write_onnx(tmp_path / "model.onnx", last="Sigmoid")
    dj.run(other_judge(system={"model": onnx, "runtime": "onnxruntime"}), tmp_path / "onnx")
    assert "seems to return probabilities" in caplog.text
    toys.assert_same_cases(toys.rows(tmp_path / "onnx"), toys.rows(tmp_path / "jax"), 0.03)


@pytest.mark.slow
@pytest.mark.parametrize("engine", [{"fast": False}, {"memory_gb": 1e-4}], ids=["plain", "small"])
def test_engine_settings_change_no_case(finished, tmp_path, engine):
    dj.run(other_judge(engine=engine), tmp_path)
    toys.assert_same_cases(toys.rows(tmp_path), toys.rows(finished))


def test_bfloat16_cases_are_measured_in_float32(finished, tmp_path):
    dj.run(other_judge(engine={"precision": "bfloat16"}), tmp_path)
    cases = toys.rows(tmp_path)
    np.testing.assert_allclose(
        column(cases, "score_after"), outputs(tmp_path, cases)[1][:, 0], atol=1e-5
    )
    rough, exact = (
        {c["image"] for c in of("confidence", each)} for each in (cases, toys.rows(finished))
    )
    assert len(rough & exact) > 0.95 * len(rough | exact)


def test_steps_in_standard_deviations(tmp_path, generator):
    dj.run(toys.config(units="std", confidence={"step": 5}), tmp_path)
    cases = of("confidence", toys.rows(tmp_path))
    z = np.random.default_rng(0).standard_normal((4000, 6))
    deviations = np.std(generator.styles(z, 1.0), axis=0)[column(cases, "channel")]
    np.testing.assert_allclose(np.abs(column(cases, "delta")), 5 * deviations, rtol=0.1)


def test_hill_climbing_finds_the_same_flips_for_more_queries(finished, tmp_path):
    dj.run(other_judge(boundary={"method": "hill_climbing"}), tmp_path)
    climbed, found = (of("misclassification", toys.rows(each)) for each in (tmp_path, finished))
    assert column(climbed, "image").tolist() == column(found, "image").tolist()
    assert column(climbed, "evaluations").mean() > 5 * column(found, "evaluations").mean()


def test_a_boundary_that_its_file_does_not_cross_is_moved_out(tmp_path, monkeypatch):
    refine = boundary.refine

    def falls_short(*arguments):
        found = refine(*arguments)
        return found._replace(x=found.x * 0.9)

    monkeypatch.setattr(boundary, "refine", falls_short)
    summary = dj.run(toys.config(), tmp_path)
    before, after = outputs(tmp_path, of("misclassification", toys.rows(tmp_path)))
    assert (before[:, 0] * after[:, 0] < 0).all() and len(after) > 10
    assert summary["boundary_attempts"]["lost_in_rounding"] == 0


def test_nan_is_counted_and_never_a_flip(tmp_path):
    def fragile(images):
        values = toys.model()(images)
        return jnp.where(values < 0, jnp.nan, values + 1)

    config = toys.config(system={"model": fragile}, judge={"kind": "none"})
    summary = dj.run(config | {"screening": {"method": "finite_difference"}}, tmp_path)
    assert summary["seeds"]["not_finite"] > 0 and summary["boundary_attempts"]["not_finite"] > 0
    assert summary["not_finite"] > 0 and toys.rows(tmp_path) == []


def test_more_seeds_extend_a_run_without_compiling_or_repeating(finished, tmp_path):
    dj.run(other_judge(seeds=5), tmp_path)
    with toys.compilations() as compiled:
        summary = dj.run(other_judge(), tmp_path)
    assert compiled == []
    toys.assert_same_cases(toys.rows(tmp_path), toys.rows(finished))
    assert summary["stages"]["seeds"]["queries"] == 12
    assert dj.run(other_judge(), tmp_path)["queries"] == summary["queries"]


def test_an_interrupted_run_resumes(finished, tmp_path, monkeypatch):
    config, mine_shard, shards = other_judge(engine={"memory_gb": 1e-4}), mining.mine_shard, []

    def interrupted_once(context, numbers, *rest):
        shards.append(numbers[0])
        tables = mine_shard(context, numbers, *rest)
        if len(shards) == 2:
            raise KeyboardInterrupt
        return tables

    monkeypatch.setattr(mining, "mine_shard", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        dj.run(config, tmp_path)
    dj.run(config, tmp_path)
    assert len(shards) == len(set(shards)) + 1
    toys.assert_same_cases(toys.rows(tmp_path), toys.rows(finished))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"confidence": {"step": 5}}, "confidence.step was 10.0, now 5.0"),
        (lambda: {"generator": {"path": toys.generator(seed=1)}}, "hashes.generator"),
        (lambda: {"system": {"model": toys.model(1)}}, "hashes.system"),
    ],
)
def test_another_runs_directory_is_refused(finished, change, message):
    manifest = (finished / "manifest.json").read_text()
    with pytest.raises(dj.InputError, match=message):
        dj.run(other_judge(**change()), finished)
    assert (finished / "manifest.json").read_text() == manifest


def test_a_second_writer_and_a_foreign_folder_are_refused(tmp_path):
    with RunStore(tmp_path).locked(), pytest.raises(dj.InputError, match="Another process"):
        dj.run(toys.config(), tmp_path)
    (tmp_path / "images").mkdir()
    with pytest.raises(dj.InputError, match="would be overwritten"):
        dj.run(toys.config(), tmp_path)


@pytest.mark.slow
def test_a_conditional_grey_generator_needs_no_settings(tmp_path):
    generator = toys.generator(classes=3, embedding_dim=4, image_channels=1)
    model = toys.write_onnx(tmp_path / "m.onnx")
    sections = {"generator": {"path": generator}, "system": {"model": model}}
    summary = dj.run(toys.config(**sections, judge={"kind": "none"}, seeds=4), tmp_path / "run")
    assert summary["misclassification"]["flipped"] > 0


def test_only_the_named_layers_give_candidates(tmp_path):
    dj.run(toys.config(screening={"layers": "b4,b8.torgb"}), tmp_path)
    assert set(column(toys.rows(tmp_path), "layer")) == {"b4.conv1", "b8.torgb"}
