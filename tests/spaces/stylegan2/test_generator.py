import numpy as np
import pytest

import detect_jax as dj
from benchmarks.workloads import Workload
from detect_jax.models.weights import weights_of
from detect_jax.spaces.generator import LatentSpace
from tests import toys


@pytest.mark.torch
@pytest.mark.parametrize(
    "changes", [{}, {"architecture": "orig"}, {"architecture": "resnet", "clamp": 0.6}]
)
def test_synthesis_matches_pytorch(torch, changes):
    from benchmarks.torch_networks import TorchGenerator

    generator = toys.generator(**changes)
    styles = toys.styles(generator, 1)
    theirs = TorchGenerator(generator.spec, weights_of(generator), "cpu", batched=False)
    toys.assert_close(
        generator.synthesize(styles), theirs(torch.tensor(styles)).permute(0, 2, 3, 1).numpy()
    )


def test_the_style_space_has_the_papers_size():
    assert [Workload(size).generator.space.channels for size in (256, 1024)] == [7424, 9088]
    space = Workload(1024).generator.space
    layer, place = space.locate(np.array([11 * 512 + 286, 0, 9087]))
    assert [space.names[index] for index in layer] == ["b64.conv0", "b4.conv1", "b1024.torgb"]
    assert place.tolist() == [286, 0, 31]


def test_truncation_interpolates_from_the_mean(generator):
    z = np.random.default_rng(0).standard_normal((5, 6))
    mean, full = generator.styles(z, 0.0), generator.styles(z, 1.0)
    assert np.ptp(mean, axis=0).max() < 1e-6 < np.ptp(full, axis=0).min()
    toys.assert_close(generator.styles(z, 0.7), 0.3 * mean + 0.7 * full)


def test_a_conditional_generator_draws_a_label_for_each_seed():
    generator = toys.generator(classes=3, embedding_dim=4)
    drawn = LatentSpace(generator).styles(np.arange(60))
    fixed = np.stack(
        [LatentSpace(generator, label=label).styles(np.arange(60)) for label in range(3)]
    )
    matches = np.isclose(fixed, drawn, atol=1e-5).all(axis=2)
    assert (matches.sum(axis=0) == 1).all() and matches.sum(axis=1).min() >= 10
    toys.assert_close(LatentSpace(generator).styles(np.array([41])), drawn[41:42])
    with pytest.raises(dj.InputError, match="0 to 2"):
        generator.styles(np.zeros((1, 6)), labels=[3])


def test_wrong_shapes_and_labels_are_refused(generator):
    with pytest.raises(dj.InputError, match=r"takes \[n, 6\]"):
        generator.styles(np.zeros((2, 512)))
    with pytest.raises(dj.InputError, match=r"takes \[n, 36\]"):
        generator.synthesize(np.zeros(36))
    with pytest.raises(dj.InputError, match="not conditional"):
        generator.styles(np.zeros((1, 6)), labels=[0])
