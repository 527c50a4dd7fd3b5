"""The recipes that are tried, and the choice among them on validation photos."""

import dataclasses
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from detect_jax.core import files
from detect_jax.core.errors import InputError
from detect_jax.core.store import FORMAT_VERSION
from detect_jax.core.tasks import Task
from detect_jax.models.weights import Weights
from detect_jax.repair import groups
from detect_jax.repair.examples import REAL, Examples, Kind
from detect_jax.repair.scoring import ONE_ERROR, Scorer
from detect_jax.repair.tuning import Mixture, Pool, Schedule, Tuner, other_outputs, tested_output

_STRENGTHS = (1.0, 0.75, 0.5, 0.25)  # of the way from the old weights to the trained ones
_ANY_LOSS = 0.05
_MOST_WORSE = 0.02  # what a cue's worst group may lose beyond what all photos do
_NEAR_BEST = 0.05  # in score
_HEAD_START = 1.25  # in logits
_MOST_CHANGED = 0.02  # of the answers of other attributes


class Recipe(NamedTuple):
    layers: str  # one of DEPTHS
    data: str  # "groups", "mixed" with counterfactuals too, or "unchanged" for the control

    @property
    def name(self) -> str:
        return "-".join(self)


class Tried(NamedTuple):
    recipe: Recipe
    weights: Weights
    figures: dict[str, Any]  # on the validation photos
    hits: np.ndarray  # bool [validation examples]


class Choice(NamedTuple):
    tried: list[Tried]
    best: Tried
    control: Tried  # of the best


def recipes_for(depths: Sequence[str], examples: Examples) -> list[Recipe]:
    """Deeper layers get counterfactuals too, where there are any."""
    if not examples.are(Kind.EDITED, Kind.SWAPPED, Kind.CASE).any():
        return [Recipe(depth, "groups") for depth in depths]
    plain = [Recipe(depths[0], "groups")] if examples.sides.shape[1] else []
    return [*plain, *(Recipe(depth, "mixed") for depth in depths)]


def mixture_of(data: str, examples: Examples) -> Mixture:
    chances, starts = examples.counts * (own := examples.are(Kind.PHOTO)), np.zeros(len(own))
    if data == "unchanged":
        return Mixture(chances, starts)
    labels, sides, sources = (x[own] for x in (examples.labels, examples.sides, examples.sources))
    is_paired = examples.sides[examples.are(Kind.EDITED)].any(axis=0) & (data == "mixed")
    # The classes weigh alike too, or without its cue a model would fall back on the largest.
    evenly = chances[own] / np.bincount(labels, chances[own])[labels]
    weights = groups.balanced(labels, sides, evenly)
    leads = _HEAD_START * groups.usualness(labels, sides[:, ~is_paired], chances[own])
    # A photo's views share its weight.
    real = examples.are(*REAL)
    photo = np.argsort(sources)[examples.sources[real]]
    chances[real], starts[real] = weights[photo] / np.bincount(photo)[photo], leads[photo]
    kinds = [examples.pairs(Kind.EDITED, Kind.CONTROL), examples.pairs(Kind.SWAPPED, Kind.CASE)]
    pairs = [
        x[groups.evened(examples.labels[x[:, 0]])] for x in kinds if len(x) and data == "mixed"
    ]
    return Mixture(chances, starts, pairs)


def hits_of(task: Task, values: np.ndarray, examples: Examples) -> np.ndarray:
    return (task.predict(values) == examples.labels) & np.isfinite(values).all(axis=1)


def allowed_loss(scorer: Scorer, hits: np.ndarray, judged_on: int) -> float:
    """Ordinary accuracy is propped up by the shortcut, and by knowing the photos by heart.

    No model without them keeps those parts. Nor may the noise of `judged_on` photos refuse one.
    """
    mirrored = hits[scorer.examples.are(Kind.MIRRORED)]
    by_heart = max(scorer.accuracy(hits) - mirrored.mean(), 0) if len(mirrored) else 0
    return float(max(scorer.owed_to_cues(hits) + by_heart + 0.5 / judged_on**0.5, _ANY_LOSS))


def others_changed(task: Task, pool: Pool, values: np.ndarray) -> float | None:
    """The share of the other attributes' answers on real photos that are not as they were."""
    others, real = other_outputs(task, pool), pool.examples.are(Kind.PHOTO)
    if tested_output(task) is None or not others.any():
        return None
    return float(((values > 0) != (pool.values > 0))[real][:, others].mean())


@dataclasses.dataclass(frozen=True)
class Trials:
    tuner: Tuner
    training: Pool
    validation: Pool
    scorer: Scorer  # of the validation photos
    schedules: dict[str, Schedule]
    max_loss: float
    seed: int
    folder: Path

    def trained(self, recipe: Recipe) -> Weights:
        """Each is kept, so that a killed repair goes on."""
        path, state = (self.folder / f"{recipe.name}.{end}" for end in ("safetensors", "state"))
        if not path.exists():
            mixture = mixture_of(recipe.data, self.training.examples)
            schedule = self.schedules[recipe.layers]
            about = (self.seed, f"Training the recipe {recipe.name}", state)
            weights = self.tuner.trained(recipe.layers, self.training, mixture, schedule, *about)
            with files.atomic(path) as scratch:
                packed = {name: np.array(x, order="C") for name, x in weights.items()}
                save_file(packed, scratch, {"format_version": str(FORMAT_VERSION)})
            shutil.rmtree(state, ignore_errors=True)
        try:
            with safe_open(path, "numpy") as file:
                version = int(file.metadata()["format_version"])
                files.require_known_version(path, version, FORMAT_VERSION)
                return {x: file.get_tensor(x) for x in self.tuner.tails[recipe.layers].parameters}
        except (SafetensorError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged. Delete it, and run again.") from error

    def choice(self) -> Choice:
        tried = list(map(self.tried, recipes_for(list(self.tuner.tails), self.training.examples)))
        best = best_of(tried, self.scorer)
        return Choice(tried, best, self.tried(Recipe(best.recipe.layers, "unchanged")))

    def real(self) -> "Trials":
        """Without edits and generated images."""
        training, validation = self.training.real(), self.validation.real()
        scorer = Scorer(validation.examples, self.scorer.favoured)
        return dataclasses.replace(self, training=training, validation=validation, scorer=scorer)

    def tried(self, recipe: Recipe) -> Tried:
        """At the greatest strength that keeps within the limits."""
        trained, start = self.trained(recipe), self.tuner.tails[recipe.layers].parameters
        attempts = []
        for strength in _STRENGTHS if recipe.data != "unchanged" else (1.0,):
            weights = jax.tree.map(
                lambda a, b, s=strength: np.asarray(a) + s * (b - np.asarray(a)), start, trained
            )
            figures, hits = self._figures(recipe.layers, weights)
            attempts.append(Tried(recipe, weights, figures | {"strength": strength}, hits))
            if not figures["refused"]:
                return attempts[-1]
        return attempts[0]

    def _figures(self, depth: str, weights: Weights) -> tuple[dict[str, Any], np.ndarray]:
        task, pool, scorer = self.tuner.task, self.validation, self.scorer
        values = self.tuner.values(depth, pool.features, weights)
        before, after = (hits_of(task, each, pool.examples) for each in (pool.values, values))
        lost = scorer.accuracy(before) - scorer.accuracy(after)
        worse = np.percentile(scorer.resampled_gains(before, after), ONE_ERROR, axis=0).max()
        limits = {
            "accuracy": lost > self.max_loss + 1e-9,
            "shortcut": worse > max(lost, 0) + _MOST_WORSE,
            "attributes": (others_changed(task, pool, values) or 0) > _MOST_CHANGED,
        }
        return {
            "steps": self.schedules[depth].steps,
            "accuracy": scorer.accuracy(after),
            "score": scorer.score(after),
            "refused": next((name for name, is_over in limits.items() if is_over), None),
        }, after


def best_of(tried: Sequence[Tried], scorer: Scorer) -> Tried:
    """The last, and so the deepest, that no other clearly beats. A refused one only if all are.

    Frozen layers that were trained on the validation photos make a shallow recipe look too good.
    """
    allowed = [each for each in tried if not each.figures["refused"]] or tried
    if scorer.is_too_small:
        return allowed[-1]
    best = max(allowed, key=lambda each: each.figures["score"])

    def is_near(each: Tried) -> bool:
        gap = best.figures["score"] - each.figures["score"]
        return gap <= _NEAR_BEST or not scorer.leads(best.hits, each.hits)

    return next(filter(is_near, reversed(allowed)))


def without_swaps(trials: Trials, choice: Choice) -> Choice | None:
    """The choice on real photos alone, if swaps spoil the subject, as erasing a worn thing may.

    A few photos often fail to show a true gain, so real ones must also show that swaps do harm.
    """
    if trials.scorer.leads(choice.best.hits, choice.control.hits):
        return None
    other = (real := trials.real()).choice()
    with_swaps = choice.best.hits[trials.validation.examples.are(*REAL)]
    return other if real.scorer.leads(other.best.hits, with_swaps) else None
