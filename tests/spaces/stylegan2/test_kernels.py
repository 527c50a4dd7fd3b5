"""Every tuned convolution against its definition, in value and in gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal

from detect_jax.spaces.stylegan2 import kernels, ops
from tests.toys import assert_close

FILTER = np.outer(ops.TAPS, ops.TAPS)[None, :, :, None]


def correlate(x, kernel, pad):
    x = np.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(1, 2))
    return np.einsum("nhwiyx,yxio->nhwo", windows, kernel, optimize=True)


def spread(x):
    wide = np.zeros((len(x), 2 * x.shape[1] - 1, 2 * x.shape[2] - 1, x.shape[3]))
    wide[:, ::2, ::2] = x
    return wide


def doubled(x, kernel):
    return 4 * signal.convolve(correlate(spread(x), kernel, 2), FILTER)[:, 2:-2, 2:-2]


def check(function, definition, x, share=1e-4):
    """A linear map's transpose is right when <f(x), y> = <x, transpose(y)>."""

    @jax.jit
    def both(x, y):
        with jax.default_matmul_precision("highest"):
            out, pull_back = jax.vjp(function, x)
            return out, pull_back(y.astype(out.dtype))[0]

    random, expected = np.random.default_rng(0), definition(np.asarray(x, float))
    y = random.standard_normal(expected.shape)
    out, pulled = (np.asarray(each, float) for each in both(x, y))
    assert_close(out, expected, share)
    probes = random.standard_normal((4, *x.shape))
    inner = [np.sum(definition(probe) * y) for probe in probes]
    assert_close(np.tensordot(probes, pulled, 4), inner, 5 * share)


def arrays(height, width, inputs, outputs):
    random = np.random.default_rng(1)
    shapes = ((2, height, width, inputs), (3, 3, inputs, outputs))
    return (random.standard_normal(shape, np.float32) for shape in shapes)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize("size", [(4, 2, 5, 3), (16, 8, 256, 256), (16, 12, 64, 64)])
def test_same_size_convolution(platform, size):
    x, kernel = arrays(*size)
    check(kernels.choose(kernel, size[:2], False, platform), lambda x: correlate(x, kernel, 1), x)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize("size", [(4, 2, 5, 3), (8, 8, 40, 20)])
def test_doubling_convolution(platform, size):
    x, kernel = arrays(*size)
    chosen = kernels.choose(kernel, (2 * size[0], 2 * size[1]), True, platform)
    check(chosen, lambda x: doubled(x, kernel), x)
    check(chosen, lambda x: doubled(x, kernel), jnp.asarray(x, jnp.bfloat16), share=2e-2)


@pytest.mark.parametrize("doubles", [False, True])
def test_products_in_bfloat16_on_a_cpu(doubles):
    x, kernel = arrays(16, 8, 24, 10)
    short = kernels.choose_short(kernel, (32, 16) if doubles else (16, 8), doubles)
    check(short, lambda x: doubled(x, kernel) if doubles else correlate(x, kernel, 1), x, 3e-2)
    assert jax.eval_shape(short, x).dtype == np.float32


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_plain_resampling_convolutions(monkeypatch, backend):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    x, kernel = arrays(4, 6, 5, 3)
    check(lambda x: ops.convolve_up(x, kernel), lambda x: doubled(x, kernel), x)
    check(
        lambda x: ops.convolve_down(x, kernel),
        lambda x: correlate(signal.convolve(x, FILTER)[:, 1:-1, 1:-1], kernel, 0)[:, ::2, ::2],
        x,
    )


@pytest.mark.parametrize("upsample", [ops.upsample, kernels.upsample])
def test_upsampling(upsample):
    x, _ = arrays(4, 6, 3, 1)
    check(upsample, lambda x: 4 * signal.convolve(spread(x), FILTER)[:, 1:-1, 1:-1], x)
