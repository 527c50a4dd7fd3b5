import os
import shutil
import tempfile
from pathlib import Path

import jax
import pytest

import detect_jax as dj
from tests import blobs, needs, team, toys


def pytest_configure(config):
    """Workers and subprocesses share one fresh compilation cache, never the user's."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="xla-cache-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    os.environ["DETECT_JAX_FEATURE_CACHE"] = os.environ["JAX_COMPILATION_CACHE_DIR"] + "/features"
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if config.getoption("numprocesses", None):  # idle BLAS threads would spin on the others' cores
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@pytest.fixture(scope="module", autouse=True)
def _few_programs():
    """Each compiled program holds memory maps, and Linux allows a process 65,530."""
    yield
    if (maps := Path("/proc/self/maps")).exists() and maps.read_text().count("\n") > 40_000:
        jax.clear_caches()


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("DETECT_JAX_SHARED", needs.ROOT.parent / "shared"))
    needs.require(folder.is_dir(), f"the reference files are not in {folder}")
    return folder


@pytest.fixture(scope="session")
def reference(shared):
    return shared / "reference"


@pytest.fixture(scope="session")
def torch():
    return needs.module("torch")


@pytest.fixture(scope="session")
def generator():
    return toys.generator()


@pytest.fixture(scope="session")
def styles(generator):
    return toys.styles(generator, 5)


@pytest.fixture(scope="session")
def blob_data(tmp_path_factory):
    return blobs.write_data(tmp_path_factory.mktemp("blobs") / "test.npz", seed=1)


@pytest.fixture(scope="session")
def home(tmp_path_factory, generator):
    return team.write_home(tmp_path_factory.mktemp("team ü 試"), generator)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    dj.run({"experiment": "demo"}, workdir := tmp_path_factory.mktemp("demo"))
    return workdir
