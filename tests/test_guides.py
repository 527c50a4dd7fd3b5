"""Runs the guides' commands and their Python, from their text, in one folder."""

import functools
import json
import os
import re
import socket
import subprocess

import jax
import numpy as np
import pytest

import detect_jax as dj
from detect_jax import registry
from detect_jax.cli import main
from detect_jax.core import overrides
from detect_jax.core.store import RunStore
from detect_jax.report.marking import run_tag
from tests import bars, manual, needs
from tests.repair import cued

# Each guide builds on the files of those before it.
GUIDES = ("photos", "questions", "review", "repair", "ci", "generator", "python", "selection")
# Laid over the text's settings. They only save work, so each command keeps its meaning.
SMALL = {
    "detect": {
        **{"seeds": 12, "oracles": "confidence"},
        **{"channels.components": 6, "channels.marks": 0, "channels.operators": False},
    },
    "repair": {"steps": 100, "retest_seeds": 0},
    "train_classifier": {"training.epochs": 3, "network.size": 8, "network.widths": (8,)},
    "train_generator": {
        **{"images": 64, "quality_samples": 32, "network.mapping_layers": 1},
        **{"training.path_weight": 0.0, "training.r1_gamma": 0.0},
        **{"network.resolution": 8, "network.channel_max": 8, "network.latent_size": 8},
    },
}


def small_flags(arguments):
    chosen = (each.removeprefix("--config=") for each in arguments if each.startswith("--config="))
    small = SMALL.get(next(chosen), {})
    return [f"--config.{key}={overrides.as_text(value)}" for key, value in small.items()]


def small_run(settings, workdir):
    return registry.run(settings | SMALL.get(settings.get("experiment", "detect"), {}), workdir)


def save_marks(home):
    """What a reader saves from the page, who agrees with its headline."""
    channels = dj.load_run(home / "out").features["channels"][0].as_py()
    verdicts = [{"channel": each, "verdict": "spurious", "source": ""} for each in channels]
    marks = {"run": run_tag(RunStore(home / "out")), "verdicts": verdicts, "labels": {}}
    (home / "marks.json").write_text(json.dumps({"format_version": 1, **marks}))


@pytest.fixture
def quick_compiler():
    """Compiling is most of the work at these sizes. No later test gets the slower programs."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
    jax.clear_caches()
    cued.state_dict.cache_clear()


def test_every_guide_is_run_and_its_shell_blocks_hold_only_our_command():
    assert sorted(GUIDES) == sorted(page.stem for page in manual.GUIDES.glob("*.md"))
    for name in GUIDES:
        for language, text in manual.blocks(manual.GUIDES / f"{name}.md"):
            lines = text.replace("\\\n", " ").splitlines()
            assert language != "sh" or len(list(manual.commands(text))) == len(lines), text


def block_with(words, guide):
    (text,) = (x for _, x in manual.blocks(manual.GUIDES / f"{guide}.md") if words in x)
    return text


@pytest.mark.slow
@pytest.mark.torch
def test_a_reader_gets_from_photos_to_a_repair_and_a_gate(
    tmp_path, monkeypatch, quick_compiler, torch
):
    images, labels, has_cue = bars.photos()
    bars.write(tmp_path / "photos", images, labels)
    bars.write(tmp_path / "masks", np.uint8(255) * (images.min(axis=3) > 110))
    rows = (f"{n:04d}.png,{'AB'[int(x)]},{n // 2}\n" for n, x in enumerate(has_cue))
    (tmp_path / "meta.csv").write_text("".join(["file,site,patient\n", *rows]))
    bars.write(tmp_path / "unlabelled", bars.photos(150, seed=3)[0])
    cued.write_onnx(tmp_path / "model.onnx", one_logit=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dj, "run", small_run)
    monkeypatch.setattr(dj, "audit", functools.partial(dj.audit, settings=SMALL["detect"]))
    model, planes = cued.module(torch), torch.tensor(images / 255).float().permute(0, 3, 1, 2)
    model.head = torch.nn.Linear(864, 1)
    model.head.load_state_dict({k: x[1:2] for k, x in cued.module(torch).head.state_dict().items()})
    dataset = torch.utils.data.TensorDataset(planes, torch.tensor(labels))
    names = {"images": images, "labels": labels, "model": model, "dataset": dataset}
    for page in (manual.GUIDES / f"{name}.md" for name in GUIDES):
        if page.stem == "review":
            save_marks(tmp_path)
        for language, text in manual.blocks(page):
            if language == "python":
                exec(compile(text, page.name, "exec"), names)
            for arguments, status in manual.commands(text) if language == "sh" else ():
                assert main([*arguments, *small_flags(arguments)]) == status, (page.name, arguments)

    assert (found := dj.load_run("out")).finding["level"] == "shortcut"
    assert dj.load_run("out-site").questions["answer"].to_pylist() == ["relied_on"]
    assert (names["scores"]["has_cue"].mean(), names["wanted"]["more"].min() > 0) == (
        pytest.approx(0.5, abs=0.05),
        True,
    )
    rare = names["examples"].query("feature == 0")["name"].astype(int)
    assert len(rare) > 15 and (has_cue != labels)[rare].all()
    (comparison,) = dj.load_run("changes").summary["comparisons"]
    statuses = {each["description"]: each["status"] for each in comparison["features"]}
    assert statuses[found.features["description"][0].as_py()] == "fixed"
    promised = re.findall(
        r"`((?:out|out-new|out-repair|check|changes|chosen|gan)/[\w./]+)`",
        "".join(page.read_text() for page in manual.GUIDES.glob("*.md")),
    )
    assert promised and not [path for path in promised if not (tmp_path / path).exists()]


@pytest.mark.slow
@pytest.mark.torch
def test_the_python_guides_audit_is_ten_lines_that_pass_mypy(tmp_path, torch):
    needs.module("mypy")
    text = block_with("run.to_collect", "python")
    given = "model: object = None\ndataset: object = None\n"
    wrong = 'dj.audit(model, dataset, kind="boxes")\nrun.finding.levels\n'
    (tmp_path / "script.py").write_text(given + text + wrong)
    flags = ["--strict", "--follow-imports=silent", "--config-file=", tmp_path / "script.py"]
    said = needs.start_python("-m", "mypy", *flags).communicate(timeout=400)[0]
    lines = len(text.splitlines())
    assert lines <= 10 and re.findall(r":(\d+): error", said) == [str(lines + 3), str(lines + 4)]


@pytest.mark.slow
def test_the_image_scores_go_into_fiftyone(tmp_path):
    python, server = map(os.environ.get, ("DETECT_JAX_FIFTYONE", "DETECT_JAX_MONGOD"))
    needs.require(python and server, "DETECT_JAX_FIFTYONE or DETECT_JAX_MONGOD is not set")
    images, labels, has_cue = bars.photos()
    settings = {"data.path": bars.write(tmp_path / "photos", images, labels), "finding_only": True}
    small_run(settings | {"system.model": bars.model(8)}, tmp_path / "out")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (home := tmp_path / "database").mkdir()
    flags = [f"--dbpath={home}", f"--port={port}", "--bind_ip=127.0.0.1", "--nounixsocket"]
    own = {"FIFTYONE_DATABASE_URI": f"mongodb://127.0.0.1:{port}", "FIFTYONE_DO_NOT_TRACK": "true"}
    script = block_with("import fiftyone", "questions")
    script += "import os; assert all(map(os.path.exists, dataset.values('filepath')))"
    with subprocess.Popen([server, *flags], stdout=subprocess.DEVNULL) as database:
        try:
            environment = os.environ | own | {"HOME": str(tmp_path)}
            said = subprocess.check_output([python, "-c", script], cwd=tmp_path, env=environment)
        finally:
            database.terminate()
    assert said.decode().splitlines()[-1] in (f"{x.sum()} of 400" for x in (has_cue, ~has_cue))
