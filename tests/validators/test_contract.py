"""One contract for every kind of validator."""

import numpy as np
import pytest
from ml_collections import ConfigDict

import detect_jax as dj
from detect_jax.core.store import RunStore
from detect_jax.validators.config import validator_from, validator_section
from detect_jax.validators.fitting import METHODS
from tests import blobs, toys

NOISE = np.random.default_rng(0).random((200, *toys.SHAPE), np.float32)


def configured(workdir, shape=toys.SHAPE, system=None, **settings):
    section = ConfigDict(validator_section())
    section.update({k: str(v) if k in ("data", "path") else v for k, v in settings.items()})
    return validator_from(section, RunStore(workdir), shape, system)


SMALL = {
    "pixelcnn": {"width": 6, "depth": 1, "epochs": 2},
    "daiv": {"width": 24, "epochs": 20},
    "deepsvdd": {"epochs": 8},
}
KINDS = [pytest.param(k, marks=[pytest.mark.slow] * (k == "pixelcnn")) for k in METHODS]


@pytest.mark.parametrize("kind", KINDS)
def test_a_validator_accepts_95_percent_rejects_noise_and_is_stored(tmp_path, data, kind):
    system, fresh = dj.load_system(blobs.classifier()), blobs.blobs(1000, seed=1)[0] / 255
    first = configured(tmp_path, system=system, kind=kind, data=data, **SMALL.get(kind, {}))
    assert not (tmp_path / "validator").exists()
    assert 0.9 < first.accepts(fresh).mean() < 0.99
    assert first.accepts(NOISE).mean() < 0.1
    again = configured(tmp_path / "other", system=system, path=tmp_path / "validator")
    assert again.fingerprint == first.fingerprint
    np.testing.assert_allclose(
        again.fitted.scores(fresh[::-1])[::-1], first.fitted.scores(fresh), 1e-4, 1e-6
    )
