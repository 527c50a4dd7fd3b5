"""Other answers never pass for the same run."""

import numpy as np
import pytest
from flax import nnx
from jax.tree_util import Partial
from ml_collections import ConfigDict

import detect_jax as dj
from detect_jax.core.manifest import begin_run
from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import make_task
from detect_jax.models.presets import freshly_drawn
from detect_jax.models.resnet import ResNet, ResNetSpec
from detect_jax.models.weights import fingerprint, weights_of
from detect_jax.systems.system import system_fingerprint
from tests import servers, toys
from tests.systems.test_checks import SAMPLES, fitted
from tests.systems.test_contract import InFlax, in_numpy


def begin(folder, system):
    """Starts or resumes a run that has results."""
    stored = system_fingerprint(system, toys.SHAPE)
    begin_run(RunStore(folder), ConfigDict(), {"hashes": {"system": stored}}, ())
    (folder / "shards/mining/0").mkdir(parents=True, exist_ok=True)


def assert_told_apart(folder, first, again, other):
    begin(folder, first)
    begin(folder, again)
    with pytest.raises(dj.InputError, match="holds another run"):
        begin(folder, other)


@pytest.mark.parametrize("sees_noise", [True, False])
def test_served_detectors_that_differ_in_confidence(tmp_path, sees_noise):
    def detector(confidence):
        def model(images):
            known = (images[:, None] == SAMPLES[:1]).all(axis=(1, 2, 3, 4)) | sees_noise
            table = np.full((len(images), 5, 20), 300.0)
            table[:, 4] = confidence * known[:, None]
            return table

        return servers.mock(servers.kserve(model))

    with detector(0.62) as (a, _), detector(0.62001) as (b, _), detector(0.72) as (c, _):
        systems = [fitted(f"{url}/v2/models/m", make_task("detection"))[1] for url in (a, b, c)]
        assert_told_apart(tmp_path, *systems)


def test_a_noisy_model_resumes_and_a_slightly_other_one_does_not(tmp_path):
    random = np.random.default_rng(0)

    def noisy(gain):
        return dj.load_system(lambda x: gain * in_numpy(x) * random.normal(1, 1e-3, (len(x), 3)))

    for _ in range(20):
        begin(tmp_path, noisy(1))
    with pytest.raises(dj.InputError, match="holds another run"):
        begin(tmp_path, noisy(1.03))


@pytest.mark.torch
@pytest.mark.parametrize("place", ["parameter", "buffer", "attribute"])
def test_pytorch_detectors_that_differ_in_confidence(torch, tmp_path, place):
    class Detector(torch.nn.Module):
        def __init__(self, confidence):
            super().__init__()
            value = torch.tensor(confidence)
            if place == "buffer":
                self.register_buffer("confidence", value.bfloat16(), persistent=False)
            else:
                self.confidence = torch.nn.Parameter(value) if place == "parameter" else confidence

        def forward(self, x):
            return torch.cat(
                [x[:, :1, 0].repeat(1, 4, 1) * 0 + 300, x[:, :1, 0] * self.confidence], 1
            )

    systems = [fitted(Detector(each), make_task("detection"))[1] for each in (0.62, 0.62, 0.72)]
    assert_told_apart(tmp_path, *systems)


@pytest.mark.torch
def test_a_weight_that_no_trial_image_reaches(torch):
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 2), torch.nn.ReLU())
    module[1].bias.data[:] = -100
    before = system_fingerprint(dj.load_system(module), toys.SHAPE)
    module[1].bias.data[0] = -99
    assert not system_fingerprint(dj.load_system(module), toys.SHAPE).near(before)


def test_the_same_weights_in_another_network(tmp_path):
    def resnet(**changes):
        spec = ResNetSpec((1,), False, 2, 4, **changes)
        return freshly_drawn(lambda: ResNet(spec, nnx.Rngs(0)), 0)

    assert fingerprint(weights_of(resnet())) == fingerprint(weights_of(resnet(max_pool=False)))
    warmer = InFlax()
    warmer.temperature = 2.0
    doubled = Partial(lambda w, x: 2 * toys.model().func(w, x), toys.model_weights())
    pairs = [
        (dj.load_system(resnet()), dj.load_system(resnet(max_pool=False))),
        (dj.load_system(resnet()), dj.load_system(resnet(), mean=0.5)),
        (dj.load_system(InFlax()), dj.load_system(warmer)),
        (dj.load_system(toys.model()), dj.load_system(doubled)),
    ]
    for number, (first, other) in enumerate(pairs):
        assert_told_apart(tmp_path / str(number), first, first, other)
