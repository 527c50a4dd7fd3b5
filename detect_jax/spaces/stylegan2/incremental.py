"""The fast renderer: it computes only what an edit changes.

Every quantity here is a difference from the seed's remembered trace. That is exact, and:
- the layers before the edit have no difference, so they do not run;
- in the edited layer the difference is a convolution of one input channel;
- a toRGB edit changes no features, so it needs no convolution at all;
- rounding errors are relative to the change, not to the image.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from detect_jax.spaces.edits import Edits
from detect_jax.spaces.stylegan2 import kernels, ops
from detect_jax.spaces.stylegan2.network import (
    CONVOLVED,
    Channels,
    Network,
    Trace,
    add_to_image,
    forward,
)
from detect_jax.spaces.stylegan2.ops import RESIDUAL_GAIN


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class IncrementalRenderer:
    network: Network

    def synthesize(self, styles: jax.Array, dtype: jnp.dtype) -> jax.Array:
        keep = jax.checkpoint_policies.save_only_these_names(CONVOLVED)
        return jax.checkpoint(lambda s: forward(self.network, s, dtype).image, policy=keep)(styles)

    def remember(self, styles: jax.Array) -> Trace:
        return forward(self.network, styles, jnp.dtype(jnp.float32))

    def edit(self, trace: Trace, edits: Edits, dtype: jnp.dtype) -> jax.Array:
        """Images [n, h, w, c]. The edits are either all on toRGB layers or all on convolutions."""
        batch = _Batch(self.network, trace, edits, dtype)
        stages = self.network.stages
        on_convolution = jnp.stack([batch.touches(stage.channels) for stage in stages])
        change = lax.cond(
            on_convolution.any(),
            lambda: batch.through(len(stages) - 1, first=on_convolution.argmax()).image,
            batch.rgb_only,
        )
        return batch.rows(trace.image) + change


class _Change(NamedTuple):
    """The differences that one stage hands to the next."""

    modulated: jax.Array | None = None  # of the next convolution's input
    image: jax.Array | None = None
    shortcut: jax.Array | None = None


@dataclasses.dataclass(frozen=True)
class _Batch:
    network: Network
    trace: Trace
    edits: Edits
    dtype: jnp.dtype

    def rows(self, remembered: jax.Array) -> jax.Array:
        """Each edit's own seed's values. A single seed just broadcasts."""
        if len(remembered) == 1:
            return remembered
        return remembered.at[self.edits.seed].get(mode="promise_in_bounds")

    @property
    def styles(self) -> jax.Array:
        return self.trace.styles[self.edits.seed]

    def inside(self, channels: Channels) -> jax.Array:
        return (self.edits.channel >= channels.start) & (self.edits.channel < channels.stop)

    def touches(self, channels: Channels) -> jax.Array:
        return self.inside(channels).any()

    def place(self, channels: Channels) -> jax.Array:
        return jnp.clip(self.edits.channel, channels.start, channels.stop - 1) - channels.start

    def delta(self, channels: Channels) -> jax.Array:
        return jnp.where(self.inside(channels), self.edits.delta, 0)

    def moved_plane(self, source: int, channels: Channels) -> jax.Array:
        """[n, h, w]: delta times the one feature map of stage `source` that the edit scales."""
        seed, place = self.edits.seed, self.place(channels)
        if source < 0:
            plane = self.network.constant.transpose(2, 0, 1)[place]
        else:
            stage, trace = self.network.stages[source], self.trace.stages[source]
            offset = stage.noise[..., 0] + stage.bias[place, None, None]
            plane = ops.activate(trace.linear[seed, :, :, place] + offset, self.network.spec.clamp)
            if trace.residual is not None:
                plane = (plane + trace.residual[seed, :, :, place]) * RESIDUAL_GAIN
        return plane * self.delta(channels)[:, None, None]

    def moved_plane_if_any(self, source: int, channels: Channels) -> jax.Array:
        # Picking one channel out of NHWC touches the whole array, so only do it when needed.
        shape = (len(self.edits.seed), *self.network.stages[source].noise.shape[:2])
        return lax.cond(
            self.touches(channels),
            lambda: self.moved_plane(source, channels),
            lambda: jnp.zeros(shape, jnp.float32),
        )

    def through(self, index: int, first: jax.Array) -> _Change:
        """The change after stage `index`, where `first` is the batch's earliest edited stage.

        Each stage's branch holds the stages before it. One program thus serves every layer,
        and runs none before `first`.
        """

        def start() -> _Change:
            return self.finish(index, self.rank_one(index), self.unchanged_before(index))

        def resume() -> _Change:
            before = self.through(index - 1, first)
            assert before.modulated is not None
            convolved = self.network.stages[index].convolve(before.modulated, self.dtype)
            return self.finish(index, convolved, before)

        return lax.cond(first == index, start, resume) if index else start()

    def unchanged_before(self, index: int) -> _Change:
        count = len(self.edits.seed)
        images = [each.rgb for each in self.trace.stages[:index] if each.rgb is not None]
        image = jnp.zeros((count, *images[-1].shape[1:]), jnp.float32) if images else None
        shortcut = None
        if index and self.network.spec.architecture == "resnet":
            _, height, width, channels = self.trace.stages[index].linear.shape
            shortcut = jnp.zeros((count, height // 2, width // 2, channels), jnp.float32)
        return _Change(None, image, shortcut)

    def rank_one(self, index: int) -> jax.Array:
        """Stage `index`'s convolution of an input that is zero but for the edited channel."""
        stage = self.network.stages[index]
        plane = jnp.pad(self.moved_plane(index - 1, stage.channels), ((0, 0), (1, 1), (1, 1)))
        if stage.doubles:
            # Filtering commutes with the convolution, and one plane is cheaper to filter.
            plane = kernels.upsample(plane[..., None])[:, 1:-1, 1:-1, 0]
        plane = lax.optimization_barrier(plane)
        taps = stage.taps[self.place(stage.channels)]
        height, width, _ = stage.noise.shape
        terms = [
            plane[:, y : y + height, x : x + width, None] * taps[:, None, None, y, x]
            for y in range(3)
            for x in range(3)
        ]
        return sum(terms[1:], terms[0])

    def demodulation(self, index: int) -> tuple[jax.Array, jax.Array]:
        """The edited gain, and its ratio to the remembered gain less one; both [n, 1, 1, out]."""
        stage = self.network.stages[index]
        style, place = stage.channels.of(self.styles), self.place(stage.channels)
        delta = self.delta(stage.channels)[:, None]
        before = jnp.sqrt(stage.total_energy(style))
        after = jnp.sqrt(stage.total_energy(style + delta * jax.nn.one_hot(place, style.shape[1])))
        # before / after - 1, written so that a small delta loses nothing to cancellation.
        own = jnp.take_along_axis(style, place[:, None], axis=1)
        growth = delta * (2 * own + delta) * stage.energy[place]
        gain, rescale = lax.optimization_barrier((1 / after, -growth / (after * (before + after))))
        return gain[:, None, None], rescale[:, None, None]

    def finish(self, index: int, convolved: jax.Array, before: _Change) -> _Change:
        """From the change in a stage's convolution to the changes in all that reads it."""
        stages, clamp = self.network.stages, self.network.spec.clamp
        stage, trace = stages[index], self.trace.stages[index]
        gain, rescale = self.demodulation(index)
        linear = self.rows(trace.linear)
        old = linear + stage.noise + stage.bias
        new = old + (gain * convolved + rescale * linear)
        features = ops.activate(new, clamp) - ops.activate(old, clamp)

        image, shortcut = before.image, before.shortcut
        if shortcut is not None and not stage.doubles:
            features, shortcut = (features + kernels.upsample(shortcut)) * RESIDUAL_GAIN, None
        if stage.shortcut is not None:
            shortcut = features @ stage.shortcut
        if stage.rgb is not None:
            rgb = stage.rgb.linear(self.network.held(features, self.dtype), self.styles)
            image = add_to_image(image, self.clamped_rgb(index, rgb))
        if index + 1 == len(stages):
            return _Change(image=image)

        # Rows whose edit is in the next stage join here, since its convolution runs anyway.
        following = stages[index + 1].channels
        chosen = self.place(following)[:, None] == jnp.arange(features.shape[-1])
        joining = jnp.where(
            chosen[:, None, None], self.moved_plane_if_any(index, following)[..., None], 0
        )
        modulated = features * following.of(self.styles)[:, None, None] + joining
        return _Change(self.network.held(modulated, self.dtype), image, shortcut)

    def clamped_rgb(self, index: int, change: jax.Array) -> jax.Array:
        clamp, remembered = self.network.spec.clamp, self.trace.stages[index].rgb
        if clamp is None or remembered is None:
            return change
        old = self.rows(remembered)
        return ops.clamp(old + change, clamp) - ops.clamp(old, clamp)

    def rgb_only(self) -> jax.Array:
        image = None
        for index, stage in enumerate(self.network.stages):
            if stage.rgb is not None:
                plane = self.moved_plane_if_any(index, stage.rgb.channels)
                colour = stage.rgb.kernel[self.place(stage.rgb.channels)]
                change = plane[..., None] * colour[:, None, None]
                image = add_to_image(image, self.clamped_rgb(index, change))
        assert image is not None
        return image
