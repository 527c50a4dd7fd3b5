"""A detector, a segmenter and a regression, each a trained neck and head on a frozen ResNet-18."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import timm
import torch
import torchvision
from torch import nn
from torch.nn import functional

from benchmarks.planted.networks import Network, Normalise
from benchmarks.real.pictures import SIDE

MOST_TILT = 90
_GRID, _WIDTH, _BATCH, _EPOCHS = SIDE // 16, 64, 32, 12


class Truths(NamedTuple):
    labels: torch.Tensor  # [n]
    masks: torch.Tensor  # bool [n, h, w]
    boxes: torch.Tensor  # [n, 4]: corners in pixels
    tilts: torch.Tensor  # [n]


class Backbone(nn.Module):
    """Its last two stages on one grid."""

    def __init__(self) -> None:
        super().__init__()
        self.normalise = Normalise()
        self.stages = timm.create_model(
            "resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(3, 4)
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        fine, coarse = self.stages(self.normalise(images))
        return torch.cat([fine, functional.interpolate(coarse, scale_factor=2.0)], 1)


class Head(nn.Module):
    """Each cell also gets the mean of all, as in DeepLab's image pooling and YOLO's SPPF."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.own, self.context = nn.Conv2d(768, _WIDTH, 1), nn.Conv2d(768, _WIDTH, 1)
        self.rest = nn.Sequential(
            *(nn.BatchNorm2d(_WIDTH), nn.ReLU(), nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1)),
            *(nn.BatchNorm2d(_WIDTH), nn.ReLU(), nn.Conv2d(_WIDTH, outputs, 1)),
        )

    def cells(self, features: torch.Tensor) -> torch.Tensor:
        return self.rest(self.own(features) + self.context(features.mean((2, 3), keepdim=True)))

    def loss(self, outputs: torch.Tensor, truths: Truths) -> torch.Tensor:
        raise NotImplementedError

    def is_right(self, outputs: torch.Tensor, truths: Truths) -> torch.Tensor:
        raise NotImplementedError


class Detector(Head):
    """In YOLOv8's layout. Cells in the middle half of a box predict it, as in FCOS."""

    def __init__(self) -> None:
        super().__init__(6)
        steps = (torch.arange(_GRID) + 0.5) * SIDE / _GRID
        self.centres = torch.cartesian_prod(steps, steps).flip(1).T

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        cells = self.cells(features).flatten(2)
        boxes = [self.centres + 16 * cells[:, :2], SIDE * cells[:, 2:4].sigmoid()]
        return torch.cat([*boxes, cells[:, 4:].sigmoid()], 1)

    def loss(self, outputs: torch.Tensor, truths: Truths) -> torch.Tensor:
        low, high = truths.boxes[:, :2, None], truths.boxes[:, 2:, None]
        middle, size = (low + high) / 2, high - low
        is_own = ((self.centres - middle).abs() <= (size / 4).clamp(8)).all(1, keepdim=True)
        wanted = functional.one_hot(truths.labels, 2)[..., None] * is_own
        errors = (outputs[:, :4] - torch.cat([middle, size], 1)).abs() * is_own
        scores = functional.binary_cross_entropy(outputs[:, 4:], wanted.float())
        return 4 * scores + errors.sum() / is_own.sum() / SIDE * 2

    def is_right(self, outputs: torch.Tensor, truths: Truths) -> torch.Tensor:
        """Whether the surest box has the class, and overlaps the labelled one by a half."""
        best = outputs[torch.arange(len(outputs)), :, outputs[:, 4:].amax(1).argmax(1)]
        boxes = torch.cat([best[:, :2] - best[:, 2:4] / 2, best[:, :2] + best[:, 2:4] / 2], 1)
        overlaps = torchvision.ops.box_iou(boxes, truths.boxes).diag()
        return (best[:, 4:].argmax(1) == truths.labels) & (overlaps >= 0.5)


class Segmenter(Head):
    """Each cell gives 4 x 4 points of the map."""

    def __init__(self) -> None:
        super().__init__(3 * 16)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        coarse = functional.pixel_shuffle(self.cells(features), 4)
        if self.training:
            return coarse
        return functional.interpolate(coarse, scale_factor=4.0, mode="bilinear")

    def loss(self, outputs: torch.Tensor, truths: Truths) -> torch.Tensor:
        wanted = truths.masks[:, 2::4, 2::4] * (truths.labels[:, None, None] + 1)
        return functional.cross_entropy(outputs, wanted)

    def is_right(self, outputs: torch.Tensor, truths: Truths) -> torch.Tensor:
        """Whether most of the subject's pixels get its class."""
        hits = (outputs.argmax(1) == truths.labels[:, None, None] + 1) & truths.masks
        return 2 * hits.sum((1, 2)) > truths.masks.sum((1, 2))


class Regression(Head):
    def __init__(self) -> None:
        super().__init__(1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return MOST_TILT / 2 * (1 + self.cells(features).mean((2, 3)))

    def loss(self, outputs: torch.Tensor, truths: Truths) -> torch.Tensor:
        return ((outputs[:, 0] - truths.tilts) / MOST_TILT * 2).square().mean()

    def is_right(self, outputs: torch.Tensor, truths: Truths) -> torch.Tensor:
        """Whether it is in the right half of the range."""
        return (outputs[:, 0] > MOST_TILT / 2) == truths.labels


HEADS = {"detection": Detector, "segmentation": Segmenter, "regression": Regression}


@torch.no_grad()
def features_of(backbone: Backbone, images: np.ndarray) -> torch.Tensor:
    planes = torch.from_numpy(images).permute(0, 3, 1, 2)
    return torch.cat([backbone(some / 255) for some in planes.split(_BATCH)])


def trained(kind: str, features: torch.Tensor, truths: Truths, seed: int) -> Head:
    torch.manual_seed(seed)
    head, steps = HEADS[kind](), _EPOCHS * -(-len(features) // _BATCH)
    optimiser = torch.optim.AdamW(head.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, steps)
    for _ in range(_EPOCHS):
        for rows in torch.randperm(len(features)).split(_BATCH):
            head.loss(head(features[rows]), Truths(*(x[rows] for x in truths))).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    return head.eval()


def export(backbone: Backbone, head: Head, path: Path) -> None:
    Network(backbone, head, 0, 0).export(path, SIDE)
