"""Which channels the score is sensitive to (paper, 4.2), and which way to move them (Eq. 8)."""

from collections.abc import Callable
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
FULL_RANGE = 10.0  # the step that takes a bounded channel to its end
_WORTH_ASKING = 0.2  # of the margin: half of what makes an edit influential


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
    rival: np.ndarray | None = None,
) -> np.ndarray:
    """Eq. 6: the mean gradient [n, channels] around styles, for noise [n, samples, channels]."""
    noisy = (styles[:, None] + noise).reshape(-1, styles.shape[1])
    outputs = np.repeat(output, noise.shape[1])
    rivals = None if rival is None else np.repeat(rival, noise.shape[1])
    gradients = prober.gradient(
        noisy, outputs, rival=rivals, precision=precision, progress=progress
    )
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
    rival: np.ndarray | None = None,
) -> np.ndarray:
    """Eq. 7 with a step [channels] or [n, channels]. Those with step 0 are not probed.

    With `rival` [n], it is the sensitivity of the output's lead over that one.
    """
    step = np.broadcast_to(step, styles.shape)
    channel, seed = np.nonzero(step.T)
    # A model in bfloat16 would round the answer to a small step away.
    precision = "mixed" if precision == "bfloat16" else precision
    edits = Edits(seed, channel, step[seed, channel])
    moved = prober.evaluate(styles, edits, precision=precision, progress=progress)
    still = prober.evaluate(styles, precision=precision)
    sensitivities = np.zeros(styles.shape, np.float32)

    def change(of: np.ndarray) -> np.ndarray:
        return moved[np.arange(len(seed)), of[seed]] - still[seed, of[seed]]

    lead = change(output) if rival is None else change(output) - change(rival)
    sensitivities[seed, channel] = lead / step[seed, channel]
    return sensitivities


def across_range(
    ask: Callable[[Edits], np.ndarray],
    lost: Callable[[np.ndarray], np.ndarray],
    still: np.ndarray,
    limits: np.ndarray,
) -> np.ndarray:
    """The model's values [n, channels, 2, k] with each channel at its `limits` [n, channels, 2].

    A gradient says little about a mark that is not there yet, or a blur that has not begun. The
    farther end is asked first. The nearer keeps the seed's values unless the farther moved the
    model so much the other way that the nearer may cost a good part of the margin.

    Args:
        lost: Such values to the share [n, channels, 2] of each seed's margin that is gone.
        still: The values [n, k] of the unedited seeds.
    """
    values = np.broadcast_to(still[:, None, None], (*limits.shape, still.shape[1])).copy()

    def fill(wanted: np.ndarray) -> None:
        seed, channel, _ = where = np.nonzero(wanted & (limits != 0))
        values[where] = ask(Edits(seed, channel, limits[where]))

    reach = np.abs(limits)
    fill(is_farther := np.arange(2) == reach.argmax(axis=2)[..., None])
    likely = -lost(values)[..., ::-1] * reach / np.maximum(reach[..., ::-1], 1e-9)
    fill(~is_farther & (likely > _WORTH_ASKING))
    return values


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


def strongest(
    strength: np.ndarray, space: StyleSpace, settings: Screening
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and channels of each layer's quota, from strengths [seeds, channels]."""
    ranked = [
        part.start + np.argsort(-strength[:, part], axis=1, kind="stable")[:, :quota]
        for part, quota in zip(space.slices, quotas(space, settings), strict=True)
    ]
    chosen = np.concatenate(ranked, axis=1)
    return np.repeat(np.arange(len(chosen)), chosen.shape[1]), chosen.ravel()


def lowest_of_each(seed: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Bool [n]: whether a value is among the `count` lowest of its seed."""
    order = np.lexsort((values, seed))
    rank = np.arange(len(order)) - np.searchsorted(seed[order], seed[order])
    return rank[np.argsort(order)] < count


def top_candidates(
    sensitivity: np.ndarray,
    polarity: np.ndarray,
    units: np.ndarray,
    space: StyleSpace,
    settings: Screening,
    room: np.ndarray | None = None,
) -> Candidates:
    """The most sensitive channels of each layer, signed to lower the model's confidence.

    Args:
        sensitivity: [seeds, channels], per raw unit.
        polarity: [seeds], from the task.
        units: [channels], the raw size of a step of one.
        room: [seeds, channels, 2], down and up. With it, a step of ten uses all that is left.
    """
    units = np.broadcast_to(units, sensitivity.shape)
    if room is not None:
        units = np.where(sensitivity * polarity[:, None] < 0, room[..., 1], room[..., 0])
        units = units / np.float32(FULL_RANGE)
    per_step = np.nan_to_num(sensitivity * units, posinf=0, neginf=0)
    row, channel = strongest(np.abs(per_step), space, settings)
    sensitivity = per_step[row, channel]
    unit = -np.sign(sensitivity) * polarity[row] * units[row, channel]
    # Without a sensitivity there is no direction to move in.
    return Candidates(row, channel, sensitivity, unit).rows(sensitivity != 0)
