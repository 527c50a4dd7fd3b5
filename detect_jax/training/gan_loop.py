"""Trains a generator in a work directory, with snapshots that a later run resumes from."""

import dataclasses
import itertools
import math
import time
from typing import Any

import einops
import jax
import numpy as np

from detect_jax.core.batches import images_per_batch, map_in_batches, pad_rows, slices
from detect_jax.core.errors import InputError, require_positive
from detect_jax.core.progress import progress_bar
from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.data.batching import read_batches, shuffled
from detect_jax.data.dataset import Dataset
from detect_jax.metrics.quality import quality_distance, quality_features
from detect_jax.spaces.loading import save_generator
from detect_jax.spaces.stylegan2.discriminator import Discriminator
from detect_jax.spaces.stylegan2.generator import StyleGAN2
from detect_jax.spaces.stylegan2.reader import save_discriminator
from detect_jax.training import gan_step
from detect_jax.training.state import DataParallel, History, restore_state, save_state, split

_MEAN_SAMPLES = 10_000
_GRID_WIDTH = 2048  # pixels, at most


@dataclasses.dataclass(frozen=True)
class Duration:
    """How long to train, in real images shown."""

    images: int = 1_000_000
    snapshot_images: int = 20_000
    quality_samples: int = 2048

    def __post_init__(self) -> None:
        require_positive("images", self.images)
        require_positive("snapshot_images", self.snapshot_images)
        if self.quality_samples < 2:
            raise InputError(f"quality_samples is {self.quality_samples}; give at least 2.")


def train_gan(
    store: RunStore,
    dataset: Dataset,
    generator: StyleGAN2,
    discriminator: Discriminator,
    settings: gan_step.GanTraining,
    duration: Duration,
    seed: int,
    from_scratch: bool,
) -> History:
    """Returns a row for each snapshot. Labels must be classes if the generator is conditional."""
    devices, batch = DataParallel(settings.batch_size), settings.batch_size
    (g_frozen, g_start), (d_frozen, d_start) = split(generator), split(discriminator)
    players = devices.replicate(gan_step.Players(g_frozen, d_frozen))
    state, history = restore_state(store.path / "state", gan_step.initial_state(g_start, d_start))
    state, key = devices.replicate((state, jax.random.key(seed)))
    snapshots = _Snapshots(store, dataset, players, duration.quality_samples, generator)

    first, last = int(state.step), math.ceil(duration.images / batch)
    every = math.ceil(duration.snapshot_images / batch)
    order = shuffled(len(dataset), batch, seed, range(first, last))
    batches = read_batches(dataset, order, generator.spec.image_shape)
    seconds = history[-1]["seconds"] if history else 0.0
    with progress_bar("Training on images", last * batch, first * batch) as advance:
        started = time.perf_counter()
        losses: list[dict[str, Any]] = []
        for step, (images, labels) in zip(itertools.count(first), batches):
            known = labels.ravel() if generator.spec.classes and labels is not None else None
            reals, classes = devices.shard((images, known))
            state, loss = gan_step.train_step(
                state, step, key, players, reals, classes, settings, from_scratch
            )
            # Waiting for the step before keeps the host just one step ahead of the device.
            losses[-1:] = [*jax.device_get(losses[-1:]), loss]
            advance(batch)
            if (step + 1) % every == 0 or step + 1 == last:
                means = {name: float(np.mean([each[name] for each in losses])) for name in loss}
                if not np.isfinite(list(means.values())).all():
                    raise InputError(
                        "Training diverged; the last snapshot is kept. Fine-tune from it with a "
                        "lower training.learning_rate, in a new --workdir."
                    )
                seconds += time.perf_counter() - started
                row = {"images": (step + 1) * batch, "seconds": round(seconds, 1), **means}
                history.append(row | snapshots.take(state, (step + 1) * batch))
                save_state(store.path / "state", state, history)
                store.write_json("summary.json", summary_of(history))
                started, losses = time.perf_counter(), []
    return history


def summary_of(history: History) -> dict[str, Any]:
    return {"images": history[-1]["images"], "quality": history[-1]["quality"], "history": history}


def real_features(dataset: Dataset, shape: tuple[int, int, int], count: int) -> np.ndarray:
    chosen = np.random.default_rng(0).permutation(len(dataset))[:count]
    size = images_per_batch(shape)
    batches = read_batches(dataset, (chosen[part] for part in slices(len(chosen), size)), shape)
    parts = [
        quality_features(pad_rows(batch.images, size) / np.float32(127.5) - 1) for batch in batches
    ]
    return np.concatenate(parts)[: len(chosen)]


def generated_features(generator: StyleGAN2, count: int, classes: np.ndarray | None) -> np.ndarray:
    """Of untruncated samples. A conditional generator draws its labels from `classes`."""

    def features(z: np.ndarray, labels: np.ndarray | None = None) -> jax.Array:
        return quality_features(generator.synthesize(generator.styles(z, 1.0, labels)).clip(-1, 1))

    size = images_per_batch(generator.spec.image_shape)
    return map_in_batches(features, size, *_inputs(generator, count, classes))


def _inputs(generator: StyleGAN2, count: int, classes: np.ndarray | None) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    z = random.standard_normal((count, generator.z_dim), np.float32)
    return [z] if classes is None else [z, random.choice(classes, count)]


class _Snapshots:
    def __init__(
        self,
        store: RunStore,
        dataset: Dataset,
        players: gan_step.Players,
        samples: int,
        start: StyleGAN2,
    ) -> None:
        self._store, self._players, self._samples = store, players, samples
        self._classes = (
            dataset.labels.values.ravel() if dataset.labels and start.spec.classes else None
        )
        self._real = real_features(dataset, start.spec.image_shape, samples)

    def take(self, state: gan_step.GanState, images: int) -> dict[str, Any]:
        """Saves the averaged generator, the discriminator and a grid, and measures quality."""
        generator, grid = self._players.generator(state.average), f"samples/{images:09d}.png"
        z, *labels = map(jax.numpy.asarray, _inputs(generator, _MEAN_SAMPLES, self._classes))
        generator.mapping.w_mean[...] = generator.mapping(z, labels[0] if labels else None).mean(
            axis=0
        )
        save_generator(generator, self._store.path / "generator")
        discriminator = self._players.discriminator(state.discriminator)
        save_discriminator(discriminator, self._store.path / "discriminator")
        self._store.write_bytes(grid, png.encode(self._grid(generator)))
        generated = generated_features(generator, self._samples, self._classes)
        return {
            "quality": quality_distance(self._real, generated),
            "augment_p": float(state.augment_p),
            "real_sign": float(state.real_sign),
            "samples": grid,
        }

    def _grid(self, generator: StyleGAN2) -> np.ndarray:
        columns = int(np.clip(_GRID_WIDTH // generator.spec.image_shape[1], 2, 16))
        images = map_in_batches(
            lambda z, labels=None: generator.synthesize(generator.styles(z, 1.0, labels)),
            images_per_batch(generator.spec.image_shape),
            *_inputs(generator, columns * (columns // 2), self._classes),
        )
        return einops.rearrange((images + 1) / 2, "(r k) h w c -> (r h) (k w) c", k=columns)
