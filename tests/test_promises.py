"""Programs and stored work from a release keep working. Never edit an archive of a release."""

import csv
import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import detect_jax as dj
from detect_jax import registry
from detect_jax.core import store
from detect_jax.core.files import file_hash, write_csv
from detect_jax.core.store import RunStore, flattened
from detect_jax.judges.answer_cache import AnswerCache
from detect_jax.validators import daiv
from tests import promises, toys

# The SHA-256 of what was released. A release adds an entry; none is ever changed or removed.
ARCHIVES = {
    "format-1.zip": "53dddb3e26dc2abdda34d2cbd758a02f32571025eff4062ea937e5d9b2654e36",
    "format-1-later.tar.xz": "de65f8238f96bdf5e4bdcaea926938ec17def7d4b14192005498b886fe6488dd",
}


def test_the_archives_are_those_that_were_released():
    assert {path.name: file_hash(path) for path in promises.RELEASED.glob("format-*")} == ARCHIVES


def test_pinning_adds_what_the_manual_shows_and_never_drops_a_line(tmp_path, monkeypatch):
    (path := tmp_path / "surface.txt").write_text("name Prober.gradient\n")
    monkeypatch.setattr(promises, "manual", lambda: "prober.render(styles) and `validation_share`")
    promises.pin_surface(path)
    pinned = set(path.read_text().splitlines())
    assert {"name Prober.gradient", "argument Prober.render 1 styles"} < pinned
    assert {line.split()[-1] for line in pinned if line.startswith("key ")} == {"validation_share"}
    assert not {"name Prober.evaluate", "argument Prober.render 2 edits"} & pinned
    path.write_text("name gone\n")
    with pytest.raises(SystemExit, match=r"hold again:\n  name gone$"):
        promises.pin_surface(path)
    assert path.read_text() == "name gone\n"


def test_an_archive_is_written_once(tmp_path):
    (path := tmp_path / f"format-{store.FORMAT_VERSION}.zip").write_text("released")
    with pytest.raises(SystemExit, match="never replaced"):
        promises.write_formats(tmp_path)
    assert path.read_text() == "released"


def test_what_a_released_manual_shows_is_still_there():
    pinned = set((promises.RELEASED / "surface.txt").read_text().splitlines())
    gone = sorted(pinned - promises.surface().keys())
    assert not gone, "put it back, or give an upgrade step in CHANGELOG.md and remove its pin"


@pytest.fixture
def first(tmp_path, monkeypatch):
    monkeypatch.chdir(promises.unpack("format-1.zip", tmp_path))
    return tmp_path


@pytest.fixture
def second(tmp_path, monkeypatch):
    monkeypatch.chdir(promises.unpack("format-1-later.tar.xz", tmp_path))
    return tmp_path


@pytest.fixture(params=["first", "second"])
def stored(request):
    return request.getfixturevalue(request.param)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def read(path):
    return json.loads(Path(path).read_text())


def test_stored_checkpoints_compute_what_they_did(first):
    expected, generator = np.load("expected.npz"), dj.load_generator("generator")
    toys.assert_close(toys.styles(generator, 2), expected["styles"])
    toys.assert_close(dj.Prober(generator).render(expected["styles"]), expected["images"])
    classifier = dj.load_system("training/classifier")
    toys.assert_close(classifier(expected["images"]), expected["logits"])
    assert classifier.class_names == ("left", "right")


def test_a_stored_training_run_goes_on(stored):
    config, history = (
        read("training/manifest.json")["config"],
        read("training/summary.json")["history"],
    )
    config["training"]["epochs"] += 1
    assert dj.run(config, "training")["history"][:-1] == history
    assert RunStore("training").version_of("manifest.json") == store.FORMAT_VERSION


def test_a_stored_answer_of_a_judge_is_found(first):
    assert AnswerCache(Path("run")).get(b"question") == ["Yes.", False]


def test_a_stored_suite_replays(first):
    wrong = [case["wrong"] for case in toys.rows(first / "run") if case["label"] is not None]
    summary = dj.run(
        {"experiment": "replay", "suite": "run", "system": {"model": "model.onnx"}}, "out"
    )
    assert (summary["cases"], summary["failures"]) == (len(wrong), sum(wrong)) and any(wrong)


def test_a_stored_validator_gives_the_same_scores(stored):
    inputs = read("validation/manifest.json")["config"]["inputs"]
    settings = {"validator": {"path": "validation/validator"}, "inputs": inputs}
    dj.run({"experiment": "validate", **settings}, "again")
    scores = [toys.rows(stored / name, "verdicts") for name in ("again", "validation")]
    toys.assert_close(*([row["score"] for row in rows] for rows in scores))


def test_a_stored_selection_takes_its_labels(stored):
    sheet = Path("selection/to_label.csv")
    header, *rows = sheet.read_text().splitlines()
    sheet.write_text("\n".join([header, *(f"{row}left" for row in rows)]))
    summary = dj.run(read("selection/manifest.json")["config"], "selection")
    assert len(rows) == 5 and len(summary["faults"]) == sum(",right," in row for row in rows)
    assert summary["labelled"] == 5


def test_a_newer_format_is_refused(first):
    for path in (Path("generator/checkpoint.json"), Path("run/manifest.json")):
        path.write_text(json.dumps(read(path) | {"format_version": store.FORMAT_VERSION + 1}))
    with pytest.raises(dj.InputError, match="Upgrade detect_jax"):
        dj.load_generator("generator")
    with pytest.raises(dj.InputError, match="Upgrade detect_jax"):
        dj.run({"experiment": "replay", "suite": "run", "system": {"model": "model.onnx"}}, "out")


def rerun(workdir, **changes):
    return dj.run(flattened(read(f"{workdir}/manifest.json")["config"]) | changes, workdir)


def rewrite_bars(change):
    np.savez("bars.npz", **change(dict(np.load("bars.npz"))))


def test_every_stored_run_opens_and_stays_as_it_is(stored):
    before = contents(stored)
    finished = [path.parent for path in stored.glob("*/summary.json")]
    assert len(finished) >= 4 and all(dj.load_run(path).finding.headline for path in finished)
    assert contents(stored) == before


@pytest.mark.parametrize(
    ("workdir", "said"),
    [("unfinished", "Finish it with that release"), ("photos-run", "not resumed or extended")],
)
def test_a_stored_search_is_left_untouched(second, workdir, said):
    before = contents(workdir)
    for start in (dj.run, registry.dry_run):
        with pytest.raises(dj.InputError, match=f"{said}.*another --workdir"):
            start({"data.path": "photos.npz", "system.model": "cued.onnx"}, workdir)
    assert contents(workdir) == before


def test_training_whose_hash_can_be_checked_refuses_other_data(second):
    rewrite_bars(lambda data: data | {"images": data["images"] // 2})
    with pytest.raises(dj.InputError, match=r"hashes\.data was"):
        rerun("training")


def test_training_whose_hash_is_trusted_is_then_held_to_todays(first, caplog):
    shutil.copy("bars.npz", "other.npz")
    with pytest.raises(dj.InputError, match=r"hashes\.data was"):
        rerun("training", **{"data.path": "other.npz"})
    with pytest.raises(dj.InputError, match=r"class_names was \['left', 'right'\]"):
        rerun("training", **{"data.classes": "right,left"})
    rerun("training")
    assert "hash of its data cannot be checked" in caplog.text
    rewrite_bars(lambda data: data | {"images": data["images"] // 2})
    with pytest.raises(dj.InputError, match=r"hashes\.data was"):
        rerun("training")


def test_a_selection_whose_hash_is_trusted_refuses_another_pool(first):
    rewrite_bars(lambda data: data | {key: data[key][1:] for key in ("images", "labels")})
    with pytest.raises(dj.InputError, match="another pool, of 120"):
        rerun("selection")


def test_a_stored_validation_goes_on_with_its_own_validator(stored, monkeypatch):
    monkeypatch.delattr(daiv, "fit")
    before = toys.rows(stored / "validation", "verdicts")
    rerun("validation")
    assert toys.rows(stored / "validation", "verdicts") == before


def test_a_half_fitted_validator_goes_on_from_its_state(first, monkeypatch):
    for name in ("validator", "shards"):
        shutil.rmtree(f"validation/{name}")
    identity = read("validation/manifest.json")["hashes"]["validator"]
    Path(f"validation/.validator-{identity[:12]}/half").mkdir(parents=True)
    monkeypatch.setattr(daiv, "fit", lambda _, fit: sys.exit(next(fit.state_path.iterdir()).name))
    with pytest.raises(SystemExit, match="half"):
        rerun("validation")


def test_a_generators_run_replays_and_takes_its_sheet_again_and_again(second):
    replay = {"experiment": "replay", "suite": "dlfuzz", "system.model": "training/classifier"}
    failures, manifest = dj.run(replay, "out")["failures"], read("dlfuzz/manifest.json")
    assert failures == read("dlfuzz/summary.json")["wrong"] > 2
    rows = list(csv.DictReader(io.StringIO(Path("dlfuzz/review.csv").read_text("utf-8-sig"))))
    for count in (1, 2):
        rows[count]["label"] = {"left": "right", "right": "left"}[rows[count]["label"]]
        write_csv(Path("sheet.csv"), rows)
        summary = dj.run({"experiment": "review", "verdicts": "sheet.csv"}, "dlfuzz")
        assert summary["corrections"] == count
        assert dj.run(replay, "out")["failures"] == summary["wrong"] == failures - count
    assert read("dlfuzz/manifest.json") == manifest


def test_a_generators_run_is_neither_extended_nor_finished(second):
    before = contents("dlfuzz")
    with pytest.raises(dj.InputError, match=r"earlier release.*not extended"):
        rerun("dlfuzz", seeds=7)
    assert contents("dlfuzz") == before
    manifest = read(path := Path("dlfuzz/manifest.json"))
    manifest["config"]["seeds"] = 7  # as if it had been stopped while it was extended
    path.write_text(json.dumps(manifest))
    for _ in range(2):
        with pytest.raises(dj.InputError, match="unfinished search"):
            rerun("dlfuzz")
        Path("dlfuzz/summary.json").unlink(missing_ok=True)
