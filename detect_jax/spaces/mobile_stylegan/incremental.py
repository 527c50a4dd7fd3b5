"""The fast renderer. It starts from the seed's remembered features:

- the layers before the edit do not run;
- in the edited layer, one channel is filtered and added to the remembered output;
- on a CPU, the large layers after it run in strips of rows that stay in the cache.

It always computes in float32: it carries whole values, whose rounding would drown a small step.
"""

import dataclasses
import functools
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

# Of one layer's features on a CPU. A larger layer runs in strips of the smaller size.
WHOLE_BYTES, STRIP_BYTES = 2**24, 2**22


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stage:
    """A separable convolution with the upsampling before it, between two pre-activations."""

    doubles: bool = dataclasses.field(metadata={"static": True})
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

    def strip(self, x: jax.Array, styles: jax.Array, top: jax.Array, margin: int) -> jax.Array:
        """As `whole`, on the rows from `top` of the output, with `margin` pixels all round.

        `x` has `input_margin(margin)`. A mask zeroes what lies outside the image, since padding
        would cost as much as the filter.
        """
        scale, extra, side = 1 + self.doubles, self.input_margin(margin), len(self.noise)
        inside = _window(
            jnp.ones_like(self.noise[::scale, ::scale]), top // scale, x.shape[1], extra
        )
        gain = lax.optimization_barrier(self.gain(styles))[:, None, None]
        planes = self._planes(lax.optimization_barrier(kernels.activate(x) * gain * inside))
        spare = scale * extra - margin - 1
        planes = planes[:, spare : planes.shape[1] - spare, spare : spare + side + 2 * margin + 2]
        x = kernels.correlate(self.taps, planes) @ self.kernel
        return x + _window(self.noise, top, x.shape[1], margin) + self.bias

    def input_margin(self, margin: int) -> int:
        return margin // 2 + 1 if self.doubles else margin + 1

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
    whole_stages: int = dataclasses.field(metadata={"static": True})  # those not run in strips
    strip_rows: int = dataclasses.field(metadata={"static": True})  # in the last stage
    constant: jax.Array
    first_kernel: jax.Array  # [3, 3, in, out]
    first_offset: jax.Array  # [4, 4, out]: noise and bias
    stages: tuple[Stage, ...]
    rgb_kernel: jax.Array  # [in, 12], with the last Haar transform folded in
    rgb_bias: jax.Array
    stage_of: jax.Array  # [channels]: the entry of `Trace.features` that a channel first changes
    plane_of: jax.Array  # [channels]: the one plane that it changes there

    def synthesize(self, styles: jax.Array, dtype: jnp.dtype) -> jax.Array:
        return _pixels(_synthesized(self, styles))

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

        def start(index: int) -> jax.Array:
            """The features `index`, for a batch that changes none before them."""
            if index == 0:
                return self._first(styles)
            stage, here = self.stages[index - 1], jnp.where(own == index, plane, 0)
            gain = stage.gain(styles) - stage.gain(before)  # zero for edits that come later
            change = stage.change(trace.features[index - 1], seed, gain, here)
            return rows(trace.features[index]) + change

        def through(index: int) -> jax.Array:
            """Each branch holds the stages before it, so one program serves every layer."""
            if index == 0:
                return start(0)
            stage = self.stages[index - 1]
            return lax.cond(
                first == index,
                lambda: start(index),
                lambda: stage.whole(through(index - 1), styles),
            )

        def finish(index: int) -> jax.Array:
            x = through(index) if index == self.whole_stages else start(index)
            return self._in_strips(self.stages[index:], x, styles)

        def recoloured() -> jax.Array:
            moved = kernels.activate(trace.features[last][seed, :, :, plane])
            colour = edits.delta[:, None] * self.rgb_kernel[plane]
            return rows(trace.cells) + moved[..., None] * colour[:, None, None]

        with jax.default_matmul_precision("highest"):
            branches = [functools.partial(finish, i) for i in range(self.whole_stages, last + 1)]
            return _pixels(lax.switch(first - self.whole_stages, [*branches, recoloured]))

    def _in_strips(self, stages: tuple[Stage, ...], x: jax.Array, styles: jax.Array) -> jax.Array:
        """Runs the last `stages` and toRGB on a few rows at a time, which stay in the cache."""
        if not stages:
            return self._cells(styles, x)
        margins = [0]
        for stage in reversed(stages):
            margins.insert(0, stage.input_margin(margins[0]))
        count = len(stages[-1].noise) // self.strip_rows
        rows, x = x.shape[1] // count, kernels.padded(x, margins[0])

        def strip(number: jax.Array) -> jax.Array:
            y = lax.dynamic_slice_in_dim(x, number * rows, rows + 2 * margins[0], axis=1)
            for stage, margin in zip(stages, margins[1:], strict=True):
                y = stage.strip(y, styles, number * (len(stage.noise) // count), margin)
            return self._cells(styles, y)

        return einops.rearrange(lax.map(strip, jnp.arange(count)), "s n h w c -> n (s h) w c")

    def _first(self, styles: jax.Array) -> jax.Array:
        x = self.constant * styles[:, None, None, : self.constant.shape[-1]]
        return ops.convolve(x, self.first_kernel) + self.first_offset

    def _cells(self, styles: jax.Array, x: jax.Array) -> jax.Array:
        scaled = scale_channels(kernels.activate(x), styles[:, -len(self.rgb_kernel) :])
        return lax.optimization_barrier(scaled) @ self.rgb_kernel + self.rgb_bias


@jax.custom_vjp
def _synthesized(renderer: MobileRenderer, styles: jax.Array) -> jax.Array:
    """Cells [n, h, w, 12]. Only a gradient needs the large layers whole."""
    with jax.default_matmul_precision("highest"):
        x = renderer._first(styles)
        for stage in renderer.stages[: renderer.whole_stages]:
            x = stage.whole(x, styles)
        return renderer._in_strips(renderer.stages[renderer.whole_stages :], x, styles)


_synthesized.defvjp(
    lambda renderer, styles: jax.vjp(lambda s: renderer.remember(s).cells, styles),
    lambda pull_back, cotangent: (None, *pull_back(cotangent)),
)


def _window(plane: jax.Array, top: jax.Array, rows: int, margin: int) -> jax.Array:
    """Of [h, w, 1] with a margin of zeros, `rows` rows from the one `margin` above `top`."""
    return lax.optimization_barrier(
        lax.dynamic_slice_in_dim(kernels.padded(plane, margin), top, rows)
    )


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
        taps, kernel, noise, bias = (
            jnp.asarray(weight(index, name)) for name in ("depthwise", "kernel", "noise", "bias")
        )
        stages.append(Stage(doubles, jnp.asarray(styles), taps, kernel, noise[..., None], bias))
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
    tiling = _tiling(stages) if platform == "cpu" else (len(stages), 0)
    return MobileRenderer(*tiling, stages=tuple(stages), **jax.tree.map(jnp.asarray, arrays))


def _tiling(stages: list[Stage]) -> tuple[int, int]:
    """How many stages run whole, and the rows of a strip in the last one."""
    sizes = [4 * stage.noise.size * len(stage.bias) for stage in stages]
    whole = next((i for i, size in enumerate(sizes) if size > WHOLE_BYTES), len(stages))
    if whole == len(stages):
        return whole, 0
    # A strip takes at least one row of what it starts from, which may be half the first stage.
    strips = min(1 << (sizes[-1] // STRIP_BYTES // 2).bit_length(), len(stages[whole].noise) // 2)
    return whole, len(stages[-1].noise) // strips
