import numpy as np
import pytest

import detect_jax as dj
from detect_jax import registry
from detect_jax.core.task_settings import make_task
from detect_jax.methods.dlfuzz import search as dlfuzz
from detect_jax.suite.harness import Harness
from tests import blobs


@pytest.mark.parametrize("strategy", ["often", "rarely", "weights", "threshold"])
def test_dlfuzz_beats_noise_of_the_same_size(tmp_path, blob_data, strategy):
    summary = dj.run(
        blobs.config("dlfuzz", blob_data, dlfuzz={"strategy": strategy, "step": 0.04}), tmp_path
    )
    blobs.checked_cases(tmp_path, 12)
    random = summary["random"]
    assert summary["faulty_seeds"] > 3 * random["faulty_seeds_same_queries"]
    assert random["random_distance"] == pytest.approx(random["search_distance"], rel=0.02)
    assert "Random changes" in "\n".join(registry.closing_lines("dlfuzz", tmp_path))


def test_dlfuzz_goes_on_from_new_coverage(tmp_path, blob_data):
    def queries(distance):
        settings = {"step": 0.02, "iterations": 3, "threshold": 0.8, "requeue_distance": distance}
        return dj.run(
            blobs.config("dlfuzz", blob_data, seeds=3, dlfuzz=settings), tmp_path / str(distance)
        )["queries"]

    assert queries(0.0) == 3 * (1 + 4) < queries(1.0)


def test_neurons_are_matched_with_their_kernels():
    network = blobs.classifier()
    harness = Harness(dj.load_system(network), make_task("multiclass"), None)
    expected = [
        network.weighted["conv0"].kernel[...].mean((0, 1, 2)),
        network.weighted["dense4"].kernel[...].mean(0),
    ]
    found = dlfuzz.mean_incoming_weights(harness, {"relu1": 4, "features": 24})
    np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-6)
