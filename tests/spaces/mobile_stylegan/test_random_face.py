"""The trained 1024 px generator, against OpenVINO and against the plain path."""

import importlib.util

import numpy as np
import pytest

import detect_jax as dj
from detect_jax.models.weights import fingerprint, weights_of
from detect_jax.studies.faces import questions
from detect_jax.studies.faces.config import installed_generator
from tests import needs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def faces():
    needs.require(importlib.util.find_spec("random_face"), "random-face is not installed")
    return dj.load_generator(installed_generator())


def test_images_match_openvino(faces):
    needs.require(importlib.util.find_spec("openvino"), "openvino is not installed")
    from benchmarks.mobile_stylegan import openvino_networks

    mapping, synthesis = openvino_networks(installed_generator())
    assert (faces.space.channels, len(faces.space.names)) == (6752, 23)
    for z in np.random.default_rng(7).standard_normal((3, 1, 512), "f"):
        expected = synthesis(mapping(z)[0])[0].transpose(0, 2, 3, 1)
        assert np.abs(faces.synthesize(faces.styles(z, 1.0)) - expected).max() < 1e-3


def test_the_answer_key_is_for_this_generator(faces):
    assert fingerprint(weights_of(faces)["constant"]).startswith(questions._GENERATOR)


def test_the_fast_path_matches_the_plain_one_in_every_layer(faces):
    random = np.random.default_rng(0)
    styles, prober = np.asarray(faces.styles(random.standard_normal((1, 512)))), dj.Prober(faces)
    unedited = prober.render(styles)
    for name, part in zip(faces.space.names, faces.space.slices, strict=True):
        channel, moved = random.integers(part.start, part.stop), styles.copy()
        moved[0, channel] += 20
        fast = prober.render(styles, dj.Edits([0], [channel], [20.0]))
        plain = (np.clip(faces.synthesize(moved), -1, 1) + 1) / 2
        assert np.abs(fast - plain).max() < 1e-4 < np.abs(fast - unedited).max(), name
