import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from detect_jax.models import layers
from detect_jax.models.resnet import ResNet, ResNetSpec
from tests import toys


@pytest.mark.parametrize(("size", "stride"), [(1, 2), (3, 1), (3, 2), (7, 2)])
@pytest.mark.parametrize(
    "shape", [(2, 13, 12, 1), (1, 5, 4, 9), (2, 2, 2, 3)], ids=["wide", "deep", "tiny"]
)
def test_the_classifiers_convolution_has_the_usual_gradients(size, stride, shape):
    random = np.random.default_rng(0)
    x, kernel = (random.standard_normal(s, np.float32) for s in (shape, (size, size, shape[3], 3)))

    def by_xla(x, kernel, stride):
        pads, layout = [(size // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, pads, None, None, layout)

    def results(convolve):
        with jax.default_matmul_precision("highest"):
            return jax.jit(
                jax.value_and_grad(lambda x, k: jnp.sin(convolve(x, k, stride)).sum(), (0, 1))
            )(x, kernel)

    for ours, plain in zip(
        *map(jax.tree.leaves, map(results, (layers.convolve, by_xla))), strict=True
    ):
        toys.assert_close(ours, plain)


def test_max_pool_is_flaxs():
    x = np.random.default_rng(0).standard_normal((2, 7, 6, 3), np.float32)
    np.testing.assert_array_equal(
        layers.max_pool(x), nnx.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
    )


def test_resnet50_has_torchvisions_parameter_count():
    def build():
        return ResNet(ResNetSpec(), nnx.Rngs(0))

    parameters = nnx.state(nnx.eval_shape(build), nnx.Param)
    assert sum(leaf.size for leaf in jax.tree.leaves(parameters)) == 25_557_032


@pytest.mark.parametrize("shape", [(2, 8, 9, 64), (1, 16, 16, 96), (2, 10, 8, 64), (1, 4, 4, 64)])
def test_the_convolution_for_answers_equals_the_plain_one(shape):
    random = np.random.default_rng(0)
    x, kernel = (random.standard_normal(s, np.float32) for s in (shape, (3, 3, shape[3], 5)))
    convolve = jax.jit(layers.convolve, static_argnums=2)
    with layers.answers_only(True):
        quick, text = convolve(x, kernel, 1), convolve.lower(x, kernel, 1).as_text()
    toys.assert_close(quick, convolve(x, kernel, 1), 1e-5)
    is_winograd = jax.default_backend() == "cpu" and shape[1] in (8, 16)
    assert text.count("stablehlo.convolution") == (6 if is_winograd else 1)
