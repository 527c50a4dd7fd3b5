"""Groups channels that make the same visual change."""

from collections.abc import Sequence

import einops
import numpy as np

from detect_jax.auditing.outlines import THUMBNAIL, shrunk
from detect_jax.core.batches import slices
from detect_jax.methods.detect.context import Context
from detect_jax.spaces.edits import Edits, select

_COMMON_SEEDS = 4
_SAME_CHANGE = 0.8  # cosine of two channels' difference images


def group_channels(context: Context, seeds: np.ndarray, channels: Sequence[int]) -> list[list[int]]:
    """Each channel joins the most alike stronger channel that leads a group, or leads its own.

    `channels` come strongest first, and so do those of each group.
    """
    step = context.settings.confidence.step / 10
    signature = dict(zip(channels, signatures(context, seeds, channels, step), strict=True))
    groups: list[list[int]] = []
    for channel in channels:
        alike = [abs(float(signature[channel] @ signature[group[0]])) for group in groups]
        if alike and max(alike) >= _SAME_CHANGE:
            groups[int(np.argmax(alike))].append(channel)
        else:
            groups.append([channel])
    return groups


def thumbnails(context: Context, styles: np.ndarray, edits: Edits) -> np.ndarray:
    height, width, _ = context.space.image_shape

    def drawn(some: Edits) -> np.ndarray:
        if context.reduced:
            return context.pictures(styles, some) / np.float32(255)
        return context.prober.render(styles, some)  # unrounded, as few pixels are averaged

    parts = [
        shrunk(drawn(select(edits, part)), THUMBNAIL)
        for part in slices(len(edits.seed), max(2**24 // (height * width), 1))
    ]
    return np.concatenate(parts)


def signatures(
    context: Context, seeds: np.ndarray, channels: Sequence[int], step: float | np.ndarray
) -> np.ndarray:
    """[channels, values] of unit length: what a small step does to the same few seeds."""
    seeds, small_step = seeds[:_COMMON_SEEDS], step * context.units[channels]
    # One extra edit of size zero per seed gives the image to subtract.
    per_seed = len(channels) + 1
    edits = Edits(
        np.repeat(np.arange(len(seeds)), per_seed),
        np.tile([*channels, channels[0]], len(seeds)),
        np.tile([*small_step, 0], len(seeds)),
    )
    images = thumbnails(context, context.space.styles(seeds), edits)
    # In a small image, the pixels of an outline would outweigh the change that the eye sees.
    side = min(context.space.image_shape[:2])
    cell = max(min(THUMBNAIL * 4 // side, side // 8), 1)
    images = shrunk(images, min(images.shape[1:3]) // cell)
    images = einops.rearrange(images, "(s e) h w c -> e (s h w c)", e=per_seed)
    change = images[:-1] - images[-1]
    return change / (np.linalg.norm(change, axis=1, keepdims=True) + 1e-12)
