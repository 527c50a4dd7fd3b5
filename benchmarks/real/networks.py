"""The two pretrained networks, and their training."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from torch import nn

from benchmarks.planted.networks import Network, resnet18
from benchmarks.real.pictures import SIDE
from detect_jax.repair.groups import evened


class _Centred(nn.Module):
    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return 2 * images - 1


def _resnet(outputs: int, seed: int) -> Network:
    return resnet18(outputs, seed)._replace(epochs=4)


def _vit(outputs: int, seed: int) -> Network:
    """A linear head on a frozen ViT, which is none of the audit's own encoders."""
    torch.manual_seed(seed)
    name = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    body = timm.create_model(name, pretrained=True, num_classes=0, img_size=SIDE)
    return Network(nn.Sequential(_Centred(), body), nn.Linear(192, outputs), 20, 3e-3)


NETWORKS: dict[str, Callable[[int, int], Network]] = {"resnet": _resnet, "vit": _vit}


def train(kind: str, images: np.ndarray, labels: np.ndarray, seed: int, path: Path) -> None:
    """On uint8 images [n, SIDE, SIDE, 3]."""
    network, rows = NETWORKS[kind](labels.max() + 1, seed), evened(labels)
    network.fit(network.features(images)[rows], labels[rows])
    network.export(path, SIDE)
