"""The default repair, from a run on photos."""

import csv
import json
import shutil

import numpy as np
import onnx
import pyarrow.compute as pc
import pytest

import detect_jax as dj
from detect_jax import registry
from detect_jax.core.store import RunStore
from detect_jax.data.sources import open_dataset
from detect_jax.repair import material, preparing
from detect_jax.repair.tuning import Tuner
from detect_jax.suite.stored import Suite
from tests import bars
from tests.repair import cued

NAME = "<b>upright"


def write_photos(path, *arguments, **options):
    images, labels, _ = bars.photos(*arguments, **options)
    np.savez(path, images=images, labels=labels, class_names=["flat", NAME])
    return path


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    home = tmp_path_factory.mktemp("cued")
    settings = {
        "data.path": write_photos(home / "photos.npz"),
        "system.model": cued.write_onnx(home / "m.onnx"),
        "task": {"target": 1, "class_names": ("red", NAME, "green")},
        "channels": {"components": 6, "marks": 0, "operators": False, "geometry": False},
        "seeds": 12,
        "oracles": "confidence",
    }
    assert dj.run(settings, home / "suite")["finding"]["level"] == "shortcut"
    return home / "suite"


def repair(suite, workdir, **settings):
    quick = {"retest_seeds": 0} | ({} if "share" in settings else {"steps": 100})
    return dj.run({"experiment": "repair", "suite": suite, **quick, **settings}, workdir)


def gate_rows(suite):
    rows = dj.load_run(suite).image_scores.to_pylist()
    return [int(row["name"].split()[-1]) for row in rows if row["split"] == "gate"]


def said(workdir):
    return " ".join(" ".join(registry.closing_lines("repair", workdir)).split())


@pytest.fixture(scope="module")
def fixed(suite):
    repair(suite, workdir := suite.with_name("fix"), retest_seeds=12)
    return workdir


def test_an_onnx_model_comes_back_as_it_came_and_without_its_shortcut(suite, fixed):
    old, new = suite.with_name("m.onnx"), fixed / "repaired/m.onnx"
    assert cued.swapped_accuracy(old) < 0.3
    assert cued.swapped_accuracy(new, runtime="onnxruntime") > 0.9
    before, after = (cued.outputs_when_swapped(each)[0][:, ::2] > 0 for each in (old, new))
    assert np.mean(before == after) > 0.97
    graphs = [onnx.load(each) for each in (old, new)]
    for graph in graphs:
        for tensor in graph.graph.initializer:
            tensor.ClearField("raw_data")
    assert graphs[0] == graphs[1]
    replay = {"experiment": "replay", "suite": suite, "system.model": new}
    checked = dj.run(replay, fixed.with_name("replay"))
    assert checked["failures"] == checked["misread"] == 0 < checked["cases"]
    # Without its main cue, a model's lesser ones are a larger share of its answer.
    assert checked["passed"] or dj.load_run(fixed).summary["retest"]["after"]["level"] == "shortcut"


def test_the_report_has_the_true_groups_a_control_and_a_new_run(suite, fixed):
    summary, (_, labels, has_cue) = dj.load_run(fixed).summary, bars.photos()
    assert 78 <= (gated := len(gate_rows(suite))) <= 82
    assert summary["photos"] == {"training": 352 - gated, "validation": 48, "test": gated}
    tested = sorted(group["real"][1] for group in summary["after"]["groups"])
    np.testing.assert_allclose(
        tested, np.sort(np.bincount((2 * labels + has_cue)[gate_rows(suite)])), atol=1
    )
    assert (
        summary["after"]["score"] > summary["control"]["score"] > summary["before"]["score"] - 0.1
    )
    assert summary["gains"]["control"][1] > 0 and summary["others_changed"] <= 0.03
    assert summary["retest"]["before"]["level"] == "shortcut"
    before, after = (summary["retest"][side] for side in ("before", "after"))
    assert "upper left" in before["headline"] and 10 * after["errors"] < before["errors"]
    again = dj.load_run(fixed / summary["retest"]["after"]["workdir"])
    spurious = [x for x in again.features.to_pylist() if x["verdict"] == "spurious"]
    assert not any("upper left" in each["description"] for each in spurious)
    assert (
        again.image_scores["split"] == dj.load_run(fixed.with_name("suite")).image_scores["split"]
    )
    page = (fixed / "report.html").read_text()
    assert "&lt;b&gt;upright" in page and NAME not in page and "give unseen ones" in said(fixed)


def test_nothing_trains_on_the_gates_photos_under_any_name(suite, tmp_path, monkeypatch):
    images, labels, _ = bars.photos()
    gated, seen = gate_rows(suite), []
    order = np.r_[np.arange(400)[::-1], gated]
    np.savez(path := tmp_path / "more.npz", images=images[order], labels=labels[order])

    def split(*arguments):
        seen.extend(material.split_photos(*arguments))
        raise KeyboardInterrupt

    monkeypatch.setattr(preparing, "split_photos", split)
    with pytest.raises(KeyboardInterrupt):
        repair(suite, tmp_path / "fix", **{"data.path": path})
    training, validation, test = (
        {part.dataset.picture(row).tobytes() for row in range(len(part))} for part in seen
    )
    gate = {each.tobytes() for each in images[gated]}
    assert len(gate) >= 70 and gate <= test and not gate & (training | validation)


def test_a_killed_repair_trains_only_what_is_left(suite, fixed, tmp_path, monkeypatch):
    trained, calls = Tuner.trained, []

    def dying(*arguments):
        calls.append(arguments[1])
        if len(calls) == 2:
            raise KeyboardInterrupt
        return trained(*arguments)

    monkeypatch.setattr(Tuner, "trained", dying)
    with pytest.raises(KeyboardInterrupt):
        repair(suite, tmp_path)
    assert not (tmp_path / "repaired").exists()
    repair(suite, tmp_path)
    assert len(calls) == 5  # three recipes and the control, and one of them twice
    assert (tmp_path / "repaired/m.onnx").read_bytes() == (fixed / "repaired/m.onnx").read_bytes()
    with pytest.raises(dj.InputError, match="steps was 100, now 5"):
        repair(suite, tmp_path, steps=5)
    with pytest.raises(dj.InputError, match="would overwrite"):
        repair(suite, tmp_path, model=tmp_path / "repaired/m.onnx")


def test_nothing_is_offered_unless_it_beats_the_control(suite, fixed, tmp_path):
    shutil.copytree(fixed, tmp_path / "again")
    # As if more training on the photos as they are had done as well.
    chosen = dj.load_run(fixed).summary["recipe"]
    recipes = tmp_path / "again/shards/recipes"
    shutil.copyfile(
        recipes / f"{chosen}.safetensors", recipes / f"{chosen.split('-')[0]}-unchanged.safetensors"
    )
    summary = repair(suite, tmp_path / "again")
    assert summary["model"] is None and not (tmp_path / "again/repaired").exists()
    assert said(tmp_path / "again").startswith("Nothing beat the control")


def test_flax_weights_are_repaired_by_edits_where_a_group_has_no_photos(suite, tmp_path):
    model, photos = cued.write_weights(tmp_path / "m.safetensors"), tmp_path / "agreeing.npz"
    sets = {
        "data.path": write_photos(photos, agreement=1.0),
        "test.path": suite.with_name("photos.npz"),
    }
    summary = repair(suite, tmp_path / "fix", model=model, layers="head", steps=None, **sets)
    assert summary["test_images"] == 400 and "relies on edits there" in said(tmp_path / "fix")
    assert cued.swapped_accuracy(tmp_path / "fix/repaired/m.safetensors") > 0.9


@pytest.mark.torch
def test_a_pytorch_module_gets_a_state_dict_and_is_left_as_it_was(suite, tmp_path, torch):
    module = cued.module(torch)
    assert repair(suite, tmp_path, model=module)["model"] == "repaired/state_dict.pt"
    assert cued.swapped_accuracy(module) < 0.3
    module.load_state_dict(torch.load(tmp_path / "repaired/state_dict.pt", weights_only=True))
    assert cued.swapped_accuracy(module) > 0.9
    own = {"share": 0.5, "training.learning_rate": 0.01, "training.epochs": 1}
    summary = repair(suite, tmp_path / "own", model=cued.module(torch), **own)
    new = torch.load(tmp_path / "own" / summary["model"], weights_only=True)
    moved = {name for name, old in cued.state_dict().items() if (new[name].numpy() != old).any()}
    assert moved == {"head.weight", "head.bias"}


@pytest.mark.slow
def test_a_generators_cases_are_used_alone_where_no_cue_can_be_measured(home, tmp_path):
    summary = repair(home / "suite", tmp_path, **{"data.path": home / "data.npz"})
    assert sum(summary["cases"].values()) == len(Suite.open(home / "suite").shortcut_cases)
    assert [each["data"] for each in summary["recipes"]] == ["mixed", "mixed", "unchanged"]
    assert summary["after"]["original"] > summary["before"]["original"] + 0.1
    assert "the suite's cases alone" in said(tmp_path)


@pytest.mark.parametrize("stored", ["http://127.0.0.1:9/v2/models/m", "tests.nowhere:model"])
def test_a_model_that_is_not_loaded_gets_edits_and_weights(suite, tmp_path, stored):
    shutil.copytree(suite, theirs := tmp_path / "suite")
    manifest = json.loads((theirs / "manifest.json").read_text())
    manifest["config"]["system"]["model"] = stored
    (theirs / "manifest.json").write_text(json.dumps(manifest))
    assert repair(theirs, tmp_path / "fix")["model"] is None
    assert ("is a server" if "http" in stored else f"--config.model={stored}") in said(
        tmp_path / "fix"
    )
    with (tmp_path / "fix/repair_set/weights.csv").open() as file:
        weights = [float(x["weight"]) * (x["split"] == "train") for x in csv.DictReader(file)]
    _, labels, has_cue = bars.photos()
    shares = np.bincount(2 * labels + has_cue, weights) / np.sum(weights)
    np.testing.assert_allclose(shares, 0.25, atol=0.01)
    edited = open_dataset(tmp_path / "fix/repair_set/train")
    corners = np.array([edited.picture(row)[2, 2] for row in range(len(edited))], int)
    assert np.mean((corners[:, 0] - corners[:, 2] > 50) != edited.labels.values) > 0.85


def test_a_run_without_a_shortcut_leaves_nothing_to_repair(suite, tmp_path):
    shutil.copytree(suite, clean := suite.with_name("clean"))
    features = (store := RunStore(clean)).read_table("features")
    store.write_table("features", features.filter(pc.field("verdict") != "spurious"))
    assert repair(clean, tmp_path)["outcome"] == "nothing" and not (tmp_path / "repaired").exists()
    assert said(tmp_path).startswith("The run found no shortcut, so there is nothing to repair.")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": "haed"}, "Did you mean 'head'"),
        ({"max_loss": 5}, "give a share"),
        ({"layers": "all", "share": 0.2}, "already fixes one"),
        (
            {"data.path": (np.zeros((8, 24, 24, 3), "u1"), [0, 1] * 4), "check_labels": False},
            "needs 20",
        ),
    ],
)
def test_bad_settings_are_refused(suite, tmp_path, settings, message):
    with pytest.raises(dj.InputError, match=message):
        repair(suite, tmp_path, **settings)
