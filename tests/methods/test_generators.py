import shutil

import jax
import numpy as np
import pytest

import detect_jax as dj
from detect_jax import registry
from detect_jax.core.task_settings import make_task
from detect_jax.data.dataset import Dataset, Labels
from detect_jax.engine.whole_images import whole_images
from detect_jax.methods.dlfuzz import search as dlfuzz
from detect_jax.methods.mimicry import search as mimicry
from detect_jax.methods.sinvad import search as sinvad
from detect_jax.spaces.generator import LatentSpace, styles_from_w
from detect_jax.suite.data_seeds import DataSeeds
from detect_jax.suite.harness import Harness
from detect_jax.suite.schema import CASES
from tests import blobs, needs, toys

SMALL_VAE = {"hidden": 24, "latent": 6, "epochs": 150}
SMALL_SEARCH = {"population": 20, "keep": 8, "generations": 60}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return blobs.write_data(tmp_path_factory.mktemp("blobs") / "test.npz", seed=1)


def checked_cases(workdir, least):
    """The run's cases, each of which must flip the model from its file."""
    cases = toys.rows(workdir)
    assert len(cases) >= least and set(CASES.names) <= set(cases[0])
    for column, recorded in (("image", "prediction_after"), ("original", "prediction_before")):
        assert blobs.predictions(workdir, cases, column=column).tolist() == [
            c[recorded] for c in cases
        ]
    assert all(c["flipped"] and c["prediction_after"] != c["prediction_before"] for c in cases)
    return cases


def changes(workdir, cases):
    return [toys.read_images(workdir, cases, column) for column in ("original", "image")]


@pytest.mark.parametrize("change", ["light", "occlusion", "blackout"])
def test_deepxplore_finds_disagreements_by_its_kind_of_change(tmp_path, data, change):
    settings = {"change": change, "step": 0.02 if change == "light" else 0.1, "iterations": 60}
    config = blobs.config(
        "deepxplore", data, seeds=64, others=[blobs.classifier(1)], deepxplore=settings
    )
    summary, cases = dj.run(config, tmp_path), checked_cases(tmp_path, 3)
    assert blobs.predictions(tmp_path, cases, seed=1).tolist() == [c["seed"] % 3 for c in cases]
    assert all(case["wrong"] and case["label"] == case["seed"] % 3 for case in cases)
    for before, after in zip(*changes(tmp_path, cases), strict=True):
        rows, columns, _ = np.nonzero(after != before)
        if change == "light":
            assert np.ptp((after - before)[(after > 0) & (after < 1)]) < 1.5 / 255
        elif change == "occlusion":
            assert max(np.ptp(rows), np.ptp(columns)) < 3
        else:
            assert not after[rows, columns].any()
    random = summary["random"]
    assert summary["faulty_seeds"] > random["faulty_seeds_one_try"]
    assert random["random_distance"] > 0.8 * random["search_distance"]
    assert summary["coverage"]["with_cases"] >= summary["coverage"]["seeds"] > 0


@pytest.mark.parametrize("strategy", ["often", "rarely", "weights", "threshold"])
def test_dlfuzz_beats_noise_of_the_same_size(tmp_path, data, strategy):
    summary = dj.run(
        blobs.config("dlfuzz", data, dlfuzz={"strategy": strategy, "step": 0.04}), tmp_path
    )
    checked_cases(tmp_path, 12)
    random = summary["random"]
    assert summary["faulty_seeds"] > 3 * random["faulty_seeds_same_queries"]
    assert random["random_distance"] == pytest.approx(random["search_distance"], rel=0.02)
    assert "Random changes" in "\n".join(registry.closing_lines("dlfuzz", tmp_path))


def test_dlfuzz_goes_on_from_new_coverage(tmp_path, data):
    def queries(distance):
        settings = {"step": 0.02, "iterations": 3, "threshold": 0.8, "requeue_distance": distance}
        return dj.run(
            blobs.config("dlfuzz", data, seeds=3, dlfuzz=settings), tmp_path / str(distance)
        )["queries"]

    assert queries(0.0) == 3 * (1 + 4) < queries(1.0)


def test_neurons_are_matched_with_their_kernels():
    network = blobs.classifier()
    harness = Harness(dj.load_system(network), make_task("multiclass"), None)
    expected = [
        network.weighted["conv0"].kernel[...].mean((0, 1, 2)),
        network.weighted["dense4"].kernel[...].mean(0),
    ]
    found = dlfuzz.mean_incoming_weights(harness, {"relu1": 4, "features": 24})
    np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-6)


def test_a_run_resumes_is_replayed_and_refuses_another(tmp_path, data):
    config = blobs.config("dlfuzz", data, seeds=100, dlfuzz={"strategy": "rarely", "step": 0.04})
    dj.run(config, tmp_path)
    whole, seeds = toys.rows(tmp_path), toys.rows(tmp_path, "seeds")
    shutil.rmtree(max((tmp_path / "shards/search").iterdir(), key=lambda p: p.stat().st_mtime_ns))
    dj.run(config, tmp_path)
    assert (toys.rows(tmp_path), toys.rows(tmp_path, "seeds")) == (whole, seeds)
    replay = {"experiment": "replay", "suite": tmp_path, "system": config["system"]}
    assert dj.run(replay, tmp_path / "replay")["failure_rate"] == 1
    for change in ({"system": {"model": blobs.classifier(1)}}, {"dlfuzz": {"step": 0.1}}):
        with pytest.raises(dj.InputError, match="holds another run"):
            dj.run(config | change, tmp_path)


def test_a_validator_filters_and_steers_a_generator(tmp_path, data):
    def run(weight):
        validator, settings = {"kind": "deepknn", "data": data}, {"step": 0.03, "iterations": 30}
        config = blobs.config(
            "dlfuzz", data, validator=validator, validity_weight=weight, dlfuzz=settings
        )
        return dj.run(config, tmp_path / str(weight)), checked_cases(tmp_path / str(weight), 8)

    (filtered, cases), (steered, _) = run(0.0), run(0.2)
    rejected = [case for case in cases if not case["valid"]]
    assert len(rejected) == filtered["invalid"] > 10
    assert all(case["label"] is None and case["wrong"] is None for case in rejected)
    assert filtered["faulty_seeds"] == len(cases) - len(rejected) < steered["faulty_seeds"]
    assert steered["invalid"] == 0

    validator = {"path": tmp_path / "0.0/validator", "model": blobs.classifier()}
    dj.run(
        {"experiment": "validate", "validator": validator, "inputs": tmp_path / "0.0"},
        tmp_path / "v",
    )
    assert [row["valid"] for row in toys.rows(tmp_path / "v", "verdicts")] == [
        c["valid"] for c in cases
    ]


@pytest.fixture(scope="module")
def boundary(tmp_path_factory, data):
    workdir = tmp_path_factory.mktemp("sinvad")
    return workdir, dj.run(
        blobs.config("sinvad", data, vae=SMALL_VAE, sinvad=SMALL_SEARCH), workdir
    )


def test_sinvad_ends_on_the_boundary(boundary):
    workdir, summary = boundary
    cases = checked_cases(workdir, 22)
    assert np.median([case["boundary_distance"] for case in cases]) < 0.3
    assert all(case["label"] is None for case in cases)
    variation = summary["dropout_variation"]
    assert variation["generated"] > 10 * variation["real"]
    assert sum(count for *_, count in summary["confusion"]["generated"]) == len(cases)
    (path,) = summary["interpolations"]
    assert path["latent"][0] == path["pixel"][0] != path["pixel"][-1] == path["latent"][-1]
    assert (workdir / "figures/confusion.png").exists()
    assert "SINVAD changed the answer" in registry.closing_lines("sinvad", workdir)[1]


def sinvad_run(workdir, data, boundary, settings, **sections):
    vae = {"path": boundary[0] / "vae"}
    return dj.run(
        blobs.config("sinvad", data, vae=vae, sinvad=SMALL_SEARCH | settings, seeds=8, **sections),
        workdir,
    )


def test_sinvad_reaches_a_target_and_a_judge_labels_it(tmp_path, data, boundary):
    judge = {"model": blobs.classifier(1), "min_margin": 0.01}
    sinvad_run(tmp_path, data, boundary, {"goal": "targeted", "target": 2}, judge=judge)
    cases = checked_cases(tmp_path, 3)
    assert {case["prediction_after"] for case in cases} == {2}
    assert [case["label"] for case in cases] == blobs.predictions(tmp_path, cases, seed=1).tolist()


def test_sinvad_finds_where_two_models_differ(tmp_path, data, boundary):
    sinvad_run(tmp_path, data, boundary, {"goal": "differential"}, others=[blobs.classifier(1)])
    cases = checked_cases(tmp_path, 6)
    assert blobs.predictions(tmp_path, cases, seed=1).tolist() == [c["seed"] % 3 for c in cases]


def test_sinvad_reaches_a_wanted_surprise(tmp_path, data, boundary):
    summary = sinvad_run(
        tmp_path, data, boundary, {"goal": "surprise", "surprise": 40.0, "generations": 25}
    )
    assert summary["surprise_error"] < 1
    assert np.median([case["surprise"] for case in toys.rows(tmp_path)]) == pytest.approx(40, abs=1)


@pytest.mark.slow
def test_sinvad_is_steered_to_valid_images(tmp_path, data, boundary):
    validator = {"kind": "deepknn", "data": data, "model": blobs.classifier(1)}
    filtered, steered = (
        sinvad_run(tmp_path / str(w), data, boundary, {}, validator=validator, validity_weight=w)
        for w in (0.0, 1.0)
    )
    assert steered["faulty_seeds"] > filtered["faulty_seeds"]


def test_sinvad_takes_a_black_box(tmp_path, data, boundary):
    needs.module("onnx")
    system = {"model": toys.write_onnx(tmp_path / "model.onnx"), "mean": -0.4}
    np.savez(tmp_path / "bare.npz", images=blobs.blobs(20)[0])
    summary = sinvad_run(
        tmp_path / "out", tmp_path / "bare.npz", boundary, {"generations": 5}, system=system
    )
    assert summary["flipped"] > 3 and summary["dropout_variation"] is None
    for experiment in ("deepxplore", "dlfuzz", "spray"):
        with pytest.raises(dj.InputError, match="differentiates the model"):
            dj.run(
                {"experiment": experiment, "system": system, "data": {"path": data}},
                tmp_path / "no",
            )


def test_children_are_crossed_and_drawn_home():
    home, random = np.zeros(400), np.random.default_rng(0)
    parents = np.ones((2, 400)) * [[1], [2]] * (np.arange(400) % 2)
    children = sinvad._bred(parents, 50, home, 0.01, random)
    assert not children[:, ::2].any() and np.mean(children[:, 1::2] == 0) == pytest.approx(
        0.5, abs=0.02
    )
    assert all(np.count_nonzero(np.diff(child[child != 0].round())) <= 1 for child in children)


def test_mixing_styles_is_mixing_w(generator):
    random = np.random.default_rng(0)
    (first, second), genes = (
        random.normal(size=(2, 1, 4, generator.spec.w_dim)),
        random.random((1, 4)),
    )
    own, rival, expected = (
        np.asarray(jax.jit(styles_from_w)(generator, w))
        for w in (first, second, first + genes[..., None] * (second - first))
    )
    toys.assert_close(mimicry.mixed(generator.space, own[0], rival[0], genes), expected)


@pytest.mark.slow
def test_mimicry_spends_its_budget_and_ends_on_the_boundary(tmp_path, generator):
    needs.module("pymoo")
    typical = toys.model()(whole_images(LatentSpace(generator))(toys.styles(generator, 50))).mean(
        axis=0
    )
    system = dj.load_system(lambda images: toys.model()(images) - typical)  # so all classes occur
    shared = {"generator": {"path": generator}, "system": {"model": system}}
    settings = {"population": 20, "generations": 12}
    config = {
        "experiment": "mimicry",
        **shared,
        "task": {"kind": "multiclass"},
        "mimicry": settings,
    }
    dj.run(config | {"seeds": 4}, tmp_path / "all")
    cases = toys.rows(tmp_path / "all")
    after = system(toys.read_images(tmp_path / "all", cases)).argmax(axis=1)
    assert len(cases) == 4 and all(after != [case["prediction_before"] for case in cases])
    assert all(c["boundary_distance"] <= 0.03 and 240 < c["evaluations"] <= 369 for c in cases)
    dj.run(config | {"seeds": 1, "first_seed": 2}, tmp_path / "one")
    assert toys.rows(tmp_path / "one")[0]["mean_mix"] == cases[2]["mean_mix"]


@pytest.mark.slow
def test_mimicry_is_steered_to_valid_images(tmp_path):
    needs.module("pymoo")
    shared = {key: toys.config()[key] for key in ("generator", "system")}
    generator = shared["generator"]["path"]
    images = whole_images(LatentSpace(generator))(toys.styles(generator, 300))
    np.savez(tmp_path / "data.npz", images=images)
    validator = {"kind": "deepknn", "data": tmp_path / "data.npz", "model": blobs.classifier()}
    config = {"experiment": "mimicry", **shared, "task": {"target": 0}, "seeds": 8}
    config |= {"mimicry": {"population": 20, "generations": 8}}
    config |= {"validator": validator | {"acceptance": 0.4}}
    filtered, steered = (dj.run(config | {"validity_weight": w}, tmp_path / str(w)) for w in (0, 1))
    assert steered["faulty_seeds"] > filtered["faulty_seeds"]


@pytest.mark.parametrize(
    ("names", "values", "task", "outputs", "expected"),
    [
        (("cat", "dog"), [0, 1], {"kind": "multiclass", "class_names": "Dog,fox,Cat"}, 3, [2, 0]),
        (("4", "9"), [0, 1], {"kind": "multiclass"}, 10, [4, 9]),
        (("a", "b"), [1, 0], {"kind": "binary"}, 1, [1, 0]),
        (("a", "b"), [1, 0], {"kind": "multiclass"}, 5, [np.nan] * 2),
        (("a", "b"), [1, 0], {"kind": "regression", "tolerance": 1}, 1, [np.nan] * 2),
        (("a", "b"), [[1, 0], [0, 1]], {"kind": "binary", "target": 1}, 2, [0, 1]),
        (
            ("a", "b"),
            [[1, 0], [0, 1]],
            {"kind": "binary", "target": "a", "class_names": "c,b,a"},
            3,
            [1, 0],
        ),
    ],
)
def test_labels_are_numbered_as_the_model_does(names, values, task, outputs, expected):
    seeds = DataSeeds(Dataset(None, np.arange(2), Labels(np.array(values), names)), toys.SHAPE)
    np.testing.assert_array_equal(seeds.labels(make_task(**task), outputs), expected)


@pytest.mark.parametrize(
    ("experiment", "sections", "message"),
    [
        ("deepxplore", {"deepxplore": {"change": "occl"}}, "use one of light"),
        ("deepxplore", {"others": [toys.model()]}, "needs the hidden layers"),
        ("dlfuzz", {"validity_weight": 1.0}, "steers by a validator"),
        ("dlfuzz", {"seeds": 0}, "above zero"),
        ("sinvad", {"sinvad": {"goal": "targeted"}}, "go together"),
        ("sinvad", {"sinvad": {"goal": "targeted", "target": 3}}, "from 0 to 2"),
        ("sinvad", {"sinvad": {"goal": "differential"}}, "one model in others"),
        ("sinvad", {"sinvad": {"keep": 50}}, "below sinvad.population"),
        ("sinvad", {"vae": {"hidden": 10**6}}, "too large"),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, data, experiment, sections, message):
    with pytest.raises(dj.InputError, match=message):
        dj.run(blobs.config(experiment, data, **sections), tmp_path)
    assert not (tmp_path / "manifest.json").exists()


def test_class_names_stay_text(tmp_path, data):
    hostile = "<script>$\\frac$"
    task = {"class_names": [hostile] * 3}
    dj.run(blobs.config("dlfuzz", data, task=task, dlfuzz={"step": 0.04}), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
