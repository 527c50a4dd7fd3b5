"""Trains a model's last layers on examples whose earlier layers were run once."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from detect_jax.core import devices
from detect_jax.core.batches import map_in_batches
from detect_jax.core.jit import tuned_jit
from detect_jax.core.progress import Advance
from detect_jax.core.tasks import Task
from detect_jax.models.weights import Weights
from detect_jax.repair.examples import REAL, Chunk, Examples, joined
from detect_jax.systems.preprocess import Preprocess
from detect_jax.systems.trainable.base import Cuts, Network, Tail, trained_at
from detect_jax.training.loop import Hyperparameters, cosine_decay, train

_SMOOTHING, _PAIRING = 0.1, 0.5
_JITTER = 1 / 32  # of the side. Without it the few rare photos are learned by heart
_STRETCHES = 5  # of a training, between which it can resume
_FREE_DRIFT = 0.05  # of another output. Within it there is no gradient, so a head's rows stay


class Pool(NamedTuple):
    examples: Examples
    features: dict[str, np.ndarray]  # [n, k] by depth, and for "all" the uint8 images
    values: np.ndarray  # [n, outputs], of the model as it came

    def real(self) -> "Pool":
        """Without edits and generated images."""
        rows = self.examples.are(*REAL)
        features = {depth: each[rows] for depth, each in self.features.items()}
        return Pool(self.examples.rows(rows), features, self.values[rows])


class Mixture(NamedTuple):
    """What batches are drawn from."""

    chances: np.ndarray  # [n], of each example
    head_starts: np.ndarray  # [n]: added to the logit of an example's own class
    pairs: Sequence[np.ndarray] = ()  # rows [m, 2] for each kind of counterfactual

    def drawn(self, size: int, paired: int, random: np.random.Generator) -> np.ndarray:
        """Rows [size], with the two halves of `paired` pairs mirrored at the ends."""
        kinds = random.integers(len(self.pairs) or 1, size=paired)
        pairs = np.array([random.choice(self.pairs[kind]) for kind in kinds], int).reshape(-1, 2)
        # One from each stretch of the chances, so that every batch is balanced.
        edges, count = np.cumsum(self.chances), size - 2 * paired
        places = edges[-1] * (np.arange(count) + random.random(count)) / count
        return np.concatenate([pairs[:, 0], np.searchsorted(edges, places), pairs[::-1, 1]])


class Schedule(NamedTuple):
    steps: int
    rate: float  # a share of each weight's size


@dataclasses.dataclass(frozen=True)
class Tuner:
    cuts: Cuts | None  # at the depths that have frozen layers
    tails: dict[str, Tail]
    preprocess: Preprocess
    task: Task
    batch_size: int
    at_once: int  # images that the frozen layers take

    @classmethod
    def of(
        cls,
        network: Network,
        preprocess: Preprocess,
        task: Task,
        depths: Sequence[str],
        samples: np.ndarray,
        batch_size: int,
    ) -> "Tuner":
        """`depths` are in the order of DEPTHS, and `samples` are one batch of uint8 images."""
        inputs = prepared(preprocess, samples)
        order = network.order(inputs)
        trained = [trained_at(depth, network, order) for depth in depths if depth != "all"]
        cuts = network.cut(trained, inputs, batch_size) if trained else None
        whole = [network.whole(trained_at("all", network, order))] if "all" in depths else []
        tails = {
            depth: dataclasses.replace(tail, readout=task.readout)
            for depth, tail in zip(depths, [*(cuts.tails if cuts else ()), *whole], strict=True)
        }
        return cls(cuts, tails, preprocess, task, batch_size, len(samples))

    def features(self, images: np.ndarray) -> dict[str, np.ndarray]:
        found = []
        if cuts := self.cuts:
            found = map_in_batches(
                lambda batch: cuts.features(self._spread(prepared(self.preprocess, batch))),
                self.at_once,
                images,
            )
        return dict(zip(self.tails, found + [images] * ("all" in self.tails), strict=True))

    def pool(self, chunks: Iterable[Chunk], advance: Advance) -> Pool:
        examples, parts = [], []
        for some, images in chunks:
            examples.append(some)
            parts.append(self.features(images))
            advance(len(images))
        features = {depth: np.concatenate([x.pop(depth) for x in parts]) for depth in self.tails}
        depth = next(iter(self.tails))
        return Pool(joined(examples), features, self.values(depth, features))

    def values(
        self, depth: str, features: dict[str, np.ndarray], weights: Weights | None = None
    ) -> np.ndarray:
        tail = self.tails[depth]
        tail = tail.with_parameters(jax.device_put(weights)) if weights else tail
        run = Tail.__call__ if tail.on_host else tuned_jit(Tail.__call__, jax.default_backend())
        return map_in_batches(
            lambda batch: run(
                tail, self._spread(prepared(self.preprocess, batch) if depth == "all" else batch)
            ),
            self.batch_size,
            features[depth],
        )

    def trained(
        self,
        depth: str,
        pool: Pool,
        mixture: Mixture,
        schedule: Schedule,
        seed: int,
        title: str | None = None,
        state_path: Path | None = None,
    ) -> Weights:
        size, labels = self.batch_size, pool.examples.labels.astype(np.int32)
        others, paired = other_outputs(self.task, pool), size // 4 * bool(mixture.pairs)
        starts = mixture.head_starts.astype(np.float32)

        def batches(steps: range) -> Iterator[tuple[Any, ...]]:
            for step in steps:
                rows = mixture.drawn(size, paired, random := np.random.default_rng([seed, step]))
                inputs = pool.features[depth][rows]
                if depth == "all":
                    inputs = prepared(self.preprocess, jittered(inputs, paired, random))
                yield (
                    self._spread(inputs),
                    labels[rows],
                    starts[rows],
                    pool.values[rows],
                    others,
                    paired,
                )

        settings = Hyperparameters(
            _STRETCHES, size, schedule.rate, _warm_then_cosine, max_norm=1.0, relative=True
        )
        tail, _ = train(
            self.tails[depth],
            _Loss(tested_output(self.task)),
            batches,
            size * -(-schedule.steps // _STRETCHES),
            settings,
            if_diverged="The repair diverged. Check the model's preprocessing, or set layers=head.",
            title=title,
            state_path=state_path,
            replicate=devices.everywhere if self._is_spread else lambda tree: tree,
            tuned=True,
        )
        return jax.device_get(tail.parameters)

    @property
    def _is_spread(self) -> bool:
        return devices.count() > 1 and not any(tail.on_host for tail in self.tails.values())

    def _spread(self, rows: np.ndarray) -> Any:
        return devices.by_row(rows) if self._is_spread else rows


def prepared(preprocess: Preprocess, images: np.ndarray) -> np.ndarray:
    return np.asarray(_prepared(preprocess, images))


def jittered(images: np.ndarray, paired: int, random: np.random.Generator) -> np.ndarray:
    """[n, h, w, c], each moved a little. Both halves of a pair are moved alike."""
    size = np.array(images.shape[1:3])
    most = np.round(_JITTER * size).astype(int)
    corners = random.integers(2 * most + 1, size=(len(images), 2))
    corners[len(images) - paired :] = corners[:paired][::-1]
    padded = np.pad(images, np.tile([0, *most, 0], (2, 1)).T, "edge")
    spans = zip(padded, corners, corners + size, strict=True)
    return np.stack(
        [image[top:bottom, left:right] for image, (top, left), (bottom, right) in spans]
    )


def tested_output(task: Task) -> int | None:
    """Of many attributes, the labels are about only one."""
    return (task.targets or (0,))[0] if task.yes_or_no else None


def other_outputs(task: Task, pool: Pool) -> np.ndarray:
    """Bool [outputs]: other attributes, and classes that the data lack. They are to stay."""
    output = tested_output(task)
    taught = pool.examples.labels if output is None else output
    return ~np.isin(np.arange(pool.values.shape[1]), taught)


@jax.jit(static_argnums=0)
def _prepared(preprocess: Preprocess, images: jax.Array) -> jax.Array:
    return preprocess(images / 255)


def _warm_then_cosine(done: float) -> float:
    return min(0.1 + 9 * done, 1) * cosine_decay(done)


@dataclasses.dataclass(frozen=True)
class _Loss:
    output: int | None

    def __call__(self, tail: Tail, batch: tuple[Any, ...]) -> jax.Array:
        return self._of_values(tail(batch[0]), *batch[1:])

    @functools.partial(jax.jit, static_argnums=0)
    def _of_values(
        self,
        values: jax.Array,
        labels: jax.Array,
        head_starts: jax.Array,
        before: jax.Array,
        others: jax.Array,
        paired: int,
    ) -> jax.Array:
        """The first `paired` rows are counterfactuals of as many at the end."""
        if self.output is None:
            scores, taught = values, ~others
        else:
            scores, taught = (
                jnp.pad(values[:, self.output, None], ((0, 0), (1, 0))),
                jnp.ones(2, bool),
            )
        # Smoothed, since a model that knows its photos by heart would learn nothing from them.
        own = jax.nn.one_hot(labels, len(taught))
        wanted = own * (1 - _SMOOTHING) + _SMOOTHING * taught / taught.sum()
        # Logit adjustment (Menon et al., 2021): weights alone are lost on photos known by heart.
        wrong = optax.softmax_cross_entropy(scores + head_starts[:, None] * own, wanted)
        # Counterfactual logit pairing (Garg et al., 2019): the most that an edit moves any margin.
        moved = scores - scores[::-1]
        moved = jnp.where(taught, moved, -jnp.inf).max(1) - jnp.where(taught, moved, jnp.inf).min(1)
        unlike = optax.huber_loss(moved) * (jnp.arange(len(moved)) < paired)
        drift = jnp.square(jnp.maximum(jnp.abs(values - before) - _FREE_DRIFT, 0)) * others
        return (
            wrong.mean()
            + _PAIRING * unlike.sum() / jnp.maximum(paired, 1)
            + drift.mean(axis=0).sum() / jnp.maximum(others.sum(), 1)
        )
