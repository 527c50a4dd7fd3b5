import numpy as np
import pytest
from scipy import optimize

from detect_jax.engine.root_finding import Point, false_position, hill_climb


def curves(count=300):
    random = np.random.default_rng(0)
    root, power, height = (
        random.uniform(1, 19, count),
        random.uniform(0.4, 3, count),
        random.uniform(1, 8, count),
    )
    return lambda rows, x: height[rows] * np.tanh(1 - (x / root[rows]) ** power[rows])


def ends(functions, count=300):
    return [Point(np.full(count, x), functions(np.arange(count), x)) for x in (0.0, 20.0)]


def test_false_position_ends_just_past_every_root():
    functions, asked = curves(), []

    def counting(rows, x):
        asked.append(len(rows))
        return functions(rows, x)

    found = false_position(counting, *ends(functions), tolerance=0.03, max_queries=12)
    assert ((found.value < 0) & (found.value >= -0.03)).all()
    assert found.queries.sum() == sum(asked) and len(asked) <= 12 and found.queries.mean() < 5
    roots = [optimize.brentq(lambda x, row=row: functions(row, x), 0, 20) for row in range(300)]
    assert (found.x > roots).all() and np.median(found.x - roots) < 0.05


@pytest.mark.parametrize("middle", [np.nan, 5.0])
def test_false_position_keeps_the_flip_across_a_jump_or_nan(middle):
    def functions(rows, x):
        return (
            np.where(np.asarray(x) >= 19, -5.0, np.where(np.asarray(x) <= 0, 5.0, middle))
            + 0 * rows
        )

    found = false_position(functions, *ends(functions, 2), tolerance=0.03, max_queries=12)
    assert (found.x >= 19).all() and (found.value == -5).all()


def test_hill_climbing_keeps_every_flip_at_the_papers_cost():
    functions = curves()
    outside = ends(functions)[1]
    found = hill_climb(functions, outside, step=5)
    assert (found.value < 0).all() and (found.value >= outside.value).all()
    assert 30 < found.queries.mean() <= 40 and np.median(found.value) > -0.2
