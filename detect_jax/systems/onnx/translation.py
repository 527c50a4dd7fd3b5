"""A graph as a JAX function of a batch, and its trial against onnxruntime."""

import contextlib
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from detect_jax.core.errors import InputError, first_line
from detect_jax.core.jit import tuned_jit
from detect_jax.systems.onnx.file import OnnxFile
from detect_jax.systems.onnx.graph import (
    Graph,
    Weights,
    as_initialisers,
    passes_gradient,
    translate,
)
from detect_jax.systems.onnx.interpreter import evaluate
from detect_jax.systems.onnx.operators.channels_last import ChannelsLast, last
from detect_jax.systems.onnx.operators.table import TooLarge, Untranslatable
from detect_jax.systems.onnx.runtime import Runtime, with_batch_axis
from detect_jax.systems.preprocess import Preprocess

_TRIAL_SIZE = (224, 224)  # where nothing states one. Patches of 14, 16 and 32 divide it.
# An array may be this many times the input, or have this many values an image.
_GROWTH, _ANY_GROWTH_VALUES = 512, 2**25
_IMAGE_VALUES = 2**24
_LEAST_CHANCE = 1e-4


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Feed:
    """How the graph takes its images."""

    name: str
    batch: int | None
    channels_first: bool
    dtype: np.dtype


def run_graph(graph: Graph, feed: Feed, weights: Weights, inputs: jax.Array) -> jax.Array:
    try:
        return _outputs(graph, feed, weights, inputs)
    except (Untranslatable, TooLarge) as error:  # at another size than the trial's
        raise ValueError(error) from error


def translated(file: OnnxFile, runtime: Runtime, preprocess: Preprocess) -> tuple[Partial, float]:
    """The model in JAX, and how far it is from onnxruntime, as a share of the largest output."""
    if preprocess.layout == "raw":
        raise Untranslatable("its inputs are not images")
    try:
        graph, weights = translate(file, [runtime.output])
        if not passes_gradient(graph, runtime.input):
            raise Untranslatable("no gradient passes from its output to the image")
        inputs = _trial_inputs(preprocess)
        first = preprocess.layout == "NCHW"
        feed = Feed(runtime.input, runtime.batch or 1, first, np.dtype(runtime.dtype))
        # Tracing allocates nothing, so the limits on sizes hold before onnxruntime runs. Of any
        # other fault it knows more: it may yet find the batch that the graph needs.
        with contextlib.suppress(Untranslatable, ValueError):
            jax.eval_shape(_exactly, graph, feed, weights, inputs[:1])
        expected = _answers(runtime, inputs, preprocess)
        feed, weights = dataclasses.replace(feed, batch=runtime.batch), jax.device_put(weights)
        actual = np.asarray(
            tuned_jit(_exactly, jax.default_backend())(graph, feed, weights, inputs)
        )
    except (Untranslatable, TooLarge, InputError):
        raise
    except Exception as error:  # onnxruntime has loaded it, so it must not be lost to us
        raise Untranslatable(f"its translation fails ({first_line(error)})") from error
    if actual.shape != expected.shape:
        raise Untranslatable(f"its translation returns {actual.shape} for {expected.shape}")
    return Partial(run_graph, graph, feed, weights), distance(actual, expected, least_chance(file))


def _outputs(graph: Graph, feed: Feed, weights: Weights, inputs: jax.Array) -> jax.Array:
    stored = as_initialisers(graph, weights)

    def run(x: jax.Array) -> jax.Array:
        given = {feed.name: ChannelsLast(x) if feed.channels_first else x}
        most = max(
            _GROWTH * x.size, len(x) * _ANY_GROWTH_VALUES, *(w.size for w in weights.values())
        )
        (outputs,) = evaluate(graph, stored | given, x.dtype, most)
        return with_batch_axis(jnp.asarray(outputs), len(x))

    x = last(inputs) if feed.channels_first else inputs
    x = _as_integers(x, feed.dtype) if feed.dtype.kind in "iu" else x
    if feed.batch in (None, len(x)):
        return run(x)
    padded = jnp.pad(x, [(0, -len(x) % feed.batch), *[(0, 0)] * (x.ndim - 1)], "edge")
    outputs = jax.vmap(run)(padded.reshape(-1, feed.batch, *x.shape[1:]))
    return outputs.reshape(len(padded), *outputs.shape[2:])[: len(x)]


def _as_integers(x: jax.Array, dtype: np.dtype) -> jax.Array:
    """The values of `tensor_input.as_type`, as floats. The gradient passes the rounding."""
    x, bounds = x * (255 if dtype == np.uint8 else 1), np.iinfo(dtype)
    rounded = jnp.clip(jnp.round(x), float(bounds.min), float(bounds.max))
    return jax.lax.stop_gradient(rounded) + (x - jax.lax.stop_gradient(x))


def _exactly(*arguments: Any) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return _outputs(*arguments)


def _trial_inputs(preprocess: Preprocess) -> np.ndarray:
    """Three images with flat colour, blocks and noise, in a byte's steps."""
    height, width = preprocess.size or _TRIAL_SIZE
    if (values := height * width * (channels := preprocess.channels or 3)) > _IMAGE_VALUES:
        raise Untranslatable(f"it takes {values:,} values an image, over {_IMAGE_VALUES:,}")
    random, images = np.random.default_rng(0), np.zeros((3, height, width, channels), np.float32)
    for cells in (1, 6, max(height, width)):
        rows, columns = (np.arange(side) * min(cells, side) // side for side in (height, width))
        levels = random.integers(86, size=(3, rows[-1] + 1, columns[-1] + 1, channels), dtype="u1")
        images += levels[:, rows][:, :, columns]
    steps = dataclasses.replace(preprocess, rows=None, size=None)
    return np.asarray(jax.jit(Preprocess.__call__, static_argnums=0)(steps, images / 255))


def _answers(runtime: Runtime, inputs: np.ndarray, preprocess: Preprocess) -> np.ndarray:
    try:
        # In two sizes, so that no baked batch passes for a free one.
        return np.concatenate([runtime(inputs[:2]), runtime(inputs[2:])])
    except InputError as error:
        if preprocess.size and preprocess.channels:
            raise
        raise Untranslatable(
            f"it leaves its input's size free, yet fails on {list(inputs.shape[1:])}; set its size "
            "and channels options"
        ) from error


def least_chance(file: OnnxFile) -> float | None:
    """The smallest probability that both runtimes still resolve. None with half floats."""
    if file.has_half_floats:
        return None
    # onnxruntime's sigmoid is exact only to 1e-7, while a softmax keeps its digits.
    kinds = [node.op_type for node in file.nodes if node.op_type in ("Softmax", "Sigmoid")]
    return 1e-30 if kinds[-1:] == ["Softmax"] else _LEAST_CHANCE


def distance(actual: np.ndarray, expected: np.ndarray, floor: float | None) -> float:
    """As a share of the largest. Probabilities count in log-odds too, which do not saturate."""
    both = np.stack([actual, expected]).astype(float)
    plain = _distance(*both)
    if floor is None or not ((both >= 0) & (both <= 1)).all():
        return plain
    chances = np.clip(both, floor, 1 - _LEAST_CHANCE)
    ours, theirs = np.log(chances) - np.log1p(-chances)
    return max(plain, float(np.abs(ours - theirs).max() / max(np.abs(theirs).max(), 1)))


def _distance(actual: np.ndarray, expected: np.ndarray) -> float:
    actual, expected = actual.astype(float), expected.astype(float)
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return np.inf
    error = np.abs(actual[finite] - expected[finite]).max(initial=0)
    share = error / max(np.abs(expected[finite]).max(initial=0), 1e-30)
    return float(share) if np.isfinite(share) else np.inf
