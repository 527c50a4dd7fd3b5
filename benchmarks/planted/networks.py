"""Trains the models under test in PyTorch, and exports them as ONNX."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from torch import nn

from detect_jax.core.batches import slices

_BATCH = 32


class Network(NamedTuple):
    """`frozen` takes NCHW in [0, 1]. Its outputs are computed once, and `tuned` learns on them."""

    frozen: nn.Module
    tuned: nn.Module
    epochs: int
    learning_rate: float

    def features(self, images: np.ndarray) -> torch.Tensor:
        return _applied(self.frozen, torch.from_numpy(images).permute(0, 3, 1, 2), 255).half()

    def fit(self, features: torch.Tensor, labels: np.ndarray) -> None:
        for _ in self.epochs_on(features, labels):
            pass

    def epochs_on(self, features: torch.Tensor, labels: np.ndarray) -> Iterator[int]:
        """Trains, and pauses after each epoch."""
        steps = self.epochs * -(-len(labels) // _BATCH)
        optimiser = torch.optim.AdamW(self.tuned.parameters(), self.learning_rate)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, self.learning_rate, steps)
        for epoch in range(self.epochs):
            self.tuned.train()
            for rows in torch.randperm(len(labels)).split(_BATCH):
                logits = _rivals(self.tuned(features[rows].float()))
                nn.functional.cross_entropy(logits, torch.from_numpy(labels)[rows]).backward()
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
            yield epoch

    def predict(self, features: torch.Tensor) -> np.ndarray:
        return _rivals(_applied(self.tuned, features, 1)).argmax(dim=1).numpy()

    def export(self, path: Path, side: int) -> None:
        whole, example = nn.Sequential(self.frozen, self.tuned).eval(), torch.rand(2, 3, side, side)
        batch = {"images": {0: "batch"}}
        torch.onnx.export(
            whole, (example,), path, input_names=["images"], dynamic_axes=batch, dynamo=False
        )


class Normalise(nn.Module):
    def forward(self, images: torch.Tensor) -> torch.Tensor:
        mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        return (images - mean) / std


def resnet18(outputs: int, seed: int, whole: bool = False) -> Network:
    """From ImageNet's weights. Its last stage and its head learn, or all of it."""
    torch.manual_seed(seed)
    *early, last, pool, head = timm.create_model(
        "resnet18.a1_in1k", pretrained=True, num_classes=outputs
    ).children()
    if whole:
        return Network(Normalise(), nn.Sequential(*early, last, pool, head), 2, 2e-3)
    return Network(nn.Sequential(Normalise(), *early), nn.Sequential(last, pool, head), 2, 2e-3)


def whole_resnet18(outputs: int, seed: int) -> Network:
    """For a few hundred images, which take more epochs."""
    return resnet18(outputs, seed, whole=True)._replace(epochs=4, learning_rate=1e-3)


def small_cnn(outputs: int, seed: int) -> Network:
    torch.manual_seed(seed)
    stages = [(nn.Conv2d(a, b, 3, 2, 1), nn.ReLU()) for a, b in ((3, 16), (16, 32), (32, 32))]
    layers = [layer for stage in stages for layer in stage]
    return Network(
        Normalise(), nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, outputs)), 5, 2e-3
    )


def small_resnet(outputs: int, seed: int) -> Network:
    torch.manual_seed(seed)
    widths = (16, 24, 32, 48)
    blocks = timm.create_model("resnet18", num_classes=outputs, layers=(1,) * 4, channels=widths)
    return Network(Normalise(), blocks, 6, 4e-3)


def small_vit(outputs: int, seed: int) -> Network:
    torch.manual_seed(seed)
    sizes: dict[str, Any] = {"embed_dim": 64, "depth": 2, "num_heads": 4, "mlp_ratio": 2}
    blocks = timm.models.VisionTransformer(32, 8, num_classes=outputs, global_pool="avg", **sizes)
    return Network(Normalise(), blocks, 12, 3e-3)


def _rivals(logits: torch.Tensor) -> torch.Tensor:
    return nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


@torch.no_grad()
def _applied(module: nn.Module, inputs: torch.Tensor, scale: float) -> torch.Tensor:
    module.eval()
    return torch.cat([module(inputs[part].float() / scale) for part in slices(len(inputs), _BATCH)])
