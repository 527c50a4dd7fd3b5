import jax
import numpy as np
import pytest

from detect_jax.checkpoints import native
from detect_jax.models.vae import Vae, VaeSpec, negative_elbo
from detect_jax.models.weights import weights_of
from detect_jax.training import loop
from detect_jax.training.arrays import minimise
from tests import blobs, toys


def as_first_released(path):
    arrays, about = native.load(path, "training state")
    by_position = {
        name.replace("parameters:", "0:").replace("adam:", "1:1:"): array
        for name, array in arrays.items()
    }
    assert "1:1:count" in by_position
    native.save(path, by_position, about)


@pytest.mark.parametrize("released", [False, True])
def test_training_resumes_to_the_same_weights(tmp_path, monkeypatch, released):
    def trained(state):
        start, images = Vae(VaeSpec(toys.SHAPE, 24, 6)), blobs.blobs(200)[0]
        return weights_of(minimise(start, negative_elbo, images, "", state, 3))

    whole, step, steps = trained(None), loop._step, []

    def dying(*arguments):
        steps.append(arguments[4][1])
        if len(steps) == 4:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(loop, "_step", dying)
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "state")
    if released:
        as_first_released(tmp_path / "state")
    jax.tree.map(np.testing.assert_array_equal, trained(tmp_path / "state"), whole)
    assert steps == [0, 1, 2, 3, 2, 3, 4, 5]
