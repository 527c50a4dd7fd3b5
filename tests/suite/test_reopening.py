import contextlib
import json
import shutil
import sys
import zipfile
from unittest.mock import Mock

import pytest

import detect_jax as dj
from detect_jax.core.store import RunStore
from detect_jax.experiments.demo import WEIGHTS
from detect_jax.judges import siglip
from detect_jax.judges.config import judge_from
from detect_jax.methods.detect import experiment as detect
from detect_jax.suite.reopening import Unavailable, reopened_config
from tests import promises, toys
from tests.team import launch, summary_of


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The released run, whose paths are relative, seen from another folder."""
    with zipfile.ZipFile(promises.RELEASED / "format-1.zip") as archive:
        archive.extractall(tmp_path / "project")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "project"


def changed(workdir, **settings):
    manifest = json.loads((workdir / "manifest.json").read_text())
    for key, value in settings.items():
        section, name = key.split("__")
        manifest["config"].setdefault(section, {})[name] = value
    (workdir / "manifest.json").write_text(json.dumps(manifest))
    return RunStore(workdir)


def test_a_run_is_reviewed_from_elsewhere_and_after_each_move(project, tmp_path, capsys):
    config = RunStore(project / "run").manifest()["config"]
    shutil.rmtree(project / "run")
    with contextlib.chdir(project):
        before = dj.run(config, "run")
    (sheet := tmp_path / "sheet.csv").write_text(
        f"image,label\n{toys.rows(project / 'run')[0]['image']},1\n"
    )
    assert launch("review", project / "run", verdicts=sheet) == 0
    alone = shutil.copytree(project / "run", tmp_path / "far/away/run")
    config = reopened_config(RunStore(alone), detect.defaults(), {})
    assert config.system.model == str(project / "model.onnx")

    moved = project.rename(tmp_path / "moved")
    config = reopened_config(RunStore(moved / "run"), detect.defaults(), {})
    assert config.generator.path == str(moved / "generator")

    assert launch("review", alone, verdicts=sheet, generator__path="moved/generator") == 2
    error = capsys.readouterr().err.splitlines()[-1]
    assert str(project / "model.onnx") in error and "--config.system.model=" in error
    assert "--config.judge.model=" in error and "generator.path" not in error
    places = {"generator__path": "moved/generator", "judge__model": "moved/judge.onnx"}
    assert launch("review", alone, verdicts=sheet, **places, system__model="moved/judge.onnx") == 2
    assert "hashes.system" in capsys.readouterr().err
    assert launch("review", alone, verdicts=sheet, **places, system__model="moved/model.onnx") == 0
    assert summary_of(alone)["r_relevance"] == before["r_relevance"]


@pytest.mark.parametrize(
    ("settings", "flag"),
    [
        ({"system__model": "planted:build"}, "--config.system.model=planted:build"),
        ({"channels__own": ["planted:build"]}, "--config.channels.own=planted:build"),
        ({"validator__model": "planted:build"}, "--config.validator.model="),
        ({"system__model": "script.pt"}, "TorchScript.*--config.system.model="),
        ({"system__model": "http://127.0.0.1:9/m"}, "contact.*--config.system.model=http"),
        ({"judge__url": "http://127.0.0.1:9/v1"}, "contact.*--config.judge.url=http"),
        ({"judge__model": "hf:a/b"}, "contact.*--config.judge.model=hf:a/b"),
        ({"judge__kind": "siglip", "judge__model": "hf:a/b"}, "--config.judge.model=hf:a/b"),
        ({"system__model": "<Sequential>"}, "Python object; give it again in config.system.model"),
    ],
)
def test_code_and_addresses_wait_until_the_opener_names_them(project, monkeypatch, settings, flag):
    monkeypatch.chdir(project)
    (project / "planted.py").write_text("def build(): pass")
    with zipfile.ZipFile(project / "script.pt", "w") as archive:
        archive.writestr("script/constants.pkl", "")
    store = changed(project / "run", **settings)
    with pytest.raises(Unavailable, match=flag):
        reopened_config(store, detect.defaults(), {})
    assert "planted" not in sys.modules
    key = list(settings)[-1].replace("__", ".")
    assert reopened_config(store, detect.defaults(), {key: "mine"})[key] == "mine"


def test_the_demos_weights_are_found_in_this_installation(project):
    store = changed(project / "run", system__model="/gone/detect_jax/demo_weights/clean")
    assert reopened_config(store, detect.defaults(), {}).system.model == str(WEIGHTS / "clean")


def test_a_siglip_folder_is_known_by_its_weights_wherever_it_lies(tmp_path, monkeypatch):
    monkeypatch.setattr(siglip, "Embedder", Mock())
    monkeypatch.setattr(siglip, "SiglipJudge", Mock())
    config, identities = dj.default_config(), []
    for name, weights in {"here": "same", "there": "same", "other": "other"}.items():
        (folder := tmp_path / name).mkdir()
        (folder / "model.safetensors").write_text(weights)
        config.judge.update(kind="siglip", task="hats", model=str(folder))
        identities.append(judge_from(config, RunStore(tmp_path), None).identity)
    assert identities[0] == identities[1] != identities[2]


def test_a_link_in_a_run_leads_no_write_outside_it(project, tmp_path):
    (mine := tmp_path / "mine.txt").write_text("mine")
    (frame := project / "run/features/relevant-1/0.png").unlink()
    frame.symlink_to(mine)
    with pytest.raises(dj.InputError, match="lies outside"):
        RunStore(project / "run").write_bytes("features/relevant-1/0.png", b"theirs")
    assert mine.read_text() == "mine"
