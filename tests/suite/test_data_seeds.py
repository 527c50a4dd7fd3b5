import numpy as np
import pytest

from detect_jax.core.task_settings import make_task
from detect_jax.data.dataset import Dataset, Labels
from detect_jax.suite.data_seeds import DataSeeds
from tests import toys


@pytest.mark.parametrize(
    ("names", "values", "task", "outputs", "expected"),
    [
        (("cat", "dog"), [0, 1], {"kind": "multiclass", "class_names": "Dog,fox,Cat"}, 3, [2, 0]),
        (("4", "9"), [0, 1], {"kind": "multiclass"}, 10, [4, 9]),
        (("a", "b"), [1, 0], {"kind": "binary"}, 1, [1, 0]),
        (("a", "b"), [1, 0], {"kind": "multiclass"}, 5, [np.nan] * 2),
        (("a", "b"), [1, 0], {"kind": "regression", "tolerance": 1}, 1, [np.nan] * 2),
        (("a", "b"), [[1, 0], [0, 1]], {"kind": "binary", "target": 1}, 2, [0, 1]),
        (
            ("a", "b"),
            [[1, 0], [0, 1]],
            {"kind": "binary", "target": "a", "class_names": "c,b,a"},
            3,
            [1, 0],
        ),
    ],
)
def test_labels_are_numbered_as_the_model_does(names, values, task, outputs, expected):
    seeds = DataSeeds(Dataset(None, np.arange(2), Labels(np.array(values), names)), toys.SHAPE)
    np.testing.assert_array_equal(seeds.labels(make_task(**task), outputs), expected)
