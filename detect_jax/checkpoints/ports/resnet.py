"""ResNet under the names of torchvision and timm, and of transformers."""

from typing import Any

from detect_jax.checkpoints.ports.family import (
    IMAGENET,
    Config,
    Family,
    conv_norm,
    count,
    head_fields,
    require_standard,
)
from detect_jax.models.resnet import ResNetSpec
from detect_jax.models.weights import Weights

_LAYER, _STAGE = r"layer(\d)\.(\d+)", r"encoder\.stages\.(\d)\.layers\.(\d+)"


def _describe(weights: Weights, config: Config) -> tuple[ResNetSpec, dict[str, Any]]:
    require_standard(
        config, hidden_act="relu", downsample_in_first_stage=False, downsample_in_bottleneck=False
    )
    stages = range(count(weights, "stages.{}.0.convs.0.kernel"))
    channels, width = weights["stem.kernel"].shape[2:]
    spec = ResNetSpec(
        depths=tuple(count(weights, f"stages.{stage}.{{}}.convs.0.kernel") for stage in stages),
        bottleneck="stages.0.0.convs.2.kernel" in weights,
        width=width,
        image_channels=channels,
        **head_fields(weights),
    )
    return spec, {"size": 224, **(IMAGENET if channels == 3 else {})}


def _transformers_pair(pattern: str) -> tuple[str, str]:
    return rf"{pattern}\.convolution", rf"{pattern}\.normalization"


TORCHVISION = Family(
    "layer1.0.conv1.weight",
    (
        *conv_norm("conv1", "bn1", lambda m: "stem"),
        *conv_norm(
            rf"{_LAYER}\.conv(\d)",
            rf"{_LAYER}\.bn(\d)",
            lambda m: f"stages.{int(m[1]) - 1}.{m[2]}.convs.{int(m[3]) - 1}",
        ),
        *conv_norm(
            rf"{_LAYER}\.downsample\.0",
            rf"{_LAYER}\.downsample\.1",
            lambda m: f"stages.{int(m[1]) - 1}.{m[2]}.shortcut",
        ),
    ),
    _describe,
)
TRANSFORMERS = Family(
    "embedder.embedder.convolution.weight",
    (
        *conv_norm(*_transformers_pair(r"embedder\.embedder"), lambda m: "stem"),
        *conv_norm(
            *_transformers_pair(rf"{_STAGE}\.layer\.(\d)"),
            lambda m: f"stages.{m[1]}.{m[2]}.convs.{m[3]}",
        ),
        *conv_norm(
            *_transformers_pair(rf"{_STAGE}\.shortcut"), lambda m: f"stages.{m[1]}.{m[2]}.shortcut"
        ),
    ),
    _describe,
)
