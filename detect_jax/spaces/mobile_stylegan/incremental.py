"""The fast renderer. It starts from the seed's remembered features:

- the layers before the edit do not run;
- in the edited layer, one channel is filtered and added to the remembered output;
- on a CPU, the large layers after it run in strips of rows that stay in the cache.

It always computes in float32: these layers are bound by memory, not by multiplications.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import einops
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial

from detect_jax.models.weights import Weights
from detect_jax.spaces.edits import Edits
from detect_jax.spaces.mobile_stylegan import kernels
from detect_jax.spaces.mobile_stylegan.kernels import HAAR
from detect_jax.spaces.mobile_stylegan.spec import BANDS, COLOURS, MobileSpec
from detect_jax.spaces.stylegan2 import ops
from detect_jax.spaces.stylegan2.kernels import Linear, scale_channels

STRIP_BYTES = 2**21


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stage:
    """A separable convolution with the upsampling before it, between two pre-activations."""

    doubles: bool = dataclasses.field(metadata={"static": True})
    strips: int = dataclasses.field(metadata={"static": True})
    styles: jax.Array  # [1 or 2, in]: the style channels that scale each input
    taps: jax.Array  # [3, 3, planes]; upsampling makes one plane of four inputs
    kernel: jax.Array  # [planes, out]
    noise: jax.Array  # [h, w, 1]
    bias: jax.Array

    def gain(self, styles: jax.Array) -> jax.Array:
        return styles[:, self.styles].prod(axis=1)

    def whole(self, x: jax.Array, styles: jax.Array) -> jax.Array:
        x = scale_channels(kernels.activate(x), self.gain(styles))
        # The transpose of a correlation is one with the taps mirrored.
        filtered = Linear(
            *(Partial(kernels.depthwise, t) for t in (self.taps, self.taps[::-1, ::-1]))
        )
        return filtered(self._planes(x)) @ self.kernel + self.noise + self.bias

    def tiled(
        self, x: jax.Array, styles: jax.Array, then: Callable[[jax.Array], jax.Array]
    ) -> jax.Array:
        """`then(whole(x, styles))`, for a `then` that treats each row apart."""
        if self.strips == 1:
            return then(self.whole(x, styles))
        gain, height, scale = self.gain(styles)[:, None, None], x.shape[1], 1 + self.doubles
        rows = height // self.strips

        def strip(x: jax.Array, start: jax.Array) -> jax.Array:
            at = start + jnp.arange(-1, rows + 1)
            inside = ((at >= 0) & (at < height))[:, None, None]
            planes = self._planes(kernels.activate(x) * lax.optimization_barrier(gain * inside))
            planes = planes[:, 1:-1] if self.doubles else planes
            noise = lax.dynamic_slice_in_dim(self.noise, scale * start, scale * rows)
            return then(kernels.depthwise(self.taps, planes, 0) @ self.kernel + noise + self.bias)

        return kernels.in_strips(strip, x, rows)

    def change(self, x: jax.Array, seed: jax.Array, gain: jax.Array, plane: jax.Array) -> jax.Array:
        """What a change of `gain` [n, in] in one `plane` [n] adds, for remembered inputs `x`."""
        planes = len(self.kernel)
        inputs = plane[:, None] + jnp.arange(0, x.shape[-1], planes)
        moved = kernels.activate(x[seed[:, None], :, :, inputs]).transpose(0, 2, 3, 1)
        moved *= jnp.take_along_axis(gain, inputs, axis=1)[:, None, None]
        taps = self.taps[:, :, plane, None, None, None]
        return kernels.depthwise(taps, self._planes(moved)) * self.kernel[plane][:, None, None]

    def _planes(self, x: jax.Array) -> jax.Array:
        return kernels.inverse_haar(x) if self.doubles else x


class Trace(NamedTuple):
    styles: jax.Array
    features: tuple[jax.Array, ...]  # each convolution's output, before its activation
    cells: jax.Array  # [n, h, w, 12]: the image, as 2x2 cells of pixels


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class MobileRenderer:
    constant: jax.Array
    first_kernel: jax.Array  # [3, 3, in, out]
    first_offset: jax.Array  # [4, 4, out]: noise and bias
    stages: tuple[Stage, ...]
    rgb_kernel: jax.Array  # [in, 12], with the last Haar transform folded in
    rgb_bias: jax.Array
    stage_of: jax.Array  # [channels]: the entry of `Trace.features` that a channel first changes
    plane_of: jax.Array  # [channels]: the one plane that it changes there

    def synthesize(self, styles: jax.Array, dtype: jnp.dtype) -> jax.Array:
        return _pixels(self.remember(styles).cells)

    def remember(self, styles: jax.Array) -> Trace:
        with jax.default_matmul_precision("highest"):
            features = [self._first(styles)]
            for stage in self.stages:
                features.append(jax.checkpoint(Stage.whole)(stage, features[-1], styles))
            return Trace(styles, tuple(features), self._cells(styles, features[-1]))

    def edit(self, trace: Trace, edits: Edits, dtype: jnp.dtype) -> jax.Array:
        seed, plane, last = edits.seed, self.plane_of[edits.channel], len(self.stages)
        before, own = trace.styles[seed], self.stage_of[edits.channel]
        styles = before + jax.nn.one_hot(edits.channel, before.shape[1]) * edits.delta[:, None]
        first = own.min()

        def rows(remembered: jax.Array) -> jax.Array:
            return remembered.at[seed].get(mode="promise_in_bounds")

        def through(index: int, then: Callable[[jax.Array], jax.Array] = lambda x: x) -> jax.Array:
            """Each branch holds the stages before it, so one program serves every layer."""
            if index == 0:
                return then(self._first(styles))
            stage = self.stages[index - 1]

            def start() -> jax.Array:
                # Rows whose edit comes later have no change of gain here.
                gain = stage.gain(styles) - stage.gain(before)
                change = stage.change(
                    trace.features[index - 1], seed, gain, jnp.where(own == index, plane, 0)
                )
                return then(rows(trace.features[index]) + change)

            return lax.cond(
                first == index, start, lambda: stage.tiled(through(index - 1), styles, then)
            )

        def recoloured() -> jax.Array:
            moved = kernels.activate(trace.features[last][seed, :, :, plane])
            colour = edits.delta[:, None] * self.rgb_kernel[plane]
            return rows(trace.cells) + moved[..., None] * colour[:, None, None]

        with jax.default_matmul_precision("highest"):
            to_cells = functools.partial(self._cells, styles)
            return _pixels(lax.cond(first > last, recoloured, lambda: through(last, to_cells)))

    def _first(self, styles: jax.Array) -> jax.Array:
        x = self.constant * styles[:, None, None, : self.constant.shape[-1]]
        return ops.convolve(x, self.first_kernel) + self.first_offset

    def _cells(self, styles: jax.Array, x: jax.Array) -> jax.Array:
        scaled = scale_channels(kernels.activate(x), styles[:, -len(self.rgb_kernel) :])
        return lax.optimization_barrier(scaled) @ self.rgb_kernel + self.rgb_bias


def _pixels(cells: jax.Array) -> jax.Array:
    return einops.rearrange(cells, "n h w (y x c) -> n (h y) (w x) c", y=2, x=2)


def _by_band(channels: int) -> np.ndarray:
    """The order of channels in which each Haar band is contiguous, and so vectorises."""
    planes = channels // BANDS
    return np.concatenate(
        [np.arange(planes), np.arange(planes, channels).reshape(planes, -1).T.ravel()]
    )


def build_renderer(spec: MobileSpec, weights: Weights, platform: str) -> MobileRenderer:
    """On the host; the Prober moves it to its devices."""
    layers = spec.layers
    channels = [np.arange(part.start, part.stop) for part in spec.space.slices]
    stage_of, plane_of = np.zeros((2, spec.space.channels), np.int32)
    stages: list[Stage] = []

    def weight(index: int, name: str) -> np.ndarray:
        value = weights[f"blocks.{layers[index].name}.{name}"]
        feeds_haar = layers[index].role == "torgb" or layers[index + 1].role == "up"
        if feeds_haar and name in ("kernel", "bias"):
            return np.ascontiguousarray(value[..., _by_band(value.shape[-1])])
        return value

    for index, layer in enumerate(layers[1:-1], start=1):
        if layer.role == "up":
            continue
        styles = channels[index][None]
        if doubles := layer.role == "conv1":
            up = channels[index - 1][_by_band(BANDS * layer.inputs)]
            styles = np.stack([up, np.tile(channels[index], BANDS)])
        stage_of[styles], plane_of[styles] = (
            len(stages) + 1,
            np.arange(styles.shape[1]) % layer.inputs,
        )
        size = 4 * layer.side**2 * layer.outputs
        strips = 1 << (size // STRIP_BYTES // 2).bit_length() if platform == "cpu" else 1
        stages.append(
            Stage(
                doubles,
                min(strips, layer.side // 4),
                *jax.tree.map(
                    jnp.asarray,
                    (
                        styles,
                        weight(index, "depthwise"),
                        weight(index, "kernel"),
                        weight(index, "noise")[..., None],
                        weight(index, "bias"),
                    ),
                ),
            )
        )
    stage_of[channels[-1]], plane_of[channels[-1]] = len(stages) + 1, np.arange(len(channels[-1]))
    to_cells = np.kron(HAAR.reshape(BANDS, -1), np.eye(COLOURS, dtype=np.float32))
    arrays = {
        "constant": weights["constant"],
        "first_kernel": weight(0, "kernel"),
        "first_offset": weight(0, "noise")[..., None] + weight(0, "bias"),
        "rgb_kernel": weight(-1, "kernel") @ to_cells,
        "rgb_bias": weight(-1, "bias") @ to_cells,
        "stage_of": stage_of,
        "plane_of": plane_of,
    }
    return MobileRenderer(stages=tuple(stages), **jax.tree.map(jnp.asarray, arrays))
