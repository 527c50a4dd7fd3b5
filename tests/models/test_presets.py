import numpy as np
import pytest
from flax import nnx

from detect_jax.models import presets
from detect_jax.models.stack import Stack
from detect_jax.models.weights import shapes_of


@pytest.mark.parametrize(
    ("spec", "parameters"),
    [
        (presets.lenet(1), 7_206),
        (presets.lenet(4), 69_362),
        (presets.lenet(5, dropout=0.5), 107_786),
        (presets.dave2(), 252_219),
    ],
)
def test_presets_have_the_published_number_of_parameters(spec, parameters):
    assert sum(map(np.prod, shapes_of(lambda: Stack(spec, nnx.Rngs(0))).values())) == parameters


def test_dave2_fits_a_small_frame():
    model = presets.fresh_stack(presets.dave2((24, 32), dropout=0.1, width=0.25), 0)
    assert nnx.eval_shape(lambda: model(np.zeros((2, 24, 32, 3), "f"))).shape == (2, 1)
