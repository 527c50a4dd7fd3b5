"""Runs the examples in the public docstrings, with the released toys under the names they use."""

import doctest
import inspect
import zipfile
from pathlib import Path

import numpy as np
import pytest

import detect_jax as dj
from detect_jax.methods.detect import experiment as detect
from detect_jax.methods.detect.config import detect_sections
from tests import bars, promises

NAMES = list(promises.public_names())
_FILES = {"generator": "G.pkl", "model.onnx": "M.onnx", "run": "out", "training": "trained"}


def _small_defaults():
    settings = detect_sections()
    settings["channels"] |= {"components": 6, "marks": 0}
    return settings


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with zipfile.ZipFile(promises.RELEASED / "format-1.zip") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("examples"))
    for old, new in _FILES.items():
        Path(folder, old).rename(folder / new)
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_every_public_name_has_an_example_that_runs(name, folder, monkeypatch):
    owner, _, member = name.partition(".")
    value = vars(getattr(dj, owner))[member] if member else getattr(dj, owner)
    if member and not inspect.isfunction(value):
        assert f".{member}" in getattr(dj, owner).__doc__.partition("Example:")[2]
        return
    monkeypatch.chdir(folder)
    # Fewer channels than the default, as other tests have, whose compiled programs then serve.
    monkeypatch.setattr(detect, "defaults", _small_defaults)
    images, labels, _ = bars.photos()
    names = {"dj": dj, "np": np, "images": images, "labels": labels, "model": bars.model(8)}
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(value), names, name, None, 0)
    failed, tried = doctest.DocTestRunner(verbose=False).run(example)
    assert tried and not failed
