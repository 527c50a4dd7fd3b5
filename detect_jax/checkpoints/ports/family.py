"""What a port says about the state dicts that it reads."""

import itertools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from detect_jax.checkpoints.renaming import Rule, from_oihw
from detect_jax.core.errors import InputError
from detect_jax.models.weights import Weights

Config = dict[str, Any]  # the model's config.json, or empty

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_STATISTICS = {
    "weight": "scale",
    "bias": "bias",
    "running_mean": "mean",
    "running_var": "variance",
}


class Family(NamedTuple):
    anchor: str  # a weight that tells this layout from all others
    rules: tuple[Rule, ...]  # for everything but a classifier's dense head
    # Our weights to the network's spec, and the preprocessing that is usual for it.
    describe: Callable[[Weights, Config], tuple[Any, dict[str, Any]]]


def conv_norm(conv: str, norm: str, name: Callable[[re.Match[str]], str]) -> list[Rule]:
    """Rules for a convolution and its batch normalisation. Both patterns have the same groups."""

    def named(field: str) -> Callable[[re.Match[str]], str]:
        return lambda match: f"{name(match)}.{field}"

    return [
        Rule(rf"{conv}\.weight", named("kernel"), from_oihw),
        *(Rule(rf"{norm}\.{theirs}", named(ours)) for theirs, ours in _STATISTICS.items()),
        Rule(rf"{norm}\.num_batches_tracked", None),
    ]


def count(weights: Weights, pattern: str) -> int:
    """How many of `pattern.format(0)`, `pattern.format(1)` and so on there are."""
    return next(index for index in itertools.count() if pattern.format(index) not in weights)


def head_fields(weights: Weights) -> dict[str, Any]:
    layers = range(count(weights, "neck.layers.{}.bias"))
    hidden = tuple(len(weights[f"neck.layers.{index}.bias"]) for index in layers)
    if "head.kernel" not in weights:
        raise InputError("it is a backbone without a classification head; give the whole model")
    return {"outputs": weights["head.kernel"].shape[1], "hidden": hidden}


def require_standard(config: Config, **standard: Any) -> None:
    """Refuses settings that change what a network computes and leave no trace in its weights."""
    for key, value in standard.items():
        if config.get(key, value) != value:
            raise InputError(
                f"its config has {key} = {config[key]!r}, and our port only {value!r}; give the "
                "model as a PyTorch module or ONNX"
            )
