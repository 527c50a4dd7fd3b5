"""A generator's weights in the form that the fast path runs, and its whole forward pass."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from detect_jax.spaces.stylegan2 import kernels, ops
from detect_jax.spaces.stylegan2.layers import DEMODULATION_EPSILON
from detect_jax.spaces.stylegan2.ops import RESIDUAL_GAIN
from detect_jax.spaces.stylegan2.spec import GeneratorSpec

CONVOLVED = "convolved"  # names the arrays that a gradient keeps; it recomputes the rest


@dataclasses.dataclass(frozen=True)
class Channels:
    """A layer's stretch of the style vector."""

    start: int
    stop: int

    def of(self, styles: jax.Array) -> jax.Array:
        return styles[:, self.start : self.stop]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class RGB:
    channels: Channels = dataclasses.field(metadata={"static": True})
    kernel: jax.Array  # [in, colours]
    bias: jax.Array

    def linear(self, features: jax.Array, styles: jax.Array) -> jax.Array:
        kernels = (self.kernel * self.channels.of(styles)[:, :, None]).astype(features.dtype)
        features = lax.optimization_barrier(features)  # or its pass is fused with a reshape
        return jnp.einsum("nhwi,nic->nhwc", features, kernels, preferred_element_type=jnp.float32)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stage:
    """One 3x3 convolution, and the toRGB layer and shortcut that read its output."""

    channels: Channels = dataclasses.field(metadata={"static": True})
    doubles: bool = dataclasses.field(metadata={"static": True})
    exact: kernels.Linear
    short: kernels.Linear | None  # on a CPU, in place of bfloat16 features
    taps: jax.Array  # [in, 3, 3, out]
    energy: jax.Array  # [in, out]: each input's squared taps
    noise: jax.Array  # [h, w, 1], times its strength
    bias: jax.Array
    rgb: RGB | None
    shortcut: jax.Array | None  # [out, the next block's out]

    def convolve(self, x: jax.Array, dtype: jnp.dtype) -> jax.Array:
        return (self.short if self.short and dtype != jnp.float32 else self.exact)(x)

    def total_energy(self, style: jax.Array) -> jax.Array:
        """[n, in] to [n, out]. Demodulation divides by its root."""
        return jnp.dot(style**2, self.energy, precision="highest") + DEMODULATION_EPSILON


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Network:
    spec: GeneratorSpec = dataclasses.field(metadata={"static": True})
    constant: jax.Array
    stages: tuple[Stage, ...]
    on_cpu: bool = dataclasses.field(metadata={"static": True})

    def held(self, features: jax.Array, dtype: jnp.dtype) -> jax.Array:
        return features if self.on_cpu else features.astype(dtype)


class StageTrace(NamedTuple):
    """What a stage computed for unedited seeds."""

    linear: jax.Array  # [n, h, w, out], demodulated, before noise and bias
    residual: jax.Array | None  # the shortcut that is added to its output
    rgb: jax.Array | None  # [n, h, w, colours], before the clamp


class Trace(NamedTuple):
    styles: jax.Array
    stages: tuple[StageTrace, ...]
    image: jax.Array  # [n, h, w, colours]


def build_network(spec: GeneratorSpec, weights: dict[str, Any], platform: str) -> Network:
    """On the host; the Prober moves it to its devices."""
    space, on_cpu = spec.space, platform == "cpu"
    spans = {n: Channels(s.start, s.stop) for n, s in zip(space.names, space.slices, strict=True)}

    def equalised(name: str) -> Any:
        kernel = weights.get(f"blocks.{name}")
        return None if kernel is None else kernel / np.sqrt(len(kernel), dtype=np.float32)

    stages = []
    for layer in spec.layers:
        if layer.role == "torgb":
            continue
        prefix, doubles = f"blocks.{layer.name}", layer.role == "conv0"
        kernel, rgb, rgb_name = weights[f"{prefix}.kernel"], None, f"{layer.block}.torgb"
        if not doubles and (rgb_kernel := equalised(f"{rgb_name}.kernel")) is not None:
            rgb = RGB(spans[rgb_name], rgb_kernel, weights[f"blocks.{rgb_name}.bias"])
        stages.append(
            Stage(
                channels=spans[layer.name],
                doubles=doubles,
                exact=kernels.choose(kernel, layer.shape, doubles, platform),
                short=kernels.choose_short(kernel, layer.shape, doubles) if on_cpu else None,
                taps=kernel.transpose(2, 0, 1, 3).copy(),
                energy=np.sum(kernel**2, axis=(0, 1)),
                noise=weights[f"{prefix}.noise"][..., None] * weights[f"{prefix}.noise_strength"],
                bias=weights[f"{prefix}.bias"],
                rgb=rgb,
                shortcut=None if doubles else equalised(f"b{2 * int(layer.block[1:])}.shortcut"),
            )
        )
    return Network(spec, weights["constant"], tuple(stages), on_cpu)


def forward(network: Network, styles: jax.Array, dtype: jnp.dtype) -> Trace:
    """Synthesises [n, channels] styles, with products in `dtype`."""
    clamp = network.spec.clamp
    x = jnp.broadcast_to(network.constant, (len(styles), *network.constant.shape))
    image = shortcut = None
    traces = []
    for stage in network.stages:
        style = stage.channels.of(styles)
        convolved = stage.convolve(network.held(kernels.scale_channels(x, style), dtype), dtype)
        gain = lax.optimization_barrier(lax.rsqrt(stage.total_energy(style)))
        linear = kernels.scale_channels(checkpoint_name(convolved, CONVOLVED), gain)
        x = ops.activate(linear + stage.noise + stage.bias, clamp)
        residual = rgb = None
        if shortcut is not None and not stage.doubles:
            residual, shortcut = kernels.upsample(shortcut), None
            x = (x + residual) * RESIDUAL_GAIN
        if stage.shortcut is not None:
            shortcut = x @ stage.shortcut
        if stage.rgb is not None:
            rgb = stage.rgb.linear(network.held(x, dtype), styles) + stage.rgb.bias
            image = add_to_image(image, ops.clamp(rgb, clamp))
        traces.append(StageTrace(linear, residual, rgb))
    assert image is not None
    return Trace(styles, tuple(traces), image)


def add_to_image(image: jax.Array | None, rgb: jax.Array) -> jax.Array:
    return rgb if image is None else kernels.upsample(image) + rgb
