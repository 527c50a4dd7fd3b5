import json
import shutil
import subprocess
import sys
import sysconfig

import pytest

import detect_jax as dj
from detect_jax.cli import main
from detect_jax.experiments.demo import WEIGHTS
from tests import needs


def test_the_demo_names_the_shortcut(tmp_path, capsys):
    assert main([f"--workdir={tmp_path}"]) == 0
    assert "The model relies on a shortcut: the colour of the backdrop" in capsys.readouterr().out
    assert "long sleeves" in (tmp_path / "report.html").read_text()
    assert sum(path.stat().st_size for path in WEIGHTS.rglob("*")) < 5e6


@pytest.mark.parametrize("first_seed", [0, 32, 64])
def test_r_relevance_separates_the_two_classifiers(tmp_path, first_seed):
    config = {"experiment": "demo", "first_seed": first_seed, "oracles": "confidence"}
    shortcut, clean = (
        dj.run(config | {"classifier": name}, tmp_path / name)["r_relevance"]
        for name in ("shortcut", "clean")
    )
    assert clean - shortcut >= 0.6
    assert "relies mostly on features that matter" in (tmp_path / "clean/report.html").read_text()


@pytest.mark.packaging
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_outside_the_checkout(tmp_path, source):
    def call(*command):
        subprocess.run(command, cwd=tmp_path, check=True, timeout=600)

    target = f"git+{needs.ROOT.as_uri()}"
    if source == "wheel":
        clutter = shutil.ignore_patterns(".*", "build", "out", "out-*", "*.egg-info")
        copy = shutil.copytree(needs.ROOT, tmp_path / "copy", ignore=clutter)
        call(sys.executable, "-m", "build", "--outdir", "dist", copy)
        (target,) = tmp_path.glob("dist/*.whl")
    call(sys.executable, "-m", "venv", "env")
    call(tmp_path / "env/bin/pip", "install", "--quiet", "--no-deps", target)
    # The dependencies are borrowed from this environment, to save installing them again.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    call(tmp_path / "env/bin/detect-jax")
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert manifest["config"]["generator"]["path"].startswith(str(packages))
    assert "relies on a shortcut" in (tmp_path / "out/report.html").read_text()
