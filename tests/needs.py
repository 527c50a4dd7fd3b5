"""What some tests need beyond the package. Its absence skips them, and fails them in CI."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def module(name):
    require(importlib.util.find_spec(name.partition(".")[0]), f"{name} is not installed")
    return importlib.import_module(name)


def first_is_quick(values):
    """As parameters, of which all but the first run with the slow tests."""
    return [values[0], *(pytest.param(each, marks=pytest.mark.slow) for each in values[1:])]


def start_python(*arguments, **environment):
    """Another Python in the checkout, on the CPU, with its output piped."""
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env={**os.environ, "JAX_PLATFORMS": "cpu", **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finished(process):
    try:
        output = process.communicate(timeout=400)[0]
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output
