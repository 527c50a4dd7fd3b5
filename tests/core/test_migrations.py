"""Manifests and summaries as the first release stored them, which no archive holds."""

import json
from contextlib import nullcontext

import pytest
from ml_collections import ConfigDict

import detect_jax as dj
from detect_jax.core.manifest import begin_run
from detect_jax.core.store import FORMAT_VERSION, RunStore
from detect_jax.methods.billboard import experiment as billboard
from detect_jax.suite.reopening import reopened_config


def stored(folder, config, **summary):
    for name, content in {"manifest": {"config": config}, "summary": summary}.items():
        (folder / f"{name}.json").write_text(json.dumps({"format_version": 1, **content}))
    return RunStore(folder)


def test_each_file_has_its_own_version_and_only_an_older_one_is_filled_in(tmp_path):
    store = stored(tmp_path, {"experiment": "sinvad"}, cases=3)
    assert store.read_json("summary.json")["pixel_control"] is None
    store.write_json("summary.json", {"cases": 3})
    assert "pixel_control" not in store.read_json("summary.json")
    assert store.version_of("summary.json") == FORMAT_VERSION > store.version_of("manifest.json")


@pytest.mark.parametrize(("given", "wanted"), [({}, 0.0), ({"held_out": 0.5}, 0.5)])
def test_a_run_reopens_with_what_it_computed_and_the_files_beside_it(tmp_path, given, wanted):
    for name in ("run", "drive"):
        (tmp_path / name).mkdir()
    config = {"experiment": "deepbillboard", "frames": "drive", "billboard": given}
    again = reopened_config(stored(tmp_path / "run", config), billboard.defaults(), {})
    assert (again.billboard.held_out, again.frames) == (wanted, str(tmp_path / "drive"))


def test_a_comparison_without_costs_per_seed_claims_none(tmp_path):
    rows = {"DETECT*": {"all_queries": 1200, "cases": 9}, "Mimicry": {"all_queries": 7, "cases": 2}}
    stored(tmp_path, {"experiment": "compare"}, boundary=rows)
    assert dj.load_run(tmp_path).finding.headline == (
        "DETECT* spent 1,200 model queries on 9 cases, and Mimicry 7 on 2."
    )


@pytest.mark.parametrize(("model", "outcome"), [("a", "own_recipe"), (None, "repair_set")])
def test_a_repair_gets_its_outcome(tmp_path, model, outcome):
    store = stored(tmp_path, {"experiment": "repair"}, model=model)
    assert store.read_json("summary.json")["outcome"] == outcome


@pytest.mark.parametrize("experiment", ["compare", "selection_study", "mimicry", "sweep"])
def test_an_unfinished_search_or_study_is_not_even_locked(tmp_path, experiment):
    stored(tmp_path, {"experiment": experiment})
    (tmp_path / "summary.json").unlink()
    (tmp_path / "shards/search/0").mkdir(parents=True)
    with pytest.raises(dj.InputError, match="unfinished search of an earlier release"):
        dj.run({"experiment": experiment}, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"manifest.json", "shards"}


@pytest.mark.parametrize(
    ("hashes", "fits"),
    [({"system": "ab 0.7"}, True), ({"system": "cd 0.5"}, False), ({"pool": "12"}, False)],
)
def test_answers_to_resized_images_may_differ_but_weights_and_files_may_not(tmp_path, hashes, fits):
    before = {"system": "ab 0.5", "pool": "ef"}
    store, config = RunStore(tmp_path), {"experiment": "selection"}
    manifest = {"config": config, "hashes": before, "made_with": {"data_reader": 2}}
    store.write_json("manifest.json", manifest | {"format_version": 1})
    (tmp_path / "shards/selection/choice").mkdir(parents=True)
    with nullcontext() if fits else pytest.raises(dj.InputError, match="holds another run"):
        begin_run(store, ConfigDict(config), {"hashes": before | hashes}, ())
    assert store.is_older() != fits
