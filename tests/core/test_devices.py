import jax
import jax.numpy as jnp
import numpy as np
import pytest

from detect_jax.core import devices


@pytest.mark.parametrize(("dtype", "streams"), [(jnp.bfloat16, 1), (jnp.float32, 2)])
def test_a_loop_in_bfloat16_never_runs_twice_at_once(monkeypatch, dtype, streams):
    traces, used, plain = [], [], devices.map_in_batches

    def program(factors, rows):
        traces.append(rows.shape)
        step = jax.jit(lambda x, factor: ((x.astype(dtype) * factor).astype(float), None))
        return jax.lax.scan(step, rows, factors)[0]

    def watched(*arguments, streams):
        used.append(streams)
        return plain(*arguments, streams=streams)

    monkeypatch.setattr(devices, "map_in_batches", watched)
    rows = np.arange(10, dtype=np.float32)
    np.testing.assert_array_equal(devices.map_rows(program, np.full(3, 2), 4, rows), 8 * rows)
    assert used == [streams if jax.default_backend() == "cpu" else 1] and traces == [(4,)]
