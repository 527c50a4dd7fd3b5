"""Training on arrays that are held in memory."""

import numpy as np
import pytest
from flax import nnx

from detect_jax.core.errors import InputError
from detect_jax.models import presets
from detect_jax.models.weights import weights_of
from detect_jax.training.arrays import fit
from detect_jax.training.loop import Hyperparameters, cosine_decay


def test_a_linear_fit_finds_the_least_squares_solution_and_spares_the_original():
    random = np.random.default_rng(0)
    x = random.normal(size=(50, 3)).astype("f")
    y = (x @ [1, -2, 0.5] + random.normal(0, 0.3, 50)).astype("f")
    start = presets.fresh_stack(presets.perceptron(3, (), 1), 0)
    before = weights_of(start)["head.kernel"].copy()
    # The batch is larger than the data: its padding must not count.
    found = weights_of(fit(start, x, y, Hyperparameters(400, 64, 0.1, cosine_decay)))
    expected = np.linalg.lstsq(np.column_stack([x, np.ones(50)]), y)[0]
    np.testing.assert_allclose(
        [*found["head.kernel"][:, 0], *found["head.bias"]], expected, 0, 1e-3
    )
    assert np.array_equal(weights_of(start)["head.kernel"], before)
    with pytest.raises(InputError, match="diverged"):
        fit(start, x * np.nan, y, Hyperparameters(1))


def test_dropout_is_on_in_training_and_follows_the_seed():
    x = np.random.default_rng(0).integers(256, size=(1, 3), dtype=np.uint8).repeat(64, axis=0)
    start = presets.fresh_stack(presets.perceptron(3, (16,), 2, dropout=0.5), 0)
    # All rows are alike, so only dropout can tell two seeds apart.
    runs = [
        fit(start, x, np.ones(64, int), Hyperparameters(30, 64, 0.02), seed) for seed in (0, 0, 1)
    ]
    a, b, c = (weights_of(run)["head.kernel"] for run in runs)
    assert np.array_equal(a, b) and not np.allclose(a, c)
    assert nnx.jit(lambda model: model(x[:1] / 255).argmax())(runs[0]) == 1
