"""Which channels the score is sensitive to (paper, 4.2), and which way to move them (Eq. 8)."""

from typing import NamedTuple

import numpy as np

from detect_jax.core.errors import InputError, require_choice
from detect_jax.core.progress import Advance, ignore_progress
from detect_jax.core.words import listed
from detect_jax.engine.prober import Prober
from detect_jax.methods.detect.settings import Screening
from detect_jax.spaces.channels import ChannelGroup, StyleSpace
from detect_jax.spaces.edits import Edits

FINE_RESOLUTION = 512


class Candidates(NamedTuple):
    """One row per (seed, channel). `unit` is the signed delta of a step of one."""

    row: np.ndarray
    channel: np.ndarray
    sensitivity: np.ndarray
    unit: np.ndarray

    def edits(self, step: float | np.ndarray) -> Edits:
        return Edits(self.row, self.channel, (self.unit * step).astype(np.float32))

    def rows(self, rows: np.ndarray) -> "Candidates":
        return Candidates(*(column[rows] for column in self))


def smoothgrad(
    prober: Prober,
    styles: np.ndarray,
    output: np.ndarray,
    noise: np.ndarray,
    precision: str = "float32",
    progress: Advance = ignore_progress,
) -> np.ndarray:
    """Eq. 6: the mean gradient [n, channels] around styles, for noise [n, samples, channels]."""
    noisy = (styles[:, None] + noise).reshape(-1, styles.shape[1])
    outputs = np.repeat(output, noise.shape[1])
    gradients = prober.gradient(noisy, outputs, precision=precision, progress=progress)
    return gradients.reshape(noise.shape).mean(axis=1)


def seeded_noise(seeds: np.ndarray, samples: int, sigma: np.ndarray) -> np.ndarray:
    """[seeds, samples, channels], drawn per seed so that sharding changes nothing."""
    shape = (samples, len(sigma))
    draws = [np.random.default_rng(seed).standard_normal(shape, np.float32) for seed in seeds]
    return np.reshape(draws, (len(seeds), *shape)) * sigma


def finite_difference(
    prober: Prober,
    styles: np.ndarray,
    output: np.ndarray,
    step: np.ndarray,
    precision: str = "float32",
    progress: Advance = ignore_progress,
) -> np.ndarray:
    """Eq. 7 with a step [channels] for each channel. Those with step 0 are not probed."""
    channels = np.flatnonzero(step)
    seed, channel = (grid.ravel() for grid in np.meshgrid(range(len(styles)), channels))
    # A model in bfloat16 would round the answer to a small step away.
    precision = "mixed" if precision == "bfloat16" else precision
    edits = Edits(seed, channel, step[channel])
    moved = prober.evaluate(styles, edits, precision=precision, progress=progress)
    still = prober.evaluate(styles, precision=precision)
    sensitivities = np.zeros(styles.shape, np.float32)
    change = moved[np.arange(len(seed)), output[seed]] - still[seed, output[seed]]
    sensitivities[seed, channel] = change / step[channel]
    return sensitivities


def quotas(space: StyleSpace, settings: Screening) -> list[int]:
    """How many candidates each layer gives."""
    only = set(listed(settings.layers))

    def quota(group: ChannelGroup) -> int:
        if group.colour_only and not settings.rgb and group.name not in only:
            return 0
        if only and not only & {group.name, group.block}:
            return 0
        return settings.top_k_fine if group.resolution >= FINE_RESOLUTION else settings.top_k

    return [min(quota(group), group.size) for group in space.groups]


def check_layers(space: StyleSpace, settings: Screening) -> None:
    blocks = dict.fromkeys(group.block for group in space.groups)
    for name in listed(settings.layers):
        require_choice("screening.layers", name, [*blocks, *space.names])
    if not any(quotas(space, settings)):
        raise InputError("No layer gives candidates; raise screening.top_k_fine.")


def top_candidates(
    sensitivity: np.ndarray,
    polarity: np.ndarray,
    units: np.ndarray,
    space: StyleSpace,
    settings: Screening,
) -> Candidates:
    """The most sensitive channels of each layer, signed to lower the model's confidence.

    Args:
        sensitivity: [seeds, channels], per raw unit.
        polarity: [seeds], from the task.
        units: [channels], the raw size of a step of one.
    """
    per_step = np.nan_to_num(sensitivity * units, posinf=0, neginf=0)
    ranked = [
        part.start + np.argsort(-np.abs(per_step[:, part]), axis=1, kind="stable")[:, :quota]
        for part, quota in zip(space.slices, quotas(space, settings), strict=True)
    ]
    chosen = np.concatenate(ranked, axis=1)
    row, channel = np.repeat(np.arange(len(chosen)), chosen.shape[1]), chosen.ravel()
    sensitivity = per_step[row, channel]
    unit = -np.sign(sensitivity) * polarity[row] * units[channel]
    # Without a sensitivity there is no direction to move in.
    return Candidates(row, channel, sensitivity, unit).rows(sensitivity != 0)
