import dataclasses

import numpy as np
import pytest
from flax import nnx
from scipy import special

import detect_jax as dj
from detect_jax.core.task_settings import make_task
from detect_jax.models import presets
from detect_jax.models.stack import Stack
from detect_jax.models.weights import weights_of
from detect_jax.selection.retraining import Examples, Retraining, retrained


class Softmax(Stack):
    def __call__(self, x):
        return nnx.softmax(self.head(x))


@pytest.mark.parametrize("returns", ["logits", "probabilities"])
def test_retraining_starts_from_a_fresh_copy_and_follows_the_cross_entropy(returns):
    spec = presets.perceptron(3, (), 3)
    start = presets.freshly_drawn(
        lambda: (Stack if returns == "logits" else Softmax)(spec, nnx.Rngs(0)), 0
    )
    x, labels = np.random.default_rng(0).normal(size=(9, 3)).astype("f"), np.arange(9) % 3
    system, kernel = dj.load_system(start, layout="raw"), weights_of(start)["head.kernel"]
    task = dataclasses.replace(make_task("multiclass"), returns=returns)
    # Adam's first step is the learning rate, against the sign of the slope.
    expected = kernel - 0.01 * np.sign(x.T @ (special.softmax(x @ kernel, 1) - np.eye(3)[labels]))
    for _ in range(2):
        model = retrained(system, task, Examples(x, labels), Retraining(1, 0.01), 0)
        np.testing.assert_allclose(weights_of(model)["head.kernel"], expected, atol=1e-5)
