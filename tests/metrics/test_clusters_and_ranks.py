import numpy as np
import pytest

from detect_jax.metrics.dbcv import dbcv
from detect_jax.metrics.significance import cliffs_delta, scott_knott_ranks


def test_dbcv_on_a_worked_example():
    # In one dimension a core distance is the harmonic mean of the distances to the others. The
    # pair has cores 1 and sparseness 1; the triple has cores 8/3, 2 and 8/3, and sparseness 8/3.
    # They are 9 apart, and the last point is noise.
    points, labels = np.array([[0], [1], [10], [12], [14], [50.0]]), np.array([0, 0, 1, 1, 1, -1])
    assert dbcv(points, labels) == pytest.approx((2 * (9 - 1) / 9 + 3 * (9 - 8 / 3) / 9) / 6)
    assert np.isnan(dbcv(points, np.zeros(6, int)))


def test_scott_knott_joins_only_what_differs_negligibly():
    base = np.arange(100.0)
    # A shift by s gives a Cliff's delta of 2 s / 100 - (s / 100)^2: .135 for 7, and .154 for 8.
    assert scott_knott_ranks({"a": base, "b": base + 7}) == {"a": 1, "b": 1}
    assert scott_knott_ranks({"a": base, "b": base + 8}) == {"a": 2, "b": 1}
    shifts = {"a": 0, "b": 52, "c": 2, "d": 50, "e": 200}
    ranks = scott_knott_ranks({name: base + shift for name, shift in shifts.items()})
    assert list(ranks.items()) == [("e", 1), ("b", 2), ("d", 2), ("c", 3), ("a", 3)]
    assert scott_knott_ranks({"a": np.ones(3), "b": np.ones(3)}) == {"a": 1, "b": 1}
    a, b = np.random.default_rng(0).integers(5, size=(2, 30))
    assert cliffs_delta(a, b[:20]) == pytest.approx(np.sign(a[:, None] - b[:20]).mean())
