"""The DINOv2 encoder as our ViT, to put a head on."""

from pathlib import Path

import numpy as np

from detect_jax.core.errors import InputError
from detect_jax.encoders.dinov2 import Dinov2
from detect_jax.encoders.transformer import resized_positions
from detect_jax.models.vit import ViTSpec
from detect_jax.models.weights import Weights


def read_backbone(folder: Path, size: int) -> tuple[ViTSpec, Weights]:
    """All but the head, for images of `size` pixels."""
    encoder = Dinov2(folder)
    if encoder.has_registers or encoder.spec.tanh_gelu:
        raise InputError(
            f"The backbone {folder} is not a plain DINOv2; give one without registers, such as "
            "hf:facebook/dinov2-small."
        )
    weights, cells = encoder.weights(), size // encoder.patch
    positions = resized_positions(weights["positions"], (cells, cells), antialias=False)
    weights["positions"] = np.pad(positions, ((1, 0), (0, 0)))  # the token holds its own
    depth = sum(name.endswith(".expand.bias") for name in weights)
    sizes = (encoder.width, depth, encoder.spec.heads, len(weights["blocks.0.expand.bias"]))
    return ViTSpec(cells * encoder.patch, encoder.patch, *sizes, encoder.spec.epsilon), weights
