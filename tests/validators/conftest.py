import pytest

from tests import blobs


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return blobs.write_data(tmp_path_factory.mktemp("blobs") / "train.npz", 2000)
