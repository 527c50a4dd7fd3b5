"""DLFuzz (Guo et al., 2018): small gradient steps, fuzzed on from those that cover new neurons."""

import collections
import dataclasses
import re

import numpy as np

from detect_jax.core.errors import require_choice, require_positives
from detect_jax.core.tasks import Multiclass
from detect_jax.data import png
from detect_jax.metrics.coverage import scaled_by_layer
from detect_jax.models.weights import weights_of
from detect_jax.suite import ascent
from detect_jax.suite.generation import Proposals
from detect_jax.suite.harness import Harness
from detect_jax.suite.random_changes import control_columns, noise_like
from detect_jax.suite.seeds import Seeds
from detect_jax.systems.system import device_part

_STRATEGIES = ("often", "rarely", "weights", "threshold")
_RIVALS, _RIVAL_WEIGHT, _NEURON_WEIGHT = 4, 0.5, 0.5
_HEAVIEST_SHARE = 0.1
_MOST_ROUNDS = 16  # per seed


@dataclasses.dataclass(frozen=True)
class DLFuzzSettings:
    strategy: str = "weights"
    neurons: int = 5
    iterations: int = 5
    step: float = 0.02
    threshold: float = 0.5
    requeue_distance: float = 0.02  # L2, as a share of the seed's norm

    def __post_init__(self) -> None:
        require_choice("dlfuzz.strategy", self.strategy, _STRATEGIES)
        require_positives("dlfuzz", self, "iterations", "step")
        require_positives("dlfuzz", self, "neurons", "threshold", "requeue_distance", or_zero=True)


def find(
    harness: Harness, settings: DLFuzzSettings, coverage: ascent.Coverage, seeds: Seeds
) -> Proposals:
    heaviness = mean_incoming_weights(harness, coverage.layers[0])
    generators, count = seeds.generators(), len(seeds.number)
    of_seeds = coverage.add(seeds.images)
    known = np.tile(coverage.counts > 0, (count, 1))  # each seed's fuzzing adds to its own row
    queues = [collections.deque([image]) for image in seeds.images]
    weights, queries = _value_weights(harness, seeds), np.zeros(count, int)
    ends, cases, faulty = seeds.images.copy(), [], np.zeros(count, bool)
    reach = settings.requeue_distance**2 * np.square(seeds.images).sum(axis=(1, 2, 3))

    for _ in range(_MOST_ROUNDS):
        rows = np.flatnonzero([bool(queue) for queue in queues])
        if not len(rows):
            break
        images = np.stack([queues[row].popleft() for row in rows])
        levels = [None] * len(rows)
        if settings.strategy == "threshold":
            levels = list(scaled_by_layer(harness.system.activations(images).values()))
        neurons = [
            _chosen_neurons(settings, coverage.counts, heaviness, level, generators[row])
            for row, level in zip(rows, levels, strict=True)
        ]
        objective = ascent.Objective(weights[rows, None], np.stack(neurons))
        for iteration in range(settings.iterations + 1):
            reading = ascent.read(harness, images, objective)
            queries[rows] += 1
            files = png.to_bytes(images) / np.float32(255)
            margin = harness.task.margin(reading.values[:, 0], seeds.before.rows(rows))
            done, active = (margin < 0) & reading.settled, reading.neurons > settings.threshold
            near = np.square(files - seeds.images[rows]).sum(axis=(1, 2, 3)) < reach[rows]
            for place in np.flatnonzero(near & ~done & (active & ~known[rows]).any(axis=1)):
                queues[rows[place]].append(files[place])
            known[rows] |= active
            ends[rows[~faulty[rows]]] = files[~faulty[rows]]
            faulty[rows[done]] = True
            cases += [
                (row, file, queries[row]) for row, file in zip(rows[done], files[done], strict=True)
            ]
            if done.all() or iteration == settings.iterations:
                break
            images = np.clip(images + settings.step * reading.gradient, 0, 1)[~done]
            rows, objective = rows[~done], objective.rows(~done)

    rows, spent = (np.array([case[part] for case in cases], int) for part in (0, 2))
    images = np.array([case[1] for case in cases], np.float32).reshape(-1, *ends.shape[1:])
    columns = coverage.columns(of_seeds, rows, images)
    columns |= control_columns(
        harness, seeds, ends, queries, lambda row, r: noise_like(seeds.images[row], ends[row], r)
    )
    return Proposals(rows, images, spent, seed_columns=columns)


def _value_weights(harness: Harness, seeds: Seeds) -> np.ndarray:
    """Half of the next four classes' logits, less the top one's."""
    weights = -ascent.confidence_weights(harness.task, seeds)
    if isinstance(harness.task, Multiclass):
        rivals = np.argsort(-seeds.values, axis=1, kind="stable")[:, 1 : 1 + _RIVALS]
        np.put_along_axis(weights, rivals, _RIVAL_WEIGHT, axis=1)
    return weights


def _chosen_neurons(
    settings: DLFuzzSettings,
    counts: np.ndarray,
    heaviness: np.ndarray,
    levels: np.ndarray | None,
    random: np.random.Generator,
) -> np.ndarray:
    """The objective's weights on all neurons, by one of the four published strategies."""
    weights, wanted = np.zeros(len(counts), np.float32), min(settings.neurons, len(counts))
    if levels is not None:
        nearest = np.argsort(np.abs(levels - settings.threshold), kind="stable")[:wanted]
        # Each is pushed across the threshold, from whichever side it is on.
        weights[nearest] = np.where(levels[nearest] > settings.threshold, -1, 1)
        return _NEURON_WEIGHT * weights
    heavy = max(round(_HEAVIEST_SHARE * len(counts)), wanted)
    heaviest = np.argsort(-heaviness, kind="stable")[:heavy]
    odds = {
        "often": counts,
        "rarely": counts.max() - counts,
        "weights": np.isin(np.arange(len(counts)), heaviest),
    }[settings.strategy] + 1e-9
    weights[random.choice(len(counts), wanted, replace=False, p=odds / odds.sum())] = 1
    return _NEURON_WEIGHT * weights


def mean_incoming_weights(harness: Harness, layers: dict[str, int]) -> np.ndarray:
    """[neurons]. Each layer takes the next kernel of its width; a layer without one gets -inf."""
    weights = weights_of(device_part(harness.system).module)
    names = [n for n in weights if n.endswith("kernel") and not n.startswith("head.")]
    names.sort(key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
    kernels, means = iter(weights[name] for name in names), []
    for width in layers.values():
        kernel = next((each for each in kernels if each.shape[-1] == width), None)
        means.append(
            np.full(width, -np.inf) if kernel is None else kernel.reshape(-1, width).mean(0)
        )
    return np.concatenate(means)
