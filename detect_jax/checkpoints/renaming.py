"""Maps another code base's weight names and layouts onto ours."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from detect_jax.core.errors import InputError
from detect_jax.models.weights import Weights


@dataclasses.dataclass
class Converted:
    """Weights under our names, with the fields of the spec that their shapes cannot tell."""

    weights: Weights
    options: dict[str, Any] = dataclasses.field(default_factory=dict)


class Rule(NamedTuple):
    pattern: str
    name: str | Callable[[re.Match[str]], str] | None  # None drops the weight
    layout: Callable[[np.ndarray], np.ndarray] = np.asarray
    goes_on: bool = False  # whether later rules take their share of the same weight


class Link(NamedTuple):
    theirs: str
    ours: str
    layout: Callable[[np.ndarray], np.ndarray]


def links(names: Iterable[str], rules: Iterable[Rule]) -> list[Link]:
    """Applies the first rule that fits each name. A weight left over means another network."""
    rules, found = list(rules), []
    for source in names:
        for rule in rules:
            if match := re.fullmatch(rule.pattern, source):
                if rule.name is not None:
                    name = rule.name(match) if callable(rule.name) else match.expand(rule.name)
                    found.append(Link(source, name, rule.layout))
                if not rule.goes_on:
                    break
        else:
            raise InputError(
                f"its weight {source!r} belongs to no layer that we know, so it comes from a "
                "changed architecture; use a checkpoint of the standard one"
            )
    return found


def renamed(weights: Mapping[str, np.ndarray], rules: Iterable[Rule]) -> Weights:
    return {link.ours: link.layout(weights[link.theirs]) for link in links(weights, rules)}


def series(weights: Weights, name: Callable[[int], str]) -> list[np.ndarray]:
    """The weights named for 0, 1, ..., as far as they go."""
    names = itertools.takewhile(weights.__contains__, map(name, itertools.count()))
    return [weights[each] for each in names]


def noise_name(match: re.Match[str]) -> str:
    """Noise planes are numbered through the convolutions, from b4.conv1."""
    index = int(match[1]) + 1
    return f"blocks.b{4 << index // 2}.conv{index % 2}.noise"


def from_oihw(kernel: np.ndarray) -> np.ndarray:
    return kernel.transpose(2, 3, 1, 0)


def from_transposed_oihw(kernel: np.ndarray) -> np.ndarray:
    """PyTorch's transposed convolution scatters where ours gathers, so the taps are mirrored."""
    return from_oihw(kernel)[::-1, ::-1]


def from_pointwise_oihw(kernel: np.ndarray) -> np.ndarray:
    return kernel[:, :, 0, 0].T


def require_standard_filter(taps: Any) -> None:
    values = np.asarray(taps, np.float64)
    line = values.sum(axis=0) if values.ndim == 2 else values
    if line.shape != (4,) or not np.allclose(8 * line / line.sum(), (1, 3, 3, 1), atol=1e-2):
        raise InputError("its resampling filter is not StyleGAN2's [1, 3, 3, 1]; use one that is")


def require_leaky_relu(activation: Any) -> None:
    if activation != "lrelu":
        raise InputError(f"it activates by {activation!r}; only StyleGAN2's 'lrelu' is supported")


STYLEGAN1 = "it is a StyleGAN1 or progressive network; use a StyleGAN2 (config e or f) checkpoint"
STYLEGAN3 = (
    "it is a StyleGAN3 (alias-free) network; use a StyleGAN2 checkpoint, such as the stylegan3 "
    "repository trains with --cfg=stylegan2"
)
