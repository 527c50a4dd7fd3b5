"""The README's commands, from an installed package and outside the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig

import pytest

import detect_jax as dj
from tests import manual, needs

pytestmark = pytest.mark.packaging
DEMO, _, EXAMPLE = (text for _, text in manual.blocks(needs.ROOT / "README.md"))


def installed(home, source):
    """The command, in an environment of its own."""

    def call(*command):
        subprocess.run(command, cwd=home, check=True, timeout=600)

    target = f"git+{needs.ROOT.as_uri()}"
    if source == "wheel":
        clutter = shutil.ignore_patterns(".*", "build", "out", "out-*", "*.egg-info")
        copy = shutil.copytree(needs.ROOT, home / "copy", ignore=clutter)
        call(sys.executable, "-m", "build", "--outdir", "dist", copy)
        (target,) = home.glob("dist/*.whl")
    call(sys.executable, "-m", "venv", "env")
    call(home / "env/bin/pip", "install", "--quiet", "--no-deps", target)
    # The dependencies are borrowed from this environment, to save installing them again.
    (packages,) = home.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return home / "env/bin/detect-jax"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_first_command_audits_the_bundled_model(tmp_path, source):
    ((arguments, _),) = manual.commands(DEMO.rpartition("&&")[2])
    program = installed(tmp_path, source)
    subprocess.run([program, *arguments], cwd=tmp_path, check=True, timeout=600)
    manifest = json.loads((tmp_path / "out-demo/manifest.json").read_text())
    assert manifest["config"]["generator"]["path"].startswith(str(tmp_path / "env"))
    assert "relies on a shortcut" in (tmp_path / "out-demo/report.html").read_text()


@pytest.mark.hub
def test_the_worked_example_goes_from_real_photos_to_a_gate(tmp_path, shared):
    program = installed(tmp_path, "wheel")
    shutil.unpack_archive(shared / "data/clothing/clothing_160.zip", tmp_path / "clothes")
    for arguments, status in manual.commands(EXAMPLE):
        arguments += ["--config.retest_seeds=0"] * ("--config=repair" in arguments)
        assert subprocess.call([program, *arguments], cwd=tmp_path, timeout=1800) == status
    feature = dj.load_run(tmp_path / "out").features.to_pylist()[0]
    assert (feature["verdict"], feature["place"]) == ("spurious", "surroundings")
    assert any(word in feature["description"] for word in ("brown", "wood"))
    repair = dj.load_run(tmp_path / "out-repair").summary
    assert repair["after"]["score"] > repair["before"]["score"] + 0.05
