"""The fifteen metrics, what each needs, and which to use for an objective."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from detect_jax.core.errors import InputError, require_choice
from detect_jax.selection.pool import Choice, Draw, Pool
from detect_jax.selection.selectors import coverage, diversity, scores
from detect_jax.selection.selectors.ces import ces
from detect_jax.selection.selectors.dat import dat
from detect_jax.selection.selectors.deep_reduce import deep_reduce
from detect_jax.selection.selectors.deepest import deepest
from detect_jax.selection.selectors.mcp import mcp
from detect_jax.selection.selectors.pace import pace

CLASSIFIER, ACTIVATIONS, TRAINING, DESCRIPTORS = "classifier", "activations", "training", "inputs"
EVERYTHING = frozenset({CLASSIFIER, ACTIVATIONS, TRAINING, DESCRIPTORS})
_LACKS = {
    CLASSIFIER: "class probabilities, and a regression has none",
    ACTIVATIONS: "the last hidden layer, and this model is a black box",
    TRAINING: "the training data; give some of them in data.path",
    DESCRIPTORS: "the inputs or their features, and only outputs are stored",
}


class Metric(NamedTuple):
    title: str
    prepare: Callable[[Pool, Pool], Draw]  # from the pool and the training data
    needs: tuple[str, ...] = ()
    representative: bool = False  # whether it is made for estimating the pool's accuracy

    def select(self, key: np.random.Generator, pool: Pool, reference: Pool, budget: int) -> Choice:
        return self.prepare(pool, reference)(key, budget)


METRICS = {
    "deepgini": Metric("DeepGini", scores.deep_gini, (CLASSIFIER,)),
    "entropy": Metric("Entropy", scores.entropy, (CLASSIFIER,)),
    "nc": Metric("NC", coverage.nc, (ACTIVATIONS,)),
    "kmnc": Metric("KMNC", coverage.kmnc, (ACTIVATIONS, TRAINING)),
    "gd": Metric("GD", diversity.geometric_diversity, (DESCRIPTORS,)),
    "std": Metric("STD", diversity.standard_deviation, (DESCRIPTORS,)),
    "lsa": Metric("LSA", scores.lsa, (ACTIVATIONS, TRAINING)),
    "dsa": Metric("DSA", scores.dsa, (CLASSIFIER, ACTIVATIONS, TRAINING)),
    "ces": Metric("CES", ces, (ACTIVATIONS,), representative=True),
    "deepest": Metric("DeepEST", deepest, (ACTIVATIONS, TRAINING), representative=True),
    "random": Metric("Random", scores.at_random, representative=True),
    "mcp": Metric("MCP", mcp, (CLASSIFIER,)),
    "pace": Metric("PACE", pace, (ACTIVATIONS,), representative=True),
    "deepreduce": Metric("DeepReduce", deep_reduce, (ACTIVATIONS,), representative=True),
    "dat": Metric("DAT", dat, (CLASSIFIER, ACTIVATIONS, TRAINING)),
}

# The first that can serve is used. docs/results/selection.md has the evidence.
PREFERRED = {
    "faults": ("deepgini", "lsa", "random"),
    "estimation": ("deepreduce", "random"),
    "retraining": ("random",),  # none is shown to gain more
}


def usable(available: Collection[str]) -> list[str]:
    return [name for name, metric in METRICS.items() if set(metric.needs) <= set(available)]


def metric_for(name: str, objective: str, available: Collection[str]) -> str:
    """The metric's key in METRICS, or a refusal that says what it lacks."""
    require_choice("objective", objective, PREFERRED)
    require_choice("metric", name := name.lower(), ("auto", *METRICS))
    if name == "auto":
        return next(each for each in PREFERRED[objective] if each in usable(available))
    for need in METRICS[name].needs:
        if need not in available:
            raise InputError(
                f"{METRICS[name].title} needs {_LACKS[need]}. With metric=auto, one that can "
                "serve is chosen."
            )
    return name
