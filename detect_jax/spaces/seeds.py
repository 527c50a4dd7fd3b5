"""From seed numbers to styles (paper, 4.1)."""

import dataclasses

import numpy as np

from detect_jax.core.batches import map_in_batches
from detect_jax.core.errors import InputError
from detect_jax.spaces.stylegan2.generator import Generator

_BATCH = 64
_DEVIATION_SEEDS = 2048


@dataclasses.dataclass(frozen=True)
class SeedSource:
    generator: Generator
    truncation: float = 0.7
    label: int | None = None  # for a conditional generator; None draws one per seed
    projected: dict[int, np.ndarray] | None = None  # the styles of photos, in place of latents

    def __post_init__(self) -> None:
        if self.label is not None and not self.generator.spec.classes:
            raise InputError("generator.label is set, but the generator is not conditional.")

    def styles(self, seeds: np.ndarray) -> np.ndarray:
        """[n, channels]. A seed's latent is the one that NVIDIA's tools draw for that number."""
        if self.projected is not None:
            rows = [self.projected[seed] for seed in seeds]
            return np.reshape(rows, (len(seeds), self.generator.space.channels))
        z = np.zeros((len(seeds), self.generator.z_dim), np.float32)
        for row, seed in enumerate(seeds):
            z[row] = np.random.RandomState(seed).randn(z.shape[1])
        labels = None if self.label is None else np.full(_BATCH, self.label)
        return map_in_batches(
            lambda batch: self.generator.styles(batch, self.truncation, labels), _BATCH, z
        )

    def deviations(self) -> np.ndarray:
        """Each channel's standard deviation without truncation, as StyleSpace measures steps."""
        untruncated = dataclasses.replace(self, truncation=1.0, projected=None)
        return untruncated.styles(np.arange(_DEVIATION_SEEDS)).std(axis=0)
