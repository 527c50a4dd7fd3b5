import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.tree_util import Partial
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import detect_jax as dj
from detect_jax.methods.spray import clustering as spray
from detect_jax.methods.spray import lrp
from detect_jax.metrics.significance import cohens_d, mann_whitney
from detect_jax.models.layers import ConvNorm
from detect_jax.models.presets import freshly_drawn
from detect_jax.models.resnet import ResNet, ResNetSpec
from detect_jax.models.vit import ViT, ViTSpec
from detect_jax.models.weights import shapes_of, with_weights
from tests import blobs, needs, toys

IMAGES = np.random.default_rng(0).random((4, *toys.SHAPE), np.float32)
WATCHED = np.eye(3, dtype="f")[[0, 1, 2, 0]]


def zennit_maps(torch, layers, inputs):
    for name in ("attribution", "composites", "canonizers"):
        needs.module(f"zennit.{name}")
    zennit, model = needs.module("zennit"), torch.nn.Sequential(*layers).eval()
    composite = zennit.composites.EpsilonPlus(
        canonizers=[zennit.canonizers.SequentialMergeBatchNorm()]
    )
    with zennit.attribution.Gradient(model, composite) as attributor:
        inputs = torch.tensor(inputs).permute(0, 3, 1, 2)
        return (
            attributor(inputs, lambda out: out * torch.tensor(WATCHED))[1].sum(1).detach().numpy()
        )


def filled(torch, layer, **arrays):
    for name, array in arrays.items():
        getattr(layer, name).data = torch.tensor(np.array(array))
    return layer


def flatten_hwc(torch):
    class Flatten(torch.nn.Module):
        def forward(self, x):
            return x.permute(0, 2, 3, 1).flatten(1)

    return Flatten()


def dense(torch, layer):
    return filled(
        torch,
        torch.nn.Linear(*layer.kernel.shape),
        weight=layer.kernel[...].T,
        bias=layer.bias[...],
    )


@pytest.mark.torch
def test_lrp_matches_zennit(torch):
    network, nn = blobs.classifier(), torch.nn
    conv = network.weighted["conv0"]
    first = filled(
        torch,
        nn.Conv2d(3, 4, 3, padding=1),
        weight=conv.kernel[...].transpose(3, 2, 0, 1),
        bias=conv.bias[...],
    )
    layers = [
        first,
        nn.ReLU(),
        nn.MaxPool2d(2),
        flatten_hwc(torch),
        dense(torch, network.weighted["dense4"]),
        nn.ReLU(),
        dense(torch, network.head),
    ]
    ours = lrp.relevance(dj.load_system(network, mean=0.5), IMAGES, WATCHED)
    toys.assert_close(ours, zennit_maps(torch, layers, IMAGES - 0.5))


@pytest.mark.torch
def test_lrp_matches_zennit_through_batch_norm_and_tanh(torch):
    class Network(nnx.Module):
        def __init__(self, rngs):
            self.conv, self.head = ConvNorm(3, 5, 3, 2, rngs=rngs), nnx.Linear(80, 3, rngs=rngs)

        def __call__(self, x):
            return self.head(jnp.tanh(self.conv(x)).reshape(len(x), -1))

    network, nn = freshly_drawn(lambda: Network(nnx.Rngs(0)), 0), torch.nn
    scale, bias, mean, root = np.random.default_rng(1).normal(size=(4, 5)).astype("f")
    assert scale.min() < 0 < scale.max()
    conv = network.conv
    conv.scale[...], conv.bias[...], conv.mean[...], conv.variance[...] = scale, bias, mean, root**2
    layers = [
        filled(
            torch,
            nn.Conv2d(3, 5, 3, 2, 1),
            weight=conv.kernel[...].transpose(3, 2, 0, 1),
            bias=np.zeros(5, "f"),
        ),
        filled(
            torch,
            nn.BatchNorm2d(5),
            weight=scale,
            bias=bias,
            running_mean=mean,
            running_var=root**2,
        ),
        *(nn.Tanh(), flatten_hwc(torch), dense(torch, network.head)),
    ]
    ours = lrp.relevance(dj.load_system(network, mean=0.5), IMAGES, WATCHED)
    toys.assert_close(ours, zennit_maps(torch, layers, IMAGES - 0.5))


def test_without_biases_relevance_is_conserved():
    def residual_and_gated(weights, x):
        x = jax.nn.relu(x + x @ weights[0]).reshape(len(x), -1)
        return (jnp.tanh(x @ weights[1]) * (x @ weights[2])) @ weights[3]

    random = np.random.default_rng(0)
    weights = [
        random.normal(0.05, 0.1, shape).astype("f") for shape in ((192, 6), (192, 6), (6, 3))
    ]
    system = dj.load_system(Partial(residual_and_gated, [random.random((3, 3), "f"), *weights]))
    totals = lrp.relevance(system, IMAGES, WATCHED).sum(axis=(1, 2))
    toys.assert_close(totals, (system(IMAGES) * WATCHED).sum(axis=1), 1e-3)
    looping = dj.load_system(lambda x: jax.lax.fori_loop(0, 2, lambda _, y: y * 2, x)[:, 0, 0])
    with pytest.raises(dj.InputError, match="cannot follow"):
        lrp.relevance(looping, IMAGES, WATCHED)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("network", "spec", "least"),
    [
        (ResNet, ResNetSpec((1, 1), outputs=3, width=4), 0.999),
        (ViT, ViTSpec(8, 4, 8, 1, 2, 16, outputs=3), 0.4),  # a softmax absorbs its half
    ],
)
def test_relevance_reaches_the_pixels_of_the_networks_that_we_load(network, spec, least):
    random, build = np.random.default_rng(0), lambda: network(spec, nnx.Rngs(0))
    weights = {
        name: np.full(shape, name.endswith(("scale", "variance")), "f")
        + name.endswith("kernel") * random.normal(0.3, 0.2, shape)
        for name, shape in shapes_of(build).items()
    }
    system = dj.load_system(with_weights(build, weights))
    shares = lrp.relevance(system, IMAGES, WATCHED).sum((1, 2)) / (system(IMAGES) * WATCHED).sum(1)
    assert ((least < shares) & (shares < 1.001)).all()


@pytest.mark.parametrize("count", [2, 5])
def test_the_eigengap_counts_planted_clusters(count):
    random, truth = np.random.default_rng(count), np.arange(16 * count) % count
    vectors = random.normal(size=(count, 20))[truth] + random.normal(0, 0.1, (len(truth), 20))
    analysis = spray.analyse(vectors, spray.SpraySettings())
    assert adjusted_rand_score(truth, analysis.cluster) == 1
    assert (
        np.allclose(analysis.eigenvalues[:count], 0, atol=1e-8)
        and analysis.eigenvalues[count] > 0.1
    )


def test_spray_tells_a_models_strategies_apart(tmp_path):
    config = blobs.config(
        "spray", blobs.write_data(tmp_path / "data.npz"), images=90, spray={"clusters": 3}
    )
    del config["seeds"]
    dj.run(config, tmp_path / "all")
    rows = toys.rows(tmp_path / "all", "maps")
    assert len(rows) == 90
    assert adjusted_rand_score([r["image"] % 3 for r in rows], [r["cluster"] for r in rows]) > 0.9
    assert (
        sum(
            (tmp_path / "all" / r["folder"] / "relevance.png").exists() for r in rows if r["folder"]
        )
        == 15
    )
    dj.run(config | {"task": {"target": 1}}, tmp_path / "one")
    assert [row["prediction"] for row in toys.rows(tmp_path / "one", "maps")] == [1] * 90


def test_significance_has_its_closed_form():
    first, second = np.random.default_rng(0).normal([[1], [0]], 1, (2, 30))
    wins = (first[:, None] > second).sum()
    p, z = mann_whitney(first, second)
    assert z == pytest.approx((wins - 450) / np.sqrt(900 * 61 / 12)) and p == pytest.approx(
        2 * stats.norm.sf(z)
    )
    assert mann_whitney(second, first)[1] == pytest.approx(-z)
    assert cohens_d(first, second) == pytest.approx(
        stats.ttest_ind(first, second).statistic / np.sqrt(15)
    )
    assert (mann_whitney(np.ones(3), np.ones(4)), cohens_d(np.ones(3), np.ones(4))) == (
        (1, 0),
        None,
    )
