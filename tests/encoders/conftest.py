import pytest

from detect_jax.encoders import cache
from tests.encoders import tiny


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def dinov2_folder(tmp_path):
    return tiny.write_dinov2(tmp_path / "dinov2 ü")


@pytest.fixture
def siglip_folder(tmp_path):
    return tiny.write_siglip(tmp_path / "siglip ü")
