"""What every registered test generator owes the report, a review, a replay and a repair."""

import csv
import shutil

import pyarrow.parquet as pq
import pytest
from PIL import Image

import detect_jax as dj
from detect_jax import registry
from detect_jax.checkpoints.classifiers import StoredClassifier, save_classifier
from detect_jax.core.files import write_csv
from detect_jax.methods.billboard.corners import COLUMNS
from detect_jax.suite import schema
from tests import blobs, needs, toys

METHODS = {name for name, module in registry.EXPERIMENTS.items() if module.startswith("methods.")}
GENERATORS = sorted(METHODS - {"spray"})  # which explains a model, and makes no cases


@pytest.fixture(scope="module")
def small_configs(tmp_path_factory, generator, blob_data):
    """Every part is a file, so that a review can resume the run."""
    folder = tmp_path_factory.mktemp("parts")
    dj.save_generator(generator, folder / "generator")
    save_classifier(StoredClassifier(blobs.classifier(), {}), folder / "network")
    corners = [f"frame,{','.join(COLUMNS)}"]
    for index, image in enumerate(blobs.blobs(4)[0]):
        Image.fromarray(image).save(folder / f"f{index}.png")
        corners.append(f"f{index},1,1,6,1,1,6,6,6")
    (folder / "corners.csv").write_text("\n".join(corners))

    on_generator = {
        "seeds": 6,
        "generator": {"path": folder / "generator"},
        "system": {"model": toys.write_onnx(folder / "model.onnx")},
        "task": {"target": 0},
    }
    network = {"system": {"model": folder / "network"}}
    on_data = {"seeds": 8, "data": {"path": blob_data}, **network}
    return {
        "detect": on_generator | {"screening": {"top_k": 2}},
        "mimicry": on_generator | {"mimicry": {"population": 8, "generations": 2}},
        "dlfuzz": on_data | {"dlfuzz": {"step": 0.08}},
        "deepxplore": on_data | {"deepxplore": {"step": 0.3}},
        "sinvad": {
            **on_data,
            "vae": {"hidden": 24, "latent": 6, "epochs": 60},
            "sinvad": {"population": 20, "keep": 8, "generations": 20},
        },
        "deepbillboard": {
            **network,
            "frames": folder,
            "corners": folder / "corners.csv",
            "task": {"target": 0, "tolerance": 0.01},
            "billboard": {"iterations": 2, "direction": "up"},
        },
    }


@pytest.fixture(scope="module", params=GENERATORS)
def finished(request, tmp_path_factory, small_configs):
    if request.param == "mimicry":
        needs.module("pymoo")
    workdir = tmp_path_factory.mktemp(request.param)
    config = {"experiment": request.param, **small_configs[request.param]}
    return workdir, config, dj.run(config, workdir)


@pytest.fixture
def exported(finished, tmp_path):
    workdir = shutil.copytree(finished[0], tmp_path / "suite")
    dj.run({"experiment": "review"}, workdir)
    with (workdir / "review.csv").open(newline="") as file:
        return workdir, list(csv.DictReader(file))


def review(workdir, rows):
    write_csv(workdir / "mine.csv", rows)
    return dj.run({"experiment": "review", "verdicts": workdir / "mine.csv"}, workdir)


def test_it_writes_the_shared_tables_and_a_report(finished):
    workdir, config, summary = finished
    for name, shared in (("seeds", schema.SEEDS), ("cases", schema.CASES)):
        assert list(pq.read_schema(workdir / f"{name}.parquet"))[: len(shared)] == list(shared)
    seeds, cases = toys.rows(workdir, "seeds"), toys.rows(workdir)
    tested = {seed["seed"]: seed for seed in seeds if seed["status"] == "tested"}
    assert (summary["seeds"]["total"], summary["seeds"]["tested"]) == (len(seeds), len(tested))
    assert summary["queries"] > len(seeds) + len(cases) and summary["invalid"] == 0
    assert len({case["image"] for case in cases}) == len(cases) >= 3
    for case in cases:
        seed = tested[case["seed"]]
        assert (case["original"], case["prediction_before"]) == (seed["image"], seed["prediction"])
        assert case["flipped"] and (case["wrong"] is None) == (case["label"] is None)
    assert toys.read_images(workdir, cases).shape == (len(cases), *toys.SHAPE)
    headline = registry.closing_lines(config["experiment"], workdir)[1]
    assert headline in (workdir / "report.html").read_text()


def test_an_untouched_sheet_corrects_nothing(finished, exported):
    workdir, rows = exported
    cases, page = toys.rows(workdir), (workdir / "review.html").read_text()
    assert sorted(row["image"] for row in rows) == sorted(case["image"] for case in cases)
    assert all(case["image"] in page for case in cases)
    assert review(workdir, rows) == finished[2] and toys.rows(workdir) == cases


def test_corrected_labels_reach_the_report_a_replay_and_a_repair(finished, exported, tmp_path):
    (workdir, rows), system = exported, finished[1]["system"]
    before = toys.rows(workdir)
    # The model's new answers are right, but for the first case, whose label is its seed's answer.
    labels = {case["image"]: case["prediction_after"] for case in before}
    labels[before[0]["image"]] = before[0]["prediction_before"]
    changed = sum(labels[case["image"]] != case["label"] for case in before)
    for _ in range(2):  # the second time changes nothing
        summary = review(workdir, [row | {"label": labels[row["image"]]} for row in rows])
        cases = toys.rows(workdir)
        assert summary["corrections"] == changed > 0
        assert {case["image"]: case["label"] for case in cases} == labels
        assert [case["wrong"] for case in cases] == [True] + [False] * (len(cases) - 1)
        assert [case["judge_label"] for case in cases] == [case["label"] for case in before]
    assert f"{changed} corrections from a review" in (workdir / "report.html").read_text()
    assert f"{changed} corrections" in " ".join(registry.closing_lines("review", workdir))

    replay = dj.run({"experiment": "replay", "suite": workdir, "system": system}, tmp_path / "re")
    assert (replay["cases"], replay["failures"]) == (len(cases), 1)
    black_box = toys.write_onnx(tmp_path / "model.onnx")
    dj.run({"experiment": "repair", "suite": workdir, "model": black_box}, tmp_path / "fix")
    with (tmp_path / "fix/repair_set/labels.csv").open(newline="") as file:
        assert sorted(float(row["label"]) for row in csv.DictReader(file)) == sorted(
            labels.values()
        )


def test_a_sheet_that_does_not_fit_is_refused(finished, exported):
    workdir, rows = exported
    with pytest.raises(dj.InputError, match="another generator"):
        review(workdir, [rows[0] | {"generator": "g0123456789ab"}])
    if "channel" not in rows[0]:
        with pytest.raises(dj.InputError, match="no channels"):
            review(workdir, [rows[0] | {"verdict": "spurious"}])
    assert not (workdir / "corrections.json").exists()
