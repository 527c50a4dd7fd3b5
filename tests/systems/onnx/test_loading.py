"""When a graph runs in JAX, when it stays in onnxruntime, and what the user is told."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import detect_jax as dj
from detect_jax.systems.onnx.graph import as_initialisers
from detect_jax.systems.onnx.operators.table import OPERATORS, Operator
from detect_jax.systems.system import device_part, system_fingerprint
from tests import toys
from tests.systems.onnx.graphs import IMAGES, written
from tests.toys import assert_close


def chain(path, body, kind="float", **details):
    return written(
        path, f"g ({kind}[n, 4, 4, 3] x) => (float[n, ?, ?, ?] y) {{ {body} }}", **details
    )


FALLBACKS = {
    "operators that are not translated (Atan)": "y = Atan (x)",
    "quantised (DequantizeLinear)": "q = QuantizeLinear (x, step) y = DequantizeLinear (q, step)",
    "no gradient passes": "a = Div (x, step) b = Cast <to = 2> (a) y = Cast <to = 1> (b)",
    "a branch that the image chooses": """
        top = ReduceMax <keepdims = 0> (x)
        bright = Greater (top, step)
        y = If (bright) <
            then_branch = a () => (float[?, ?, ?, ?] p) { p = Neg (x) },
            else_branch = b () => (float[?, ?, ?, ?] q) { q = Abs (x) }
        >""",
}


@pytest.mark.parametrize("reason", FALLBACKS)
def test_one_line_says_why_a_graph_stays_in_onnxruntime(tmp_path, caplog, reason):
    path = chain(tmp_path / "m.onnx", FALLBACKS[reason], step=np.float32(0.01))
    asked = dj.load_system(path, runtime="onnxruntime")
    assert not caplog.messages
    system = dj.load_system(path)
    (line,) = caplog.messages
    assert reason in line and "as long" in line and "\n" not in line and not system.has_gradients
    np.testing.assert_array_equal(system(IMAGES), asked(IMAGES))
    with pytest.raises(dj.InputError, match="cannot run in JAX") as caught:
        dj.load_system(path, runtime="jax")
    assert reason in str(caught.value)


@pytest.mark.parametrize("wrong", [lambda x: 1.002 * jnp.tanh(x), lambda x: x * np.nan])
def test_a_translation_that_disagrees_is_used_only_if_forced(tmp_path, caplog, monkeypatch, wrong):
    monkeypatch.setitem(OPERATORS, "Tanh", Operator(wrong, (), "plain", False, frozenset()))
    # Names that no other test has, or its compiled program would be used.
    name = f"t{id(wrong)}"
    path = chain(tmp_path / "m.onnx", f"{name} = Tanh (x) y = Identity ({name})")
    assert_close(dj.load_system(path)(IMAGES), np.tanh(IMAGES), 1e-6)
    assert "runs in onnxruntime, because its answers in JAX are off by" in caplog.text
    assert dj.load_system(path, runtime="jax").has_gradients and "as you asked" in caplog.text


def test_only_what_the_chosen_output_needs_is_translated(tmp_path):
    text = "g (float[n, 4, 4, 3] x) => (float[n, 4, 4, 3] a, float[n, 4, 4, 3] b)"
    path = written(tmp_path / "m.onnx", text + "{ a = Atan (x) b = Neg (x) }")
    assert [dj.load_system(path, output=name).has_gradients for name in "ab"] == [False, True]


def test_nodes_may_be_out_of_order_and_a_shape_may_choose_a_branch(tmp_path):
    body = """
        y = If (wide) <
            then_branch = a () => (float[?, ?, ?, ?] p) { p = Mul (x, gain) },
            else_branch = b () => (float[?, ?, ?, ?] q) { q = Abs (x) }
        >
        wide = Greater (width, least)
        width = Cast <to = 1> (sizes)
        sizes = Shape <start = 2, end = 3> (x)"""
    gain = np.array([1, 2, 3], "f")
    path = chain(tmp_path / "m.onnx", body, gain=gain, least=np.array([3], "f"))
    assert_close(dj.load_system(path, runtime="jax")(IMAGES), IMAGES * gain)


@pytest.mark.parametrize("kind", ["uint8", "float16", "double"])
def test_gradients_pass_an_input_of_any_type(tmp_path, kind):
    path = chain(tmp_path / "m.onnx", "a = Cast <to = 1> (x) y = Mul (a, a)", kind)
    part, scale = device_part(dj.load_system(path)), 255 if kind == "uint8" else 1
    assert_close(jax.jit(jax.grad(lambda x: part(x).sum()))(IMAGES), 2 * scale**2 * IMAGES)


def test_the_length_of_a_dead_channel_leaves_the_gradient_finite(tmp_path):
    body = "a = Mul (x, alive) b = Mul (a, a) y = Sqrt (b)"
    alive = np.array([1, 0, 1], "f")
    part = device_part(dj.load_system(chain(tmp_path / "m.onnx", body, alive=alive)))
    assert_close(jax.jit(jax.grad(lambda x: part(x).sum()))(IMAGES), alive * (IMAGES > 0))


def test_a_size_that_the_graph_needs_and_does_not_state_is_asked_for(tmp_path, caplog):
    text = "g (float[n, h, w, 3] x) => (float[n, 4, 4, 3] y) { y = Add (x, grid) }"
    path = written(tmp_path / "m.onnx", text, grid=IMAGES[0])
    assert_close(dj.load_system(path)(IMAGES), IMAGES + IMAGES[0])
    assert "set its size" in caplog.text and dj.load_system(path, size=4).has_gradients


def convolutional(path, seed):
    random = np.random.default_rng(seed)
    shapes = {"conv.weight": (5, 3, 3, 3), "conv.bias": (5,)}
    weights = {name: random.standard_normal(shape).astype("f") for name, shape in shapes.items()}
    text = """g (float[n, 3, 4, 4] x) => (float[n, 5, 4, 4] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, "conv.weight", "conv.bias")
        y = Resize (a, , scales)
    }"""
    return written(path, text, scales=np.ones(4, "f"), **weights), weights


def test_weights_are_arguments_under_their_own_names(tmp_path):
    path, weights = convolutional(tmp_path / "a.onnx", 0)
    first = (system := dj.load_system(path))(IMAGES)
    graph, _, held = device_part(system).model.args
    jax.tree.map(np.testing.assert_array_equal, as_initialisers(graph, held), weights)
    other = convolutional(tmp_path / "b.onnx", 1)[0]
    with toys.compilations() as compiled:
        second = dj.load_system(other)(IMAGES)
    assert compiled == [] and np.abs(first - second).max() > 1
    in_bfloat16 = jax.jit(lambda part: part(IMAGES, jnp.bfloat16))(device_part(system))
    assert 1e-4 < np.abs(in_bfloat16 - first).max() / np.abs(first).max() < 0.03


def test_the_fingerprint_is_the_same_in_both_runtimes(tmp_path):
    path = toys.write_onnx(tmp_path / "m.onnx")
    systems = [dj.load_system(path, runtime=name) for name in ("jax", "onnxruntime")]
    assert len({system_fingerprint(system, toys.SHAPE) for system in systems}) == 1
    with pytest.raises(dj.InputError, match="Did you mean 'onnxruntime'"):
        dj.load_system(path, runtime="onnx-runtime")


def test_a_run_has_gradients_unless_the_runtime_has_none(tmp_path):
    def screening_of(folder, **system):
        system["model"] = judge = tmp_path / "m.onnx"
        judge = {"model": judge, "runtime": system.get("runtime")}
        dj.run(toys.config(system=system, judge=judge, seeds=2), tmp_path / folder)
        return json.loads((tmp_path / folder / "manifest.json").read_text())["resolved"][
            "screening"
        ]

    toys.write_onnx(tmp_path / "m.onnx")
    assert screening_of("new") == "smoothgrad"
    assert screening_of("opaque", runtime="onnxruntime") == "finite_difference"
