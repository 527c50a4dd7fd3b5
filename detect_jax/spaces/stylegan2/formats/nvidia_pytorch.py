"""Checkpoints of stylegan2-ada-pytorch and stylegan3: pickled modules, or their state dicts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from detect_jax.checkpoints import renaming
from detect_jax.checkpoints.arrays import as_array
from detect_jax.checkpoints.containers import state_dict_in
from detect_jax.checkpoints.pickled_modules import modules_in, state_dict_of
from detect_jax.checkpoints.renaming import Converted, Rule
from detect_jax.core.errors import InputError
from detect_jax.models.weights import Weights

_LAYER = r"synthesis\.(b\d+\.(?:conv\d|torgb))"
_GENERATOR = (
    Rule(r"mapping\.w_avg", "mapping.w_mean"),
    Rule(r"mapping\.embed\.weight", "mapping.embed.kernel", np.transpose),
    Rule(r"mapping\.embed\.bias", "mapping.embed.bias"),
    Rule(r"mapping\.fc(\d+)\.weight", r"mapping.layers.\1.kernel", np.transpose),
    Rule(r"mapping\.fc(\d+)\.bias", r"mapping.layers.\1.bias"),
    Rule(r"synthesis\.b4\.const", "constant", lambda value: value.transpose(1, 2, 0)),
    Rule(r"synthesis\.(b\d+\.conv0)\.weight", r"blocks.\1.kernel", renaming.from_transposed_oihw),
    Rule(r"synthesis\.(b\d+\.conv1)\.weight", r"blocks.\1.kernel", renaming.from_oihw),
    Rule(r"synthesis\.(b\d+\.torgb)\.weight", r"blocks.\1.kernel", renaming.from_pointwise_oihw),
    Rule(r"synthesis\.(b\d+)\.skip\.weight", r"blocks.\1.shortcut", renaming.from_pointwise_oihw),
    Rule(rf"{_LAYER}\.affine\.weight", r"blocks.\1.affine.kernel", np.transpose),
    Rule(rf"{_LAYER}\.(affine\.bias|bias|noise_strength)", r"blocks.\1.\2"),
    Rule(rf"{_LAYER}\.noise_const", r"blocks.\1.noise"),
    Rule(r".*resample_filter", None),
)
_DISCRIMINATOR = (
    Rule(r"(b\d+)\.fromrgb\.weight", r"from_rgb.\1.kernel", renaming.from_oihw),
    Rule(r"(b\d+)\.fromrgb\.bias", r"from_rgb.\1.bias"),
    Rule(r"(b\d+\.conv\d)\.weight", r"blocks.\1.kernel", renaming.from_oihw),
    Rule(r"(b\d+\.conv\d)\.bias", r"blocks.\1.bias"),
    Rule(r"(b\d+)\.skip\.weight", r"blocks.\1.shortcut", renaming.from_pointwise_oihw),
    Rule(r"b4\.conv\.weight", "conv.kernel", renaming.from_oihw),
    Rule(r"b4\.fc\.weight", "hidden.kernel", np.transpose),
    Rule(r"b4\.fc\.bias", "hidden.bias"),
    Rule(r"(?:b4|mapping)\.(out|embed)\.weight", r"\1.kernel", np.transpose),
    Rule(r"(?:b4|mapping)\.(conv|out|embed)\.bias", r"\1.bias"),
    Rule(r"mapping\.fc(\d+)\.weight", r"mapping.\1.kernel", np.transpose),
    Rule(r"mapping\.fc(\d+)\.bias", r"mapping.\1.bias"),
    Rule(r".*resample_filter", None),
)


def read_generator(content: Any) -> Converted | None:
    modules = _network(content, "G_ema") or _network(content, "G") or modules_in(content)
    if modules:
        weights: Weights | None = state_dict_of(modules)
    else:
        weights = state_dict_in(content, "mapping.fc0.weight", ("G_ema", "G"))
    if not weights or not any(name.startswith("synthesis.") for name in weights):
        return None
    if any(name.startswith("synthesis.input.") for name in weights):
        raise InputError(renaming.STYLEGAN3)
    for name, value in weights.items():
        if name.endswith("resample_filter"):
            renaming.require_standard_filter(value)
    for name, module in modules.items():
        if name.endswith((".conv0.", ".conv1.")) or name.startswith("mapping.fc"):
            renaming.require_leaky_relu(module.get("activation", "lrelu"))
    return Converted(renaming.renamed(weights, _GENERATOR), _shared_options(modules))


def read_discriminator(content: Any) -> Converted | None:
    modules = _network(content, "D")
    if not modules:
        return None
    options = _shared_options(modules)
    if group_size := modules.get("b4.mbstd.", {}).get("group_size"):
        options["group_size"] = int(as_array(group_size))
    return Converted(renaming.renamed(state_dict_of(modules), _DISCRIMINATOR), options)


def _network(content: Any, key: str) -> dict[str, Mapping[str, Any]]:
    return modules_in(content.get(key)) if isinstance(content, Mapping) else {}


def _shared_options(modules: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Read from the layers, since a constructor's kwargs may leave defaults out."""
    options = {}
    for name, module in modules.items():
        if module.get("conv_clamp") is not None:
            options["clamp"] = float(as_array(module["conv_clamp"]))
        if name == "mapping.fc0.":
            options["mapping_lr"] = float(as_array(module.get("bias_gain", 0.01)))
    return options
