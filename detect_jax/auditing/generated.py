"""A generator's fresh images in the three splits, which its candidates edit."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detect_jax.auditing.candidate import Edited
from detect_jax.auditing.framing import Framing
from detect_jax.auditing.hosts import Hosts, Images, observe
from detect_jax.auditing.record import GENERATOR
from detect_jax.auditing.style_edit import StyleEdit
from detect_jax.spaces.generator import LatentSpace
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.suite.harness import Harness

_FIRST_SEED, _STRIDE = 2**31, 2**10  # far from the seeds of the search
_FRAMED_BY = 64

Draw = Callable[[np.ndarray], np.ndarray]  # styles [n, channels] to uint8 [n, h, w, c]


class Generated(NamedTuple):
    space: LatentSpace
    hosts: Hosts
    styles: np.ndarray  # [hosts, channels]
    draw: Draw  # in the `framing`
    framing: Framing

    def edited(self, edit: StyleEdit, rows: np.ndarray, amounts: np.ndarray) -> Edited:
        styles, deltas = edit.moved(self.styles[rows], amounts)
        return Edited(self.draw(styles), deltas)

    def learned(self, edit: StyleEdit) -> dict[str, np.ndarray]:
        return edit._asdict() | {"framing": np.array(self.framing)}


def generated(
    harness: Harness,
    space: LatentSpace,
    draw: Draw,
    first_seed: int,
    sizes: tuple[int, int, int],
    photos: np.ndarray | None,
) -> Generated:
    """Seeds that the search did not see, in splits of those `sizes`, framed as the `photos` are."""
    split = np.repeat(list(Split), sizes)
    numbers = _FIRST_SEED + first_seed % 2**20 * _STRIDE + np.arange(len(split))
    styles = dataclasses.replace(space, projected=None).styles(numbers)
    framing = Framing() if photos is None else Framing.between(draw(styles[:_FRAMED_BY]), photos)

    def framed(some: np.ndarray) -> np.ndarray:
        return framing(draw(some))

    _, height, width, planes = draw(styles[:1]).shape
    about = (numbers, split, (height, width, planes), lambda rows: framed(styles[rows]), None)
    return Generated(space, observe(harness, Images(GENERATOR, *about)), styles, framed, framing)
