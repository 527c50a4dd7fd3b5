"""Mimicry (Weissl et al., 2025): evolves how much of a rival's W each layer of a seed takes on."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from detect_jax.core.errors import InputError, require_positives
from detect_jax.core.extras import import_extra
from detect_jax.core.tasks import Multiclass
from detect_jax.engine.whole_images import Render, whole_images
from detect_jax.metrics.image import image_distance
from detect_jax.spaces.channels import StyleSpace
from detect_jax.spaces.generator import LatentSpace
from detect_jax.suite.generation import Proposals, Search
from detect_jax.suite.harness import Harness
from detect_jax.suite.seeds import Seeds

_PIXELS_AT_ONCE = 2**20
_RIVAL_DRAWS, _RIVALS_AT_ONCE = 128, 16


@dataclasses.dataclass(frozen=True)
class MimicrySettings:
    population: int = 100
    generations: int = 150
    tolerance: float = 0.03  # how far past the boundary a case may end, as in DETECT

    def __post_init__(self) -> None:
        require_positives("mimicry", self, "generations", "tolerance")
        if self.population < 4:
            raise InputError(f"mimicry.population is {self.population}; give at least 4.")


def require_optimiser() -> Any:
    import_extra("numba", "mimicry", "Mimicry")
    return import_extra("pymoo.algorithms.moo.age2", "mimicry", "Mimicry")


def search(harness: Harness, settings: MimicrySettings, source: LatentSpace) -> Search:
    height, width, _ = source.image_shape
    at_once = int(np.clip(_PIXELS_AT_ONCE // (height * width * settings.population), 1, 8))
    return Search(lambda seeds: _find(harness, settings, source, seeds), at_once, keeps_label=False)


def mixed(
    channels: StyleSpace, own: np.ndarray, rival: np.ndarray, genes: np.ndarray
) -> np.ndarray:
    """Styles [n, channels] for genes [n, W layers]. Styles are affine in W, so they mix alike."""
    return (own + genes[:, channels.by_channel("w_index")] * (rival - own)).astype(np.float32)


def _find(
    harness: Harness, settings: MimicrySettings, source: LatentSpace, seeds: Seeds
) -> Proposals:
    count, render = len(seeds.number), whole_images(source)
    any_class = dataclasses.replace(source, label=None)
    rivals, queries = np.transpose(
        [_rival(harness, any_class, render, seeds.rows([r])) for r in range(count)]
    )
    own, theirs = source.styles(seeds.number), any_class.styles(rivals)
    genes = int(source.channels.by_channel("w_index").max()) + 1
    optimisers = [_optimiser(settings, genes, int(number)) for number in seeds.number]
    best = [(np.inf, np.inf, np.inf)] * count
    best_images, best_genes = seeds.images.copy(), np.zeros((count, genes))
    for _ in range(settings.generations):
        broods = {row: b for row, each in enumerate(optimisers) if (b := each.ask()) is not None}
        if not broods:
            break
        genomes = {row: brood.get("X") for row, brood in broods.items()}
        rows = np.repeat(list(genomes), list(map(len, genomes.values())))
        styles = [
            mixed(source.channels, own[row], theirs[row], each) for row, each in genomes.items()
        ]
        images = render(np.concatenate(styles))
        margin = harness.task.margin(harness.ask(images), seeds.before.rows(rows))
        margin, penalty = np.nan_to_num(margin, nan=1e3), harness.invalidity(images)
        distance = image_distance(seeds.images[rows], images)
        # For two classes' probabilities, tanh(margin / 2) is the published (p - q) / (p + q).
        costs = np.stack([np.tanh(np.abs(margin) / 2), distance], axis=1) + penalty[:, None]
        for row, brood in broods.items():
            mine = np.flatnonzero(rows == row)
            queries[row] += len(mine)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)  # pymoo, on a front of one point
                optimisers[row].tell(infills=brood.set("F", costs[mine]))
            for place in mine[margin[mine] < 0]:
                # Valid first, then on the boundary, and of those the most like the seed.
                rank = (penalty[place], max(-margin[place], settings.tolerance), distance[place])
                if rank < best[row]:
                    best[row], best_images[row] = rank, images[place]
                    best_genes[row] = genomes[row][place - mine[0]]
    rows = np.flatnonzero([np.isfinite(rank[0]) for rank in best])
    about = {"rival_seed": rivals[rows], "mean_mix": best_genes[rows].mean(axis=1)}
    return Proposals(rows, best_images[rows], queries[rows], about)


def _optimiser(settings: MimicrySettings, genes: int, seed: int) -> Any:
    algorithm = require_optimiser().AGEMOEA2(pop_size=settings.population)
    from pymoo.core.problem import Problem
    from pymoo.core.termination import NoTermination

    problem = Problem(n_var=genes, n_obj=2, xl=0.0, xu=1.0)
    return algorithm.setup(problem, termination=NoTermination(), seed=seed)


def _rival(harness: Harness, source: LatentSpace, render: Render, seed: Seeds) -> tuple[int, int]:
    """A random seed of the runner-up class, or else the furthest from this one; and the queries."""
    numbers = seed.generators()[0].integers(2**32, size=_RIVAL_DRAWS)
    runner_up = np.argsort(-seed.values[0], kind="stable")[1:2]
    margins: list[float] = []
    for drawn in numbers.reshape(-1, _RIVALS_AT_ONCE):
        values = harness.ask(render(source.styles(drawn)))
        margins += list(harness.task.margin(values, seed.before.rows(np.zeros(len(drawn), int))))
        fits = np.array(margins[-len(drawn) :]) < 0
        if isinstance(harness.task, Multiclass):
            fits &= harness.task.predict(values) == runner_up
        if fits.any():
            return drawn[fits.argmax()], len(margins)
    return numbers[np.argmin(np.nan_to_num(margins, nan=np.inf))], len(margins)
