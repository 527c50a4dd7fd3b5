"""What a team does with a finished run: replay, repair and review."""

import csv
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.numpy

import detect_jax as dj
from detect_jax.cli import main
from detect_jax.core.task_settings import make_task
from detect_jax.data import png
from detect_jax.data.sources import open_dataset
from detect_jax.repair import counterfactuals, mixture
from detect_jax.suite.stored import Suite
from tests import toys

NAMES = ("a", '=1+1 <b>"&\x07', "c")


def convnet(path, seed):
    random = np.random.default_rng(seed)
    shapes = {"conv1.weight": (6, 3, 3, 3), "conv1.bias": (6,), "head.weight": (3, 96)}
    weights = {name: random.normal(0, 0.5, shape).astype("f") for name, shape in shapes.items()}
    safetensors.numpy.save_file({**weights, "head.bias": np.zeros(3, "f")}, path)
    # Centred, so that the seeds fall on both sides.
    weights["head.bias"] = -np.median(dj.load_system(path)(real_images()), axis=0)
    safetensors.numpy.save_file({f"module.{k}": v for k, v in weights.items()}, path)
    return path


def real_images():
    generator = toys.generator()
    return dj.Prober(generator).render(toys.styles(generator, 300))


@pytest.fixture(scope="module")
def home(tmp_path_factory, generator):
    """A suite of model.safetensors, whose judge is judge.safetensors, and data that it labelled."""
    home = tmp_path_factory.mktemp("team ü 試")
    dj.save_generator(generator, home / "g")
    model, judge = convnet(home / "model.safetensors", 0), convnet(home / "judge.safetensors", 1)
    sections = {"generator": {"path": home / "g"}, "system": {"model": model}, "seeds": 24}
    task = {"target": 1, "class_names": NAMES}
    dj.run(
        toys.config(**sections, judge={"model": judge, "threshold": 1.5}, task=task), home / "suite"
    )
    labels = dj.load_system(judge)(real_images())[:, 1] > 0
    np.savez(home / "data.npz", images=png.to_bytes(real_images()), labels=labels)
    return home


def launch(name, workdir, **settings):
    flags = [f"--config.{key.replace('__', '.')}={value}" for key, value in settings.items()]
    return main([f"--config=configs/{name}.py", f"--workdir={workdir}", *flags])


def summary_of(workdir):
    return json.loads((workdir / "summary.json").read_text())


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


def test_a_model_that_answers_nan_does_not_pass(home, tmp_path):
    judge = dj.load_system(home / "judge.safetensors")

    def fragile(images):
        return np.where(judge(np.asarray(images)) < 0, np.nan, judge(images))

    settings = {"suite": home / "suite", "system": {"model": fragile, "returns": "logits"}}
    summary = dj.run({"experiment": "replay", **settings}, tmp_path)
    assert summary["not_finite"] == summary["failures"] > 0 and not summary["passed"]


def test_a_suite_of_the_reference_shortcut_passes_only_the_clean_model(reference, tmp_path):
    models, generator = reference / "classifiers", reference / "generators/trained_sleeves.pkl"
    parts = {"system__model": models / "shortcut.onnx", "judge__model": models / "judge.onnx"}
    assert launch("detect", tmp_path / "suite", generator__path=generator, seeds=12, **parts) == 0
    for name, code in (("shortcut", 1), ("clean", 0)):
        settings = {"suite": tmp_path / "suite", "system__model": models / f"{name}.onnx"}
        assert launch("replay", tmp_path / name, **settings) == code


def test_counterfactuals_are_held_out_by_seed_and_make_a_fifth(home):
    suite, task = Suite.open(home / "suite"), make_task("binary", 1, NAMES)
    parts = counterfactuals.split_by_seed(suite, 0.2, seed=0)
    seeds = [set(part["seed"].to_pylist()) for part in parts]
    assert all(seeds) and sum(map(len, seeds)) == len(set.union(*seeds))
    kinds = {(row["oracle"], row["verdict"]) for part in parts for row in part.to_pylist()}
    assert kinds == {("confidence", "spurious"), ("misclassification", "relevant")}
    made = mixture.as_dataset(suite, parts.training, task, None)
    originals = mixture.labelled_for(task, 3, open_dataset(home / "data.npz"), "data")
    known = {made.picture(index).tobytes() for index in range(len(made))}
    for share in (0.2, 0):
        mix = mixture.mixed(originals, made, share, seed=0)
        assert len(mix) == 5 * len(made)
        assert np.mean([mix.picture(i).tobytes() in known for i in range(len(mix))]) == share


@pytest.mark.parametrize("head_only", [True, False])
def test_a_repair_improves_the_model_in_its_own_file_format(home, tmp_path, head_only):
    recipe = {"training__learning_rate": 0.02, "training__head_only": head_only}
    settings = {"suite": home / "suite", "data__path": home / "data.npz", **recipe}
    assert launch("repair", tmp_path, **settings, retest_seeds=12 * head_only) == 0
    summary, repaired = summary_of(tmp_path), tmp_path / "repaired/model.safetensors"
    assert summary["after"]["original"] > summary["before"]["original"] + 0.1
    assert summary["after"]["generated"] > summary["before"]["generated"]
    old, new = map(safetensors.numpy.load_file, (home / "model.safetensors", repaired))
    assert {name: value.shape for name, value in old.items()} == {
        k: v.shape for k, v in new.items()
    }
    assert np.array_equal(old["module.conv1.weight"], new["module.conv1.weight"]) == head_only
    moved = (old["module.head.weight"] != new["module.head.weight"]).any(axis=1)
    assert moved.tolist() == [False, True, False]

    held_out = counterfactuals.split_by_seed(Suite.open(home / "suite"), 0.2, 0).test.to_pylist()
    predicted = dj.load_system(repaired)(toys.read_images(home / "suite", held_out))[:, 1] > 0
    accuracy = np.mean(predicted == [case["label"] for case in held_out])
    assert summary["after"]["generated"] == pytest.approx(accuracy)
    if head_only:
        after = tmp_path / summary["retest"]["after"]["workdir"]
        assert [row["seed"] for row in toys.rows(after, "seeds")] == list(range(24, 36))
        assert summary["retest"]["after"]["errors"] < summary["retest"]["before"]["errors"]


def test_a_black_box_gets_an_image_folder(home, tmp_path):
    onnx = toys.write_onnx(tmp_path / "m.onnx")
    assert launch("repair", tmp_path / "out", suite=home / "suite", model=onnx) == 0
    exported = open_dataset(tmp_path / "out/repair_set/test")
    held_out = counterfactuals.split_by_seed(Suite.open(home / "suite"), 0.2, 0).test
    assert sorted(exported.labels.values) == sorted(held_out["label"].to_pylist())


def test_classes_are_matched_by_name_before_order(tmp_path):
    np.savez(
        tmp_path / "d.npz", x=np.zeros((2, 4, 4), "u1"), y=[0, 1], class_names=["Long", "short"]
    )
    for names, expected in (("short,long", [1, 0]), (None, [0, 1])):
        task = make_task("binary", class_names=names)
        labelled = mixture.labelled_for(task, 1, open_dataset(tmp_path / "d.npz"), "d")
        assert labelled.labels.values.tolist() == expected


@pytest.fixture
def reviewed(home, tmp_path):
    workdir = shutil.copytree(home / "suite", tmp_path / "suite")
    assert launch("review", workdir) == 0
    with (workdir / "review.csv").open(newline="") as file:
        return workdir, list(csv.DictReader(file))


def save_sheet(path, rows, above="", encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        file.write(above)
        csv.writer(file, **dialect).writerows([list(rows[0]), *(row.values() for row in rows)])
    return path


def test_an_untouched_sheet_corrects_nothing(reviewed):
    workdir, rows = reviewed
    before = toys.rows(workdir)
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert launch("review", workdir, verdicts=workdir / "review.csv") == 0
    assert toys.rows(workdir) == before and summary_of(workdir)["corrections"] == 0


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"delimiter": ";", "encoding": "utf-8-sig", "above": "Review, round 2\r\n;;\r\n"},
        {"delimiter": "\t", "encoding": "utf-16"},
    ],
)
def test_corrections_rebuild_the_run(reviewed, saved):
    workdir, rows = reviewed
    before = summary_of(workdir)
    turned = next(row for row in rows if row["verdict"] == "spurious")
    relabelled = next(row for row in rows if row["oracle"] != "confidence" and row["label"])
    turned["verdict"], relabelled["label"] = " Relevant ", "UNSURE"
    sheet = save_sheet(workdir / "mine.csv", rows, **saved)
    for _ in range(2):  # the second time changes nothing
        assert launch("review", workdir, verdicts=sheet) == 0
        after, cases = summary_of(workdir), {case["image"]: case for case in toys.rows(workdir)}
        assert after["channels"]["relevant"] == before["channels"]["relevant"] + 1
        assert after["r_relevance"] > before["r_relevance"] and after["corrections"] == 2
    channel = [c for c in cases.values() if c["channel"] == cases[turned["image"]]["channel"]]
    assert {(c["verdict"], c["judge_verdict"]) for c in channel} == {("relevant", "spurious")}
    assert "misclassification" in {case["oracle"] for case in channel}
    assert cases[relabelled["image"]]["wrong"] is None
    assert "2 corrections from a review" in (workdir / "report.html").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([{"verdict": "relevnat"}], "Line 2 .* Did you mean 'relevant'"),
        ([{"label": "perhaps"}], "Line 2 .* is no label"),
        ([{"generator": "g0123456789ab"}], "another generator"),
        ([{"image": "images/1/x.png"}], "no case of this run"),
        ([{"verdict": "relevant"}, {"verdict": "unknown"}], "Lines 2 and 3 .* different verdicts"),
    ],
)
def test_an_unclear_sheet_is_refused_and_changes_nothing(reviewed, changes, message):
    workdir, rows = reviewed
    spurious = [row for row in rows if row["verdict"] == "spurious"]
    sheet = save_sheet(
        workdir / "mine.csv", [a | b for a, b in zip(spurious, changes, strict=False)]
    )
    with pytest.raises(dj.InputError, match=message):
        dj.run({"experiment": "review", "verdicts": sheet}, workdir)
    assert not (workdir / "corrections.json").exists()
