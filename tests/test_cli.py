import csv
import json
import os
import re
import shlex
import sys

import pytest

import detect_jax as dj
from detect_jax import registry
from detect_jax.cli import main
from detect_jax.core import overrides
from tests import needs, toys


@pytest.fixture(scope="module")
def flags(tmp_path_factory, generator):
    folder = tmp_path_factory.mktemp("my files ü")
    dj.save_generator(generator, folder / "g")
    return [
        f"--config={needs.ROOT}/configs/detect.py",
        f"--config.generator.path={folder / 'g'}",
        f"--config.system.model={toys.write_onnx(folder / 'm.onnx')}",
        f"--config.judge.model={toys.write_onnx(folder / 'j.onnx', seed=1)}",
        *("--config.task.kind=binary", "--config.judge.kind=classifier"),
        *("--config.task.target", "b", "--config.task.class_names=a,b,c", "--config.seeds=12"),
    ]


def test_a_run_from_the_command_line(flags, tmp_path, capsys):
    assert main([*flags, f"--workdir={tmp_path}", f"--profile={tmp_path / 'trace'}"]) == 0
    printed = capsys.readouterr()
    ratio = json.loads((tmp_path / "summary.json").read_text())["r_relevance"]
    assert "relies on a shortcut" in printed.out and "R_relevance" not in printed.out
    assert f"</sub> = {ratio:.2f}" in (tmp_path / "report.html").read_text()
    assert "report.html" in printed.out and "Mining seeds: 100%" in printed.err
    program, *following = shlex.split(printed.out.splitlines()[-1])
    assert program == "detect-jax" and main([*following, "--help"]) == 0
    assert list((tmp_path / "trace").rglob("*.xplane.pb"))
    assert (
        json.loads((tmp_path / "manifest.json").read_text())["resolved"]["screening"] == "gradient"
    )


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.seed=3", "Did you mean 'seeds'"),
        ("--config.top_k=3", "screening.top_k"),
        ("--config.model=m", "Did you mean 'system.model' or"),
        ("--config.suite=out", "a setting of --config=repair or --config=replay"),
        ("--config.engine.fast=flase", "Did you mean 'false'"),
        ("--config.task.kind=multiclas", "Did you mean 'multiclass'"),
        ("--config=detcet", "Did you mean 'detect'"),
        ("--config.task=binary", "task.kind"),
        ("--config.seeds=many", "whole number"),
        ("--config.seeds=0", "above zero"),
        ("--config.seeds=None", "cannot be None"),
        ("--config.engine.fast=maybe", "true or false"),
        ("--config.engine.batch_size=0", "above zero"),
        ("--config.screening.method=smoothgrad --config.system.runtime=onnxruntime", "black box"),
        ("--config.task.target=7", "0 to 2"),
        ("--config.generator.path=nowhere.pkl", "does not exist"),
        ("--config.generator.label=1", "not conditional"),
        ("--config.judge.model=None", "--config.judge.model="),
        ("--config=nowhere.py", "does not exist"),
        (f"--config={needs.ROOT}/README.md", "get_config"),
        ("--wrokdir=x", "Did you mean '--workdir'"),
        ("--seeds=3", "--config.seeds=VALUE"),
        ("--model=m.onnx", "Did you mean 'system.model'"),
        ("--version", "--help lists them all"),
    ],
)
def test_bad_input_exits_2_with_one_line(flags, tmp_path, capsys, flag, message):
    assert main([*flags, f"--workdir={tmp_path}", *re.split(" (?=--)", flag)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ") and message in line
    assert not (tmp_path / "manifest.json").exists()


@pytest.mark.parametrize("name", registry.EXPERIMENTS)
def test_every_config_loads_and_lists_its_settings(name, capsys):
    assert main([f"--config={needs.ROOT}/configs/{name}.py", "--help"]) == 0
    listed = set(re.findall(r"^  --config\.([\w.]+)=", capsys.readouterr().out, re.M))
    assert listed == overrides.settings_in(dj.default_config(name)).keys() - {"experiment"}


@pytest.mark.slow
def test_a_sweep_shares_compilation_and_compares_its_runs(tmp_path):
    alone = dj.run(toys.config(), tmp_path / "alone")
    dj.run(toys.config(screening={"method": "finite_difference"}), tmp_path / "warm")
    grid = {
        "models": [toys.model(), toys.model(1)],
        "targets": (0, 1),
        "methods": "auto,finite_difference",
    }
    with toys.compilations() as compiled:
        summary = dj.run(toys.config(experiment="sweep", grid=grid, seeds=12), tmp_path / "sweep")
    assert compiled == []
    rows = list(csv.DictReader((tmp_path / "sweep/comparison.csv").read_text().splitlines()))
    assert len(rows) == len({row["workdir"] for row in rows}) == 8
    assert summary["runs"][0]["queries"] == alone["queries"]
    dj.run(toys.config(system={"model": toys.model(1)}, task={"target": 1}), tmp_path / "other")
    assert toys.rows(tmp_path / "sweep" / rows[6]["workdir"]) == toys.rows(tmp_path / "other") != []
    compared = [(c["before"]["workdir"], c["after"]["workdir"]) for c in summary["comparisons"]]
    folders = [str(tmp_path / "sweep" / row["workdir"]) for row in rows]
    assert compared == list(zip(folders[:4], folders[4:], strict=True))
    said = registry.closing_lines("sweep", tmp_path / "sweep")
    assert sum(line.startswith("From ") for line in said) == 4


def test_a_dry_run_foresees_the_queries_and_starts_nothing(flags, tmp_path, capsys):
    assert main([*flags, f"--workdir={tmp_path}", "--dry_run"]) == 0
    said = capsys.readouterr().out
    least, most = re.search(r"([\d,]+) to ([\d,]+) model queries", said).groups()
    assert re.search(r"should take about [\d.]+ (s|min)", said)
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"dry_run.png"}
    assert main([*flags, f"--workdir={tmp_path}", "--config.judge.min_margin=0"]) == 0
    queries = json.loads((tmp_path / "summary.json").read_text())["queries"]
    assert int(least.replace(",", "")) <= queries <= int(most.replace(",", ""))


@pytest.mark.parametrize(
    "path",
    sorted(x for x in needs.ROOT.glob("configs/paper/*.py") if x.stem != "repair"),
    ids=lambda p: p.stem,
)
def test_the_papers_configs_ask_for_weights_and_say_where_they_are(path, tmp_path, capsys):
    assert main([f"--config={path}", f"--workdir={tmp_path}"]) == 2
    assert "--config.generator.path=" in capsys.readouterr().err
    assert "Generator: https://" in path.read_text()


@pytest.mark.slow
def test_jax_leaves_gpu_memory_to_pytorch(tmp_path, monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE")
    script = (
        "import os, sys, jax._src.xla_bridge as bridge, detect_jax.cli as cli\n"
        "started = bridge.backends_are_initialized()\n"
        "cli.main(['--config=detect', '--workdir', sys.argv[1]])\n"
        "print(os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'], started)"
    )
    assert "false False" in needs.finished(needs.start_python("-c", script, tmp_path))


def test_help_into_a_closed_pipe_is_quiet(monkeypatch, capsys):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert main(["--help"]) == 0
    assert not capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["XDG_CACHE_HOME", "JAX_COMPILATION_CACHE_DIR"])
def test_a_cache_that_cannot_be_written_gets_one_note(tmp_path, monkeypatch, variable):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    script = (
        "import jax, tempfile, detect_jax.core.compilation_cache as cache\n"
        "def refuse(**options): raise PermissionError(13, 'Read-only')  # modes do not bind root\n"
        "tempfile.TemporaryFile = refuse\n"
        "for size in (1, 2):\n"
        "    with cache.caching(): jax.numpy.ones(size).sum()"
    )
    settings = {variable: str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    (line,) = needs.finished(needs.start_python("-c", script, **settings)).splitlines()
    assert "Cannot write to" in line and not list(tmp_path.rglob("*-cache"))
