"""StyleGAN2 synthesis and ResNet in eager PyTorch, on the same weights as our networks."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.workloads import MEAN, MODEL_SIZE, STD
from detect_jax.models.resnet import ResNetSpec
from detect_jax.models.weights import Weights
from detect_jax.spaces.stylegan2.spec import GeneratorSpec, LayerSpec


class State(NamedTuple):
    """What flows from one style layer to the next."""

    features: Tensor
    image: Tensor | None = None
    residual: Tensor | None = None


def _tensors(
    weights: Weights, device: str, memory_format: torch.memory_format
) -> dict[str, Tensor]:
    def convert(value: np.ndarray) -> Tensor:
        tensor = torch.tensor(value, device=device)
        if tensor.ndim != 4:
            return tensor
        return tensor.permute(3, 2, 0, 1).contiguous(memory_format=memory_format)

    return {name: convert(value) for name, value in weights.items()}


class TorchGenerator:
    """With `batched`, features are scaled and laid out channels-last, which suits batches.

    Without it the kernels are scaled, which is the faster way for one NCHW image.
    """

    def __init__(self, spec: GeneratorSpec, weights: Weights, device: str, batched: bool) -> None:
        self.spec, self.batched = spec, batched
        self.format = torch.channels_last if batched else torch.contiguous_format
        self.weights = _tensors(weights, device, self.format)
        for layer in spec.layers:
            name = f"blocks.{layer.name}"
            kernel = self.weights[f"{name}.kernel"]
            if layer.role != "torgb":
                self.weights[f"{name}.energy"] = kernel.square().sum((2, 3)).T
            if layer.role == "conv0":
                mirrored = kernel.flip(2, 3).transpose(0, 1)
                self.weights[f"{name}.kernel"] = mirrored.contiguous(memory_format=self.format)
        taps = torch.tensor([1.0, 3, 3, 1], device=device)
        self.filter = torch.outer(taps, taps)[None, None] / 16

    def __call__(self, styles: Tensor) -> Tensor:
        """Styles [n, channels] to images [n, c, h, w]."""
        state = self.start()
        for layer, part in zip(self.spec.layers, self.spec.space.slices, strict=True):
            state = self.step(layer, styles[:, part], state)
        assert state.image is not None
        return state.image

    def start(self) -> State:
        return State(self.weights["constant"].permute(2, 0, 1)[None])

    def step(self, layer: LayerSpec, style: Tensor, state: State) -> State:
        name, (x, image, residual) = f"blocks.{layer.name}", state
        if layer.role == "torgb":
            kernel = style[:, None] * self.weights[f"{name}.kernel"].T / math.sqrt(layer.inputs)
            rgb = (kernel @ x.flatten(2)).unflatten(2, x.shape[2:])
            rgb = self._clamp(rgb + self.weights[f"{name}.bias"][:, None, None])
            return State(x, rgb if image is None else self.upsample(image) + rgb)
        if layer.role == "conv0" and self.spec.architecture == "resnet":
            shortcut = self.weights[f"blocks.{layer.block}.shortcut"].T / math.sqrt(layer.inputs)
            residual = self.upsample(functional.conv2d(x, shortcut[..., None, None]))
        x = self._styled(name, x, style, doubles=layer.role == "conv0")
        if layer.role == "conv1" and residual is not None:
            return State((x + residual) * math.sqrt(0.5), image)
        return State(x, image, residual)

    def upsample(self, x: Tensor) -> Tensor:
        kernel = self.filter.expand(x.shape[1], -1, -1, -1)
        return functional.conv_transpose2d(x, kernel, stride=2, padding=1, groups=x.shape[1])

    def _styled(self, name: str, x: Tensor, style: Tensor, doubles: bool) -> Tensor:
        kernel, gain = (
            self.weights[f"{name}.kernel"],
            style.square() @ self.weights[f"{name}.energy"],
        )
        gain = (gain + 1e-8).rsqrt()
        if self.batched:
            x = (x * style[:, :, None, None]).contiguous(memory_format=self.format)
        else:
            scale = torch.outer(style[0], gain[0])
            kernel = kernel * (scale if doubles else scale.T)[:, :, None, None]
        if doubles:
            x = functional.conv_transpose2d(x, kernel, stride=2)
            blur = self.filter.expand(x.shape[1], -1, -1, -1)
            x = functional.conv2d(x, blur, padding=1, groups=x.shape[1])
        else:
            x = functional.conv2d(x, kernel, padding=1)
        if self.batched:
            x = x * gain[:, :, None, None] if x.requires_grad else x.mul_(gain[:, :, None, None])
        x.add_(self.weights[f"{name}.noise"] * self.weights[f"{name}.noise_strength"])
        x.add_(self.weights[f"{name}.bias"][:, None, None]).mul_(math.sqrt(2))
        return self._clamp(functional.leaky_relu_(x, 0.2))

    def _clamp(self, x: Tensor) -> Tensor:
        return x if self.spec.clamp is None else x.clamp(-self.spec.clamp, self.spec.clamp)


class TorchResNet:
    """Takes generator output. Batch normalisation is folded into the convolutions."""

    def __init__(self, spec: ResNetSpec, weights: Weights, device: str, batched: bool) -> None:
        self.spec = spec
        self.format = torch.channels_last if batched else torch.contiguous_format
        folded = dict(weights)
        for name in (key.removesuffix(".variance") for key in weights if key.endswith(".variance")):
            gain = weights[f"{name}.scale"] / np.sqrt(weights[f"{name}.variance"] + 1e-5)
            folded[f"{name}.kernel"] = weights[f"{name}.kernel"] * gain
            folded[f"{name}.bias"] = weights[f"{name}.bias"] - weights[f"{name}.mean"] * gain
        self.weights = _tensors(folded, device, self.format)
        self.mean, self.std = (torch.tensor(v, device=device)[:, None, None] for v in (MEAN, STD))

    def __call__(self, images: Tensor) -> Tensor:
        x = (images.clamp(-1, 1) + 1) / 2
        x = functional.interpolate(x, MODEL_SIZE, mode="bilinear", antialias=True)
        x = ((x - self.mean) / self.std).contiguous(memory_format=self.format)
        x = functional.max_pool2d(self._conv("stem", x, 2).relu_(), 3, 2, 1)
        for level, depth in enumerate(self.spec.depths):
            for index in range(depth):
                name, stride = f"stages.{level}.{index}", 2 if level and not index else 1
                y = self._conv(f"{name}.convs.0", x).relu_()
                y = self._conv(f"{name}.convs.2", self._conv(f"{name}.convs.1", y, stride).relu_())
                x = y.add_(x if index else self._conv(f"{name}.shortcut", x, stride)).relu_()
        return x.mean((2, 3)) @ self.weights["head.kernel"] + self.weights["head.bias"]

    def _conv(self, name: str, x: Tensor, stride: int = 1) -> Tensor:
        kernel = self.weights[f"{name}.kernel"]
        return functional.conv2d(
            x, kernel, self.weights[f"{name}.bias"], stride, kernel.shape[2] // 2
        )
