import pytest
from ml_collections import ConfigDict

from detect_jax.core.errors import InputError
from detect_jax.core.fingerprints import Fingerprint
from detect_jax.core.manifest import begin_run
from detect_jax.core.store import RunStore


def begin(store, answer):
    measured = Fingerprint(str(answer), lambda stored: abs(float(stored) - answer) < 0.1)
    hashes = {"system": measured, "others": [measured]}
    begin_run(store, ConfigDict({"experiment": "detect"}), {"hashes": hashes}, ())
    (store.path / "shards/mining/0").mkdir(parents=True, exist_ok=True)


def test_a_run_keeps_its_first_measurement_so_that_noise_cannot_add_up(tmp_path):
    begin(store := RunStore(tmp_path), 1.0)
    begin(store, 1.06)
    assert store.manifest()["hashes"] == {"system": "1.0", "others": ["1.0"]}
    with pytest.raises(InputError, match=r"system was '1\.0', now '1\.12'"):
        begin(store, 1.12)
