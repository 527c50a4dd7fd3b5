"""Checkpoints of rosinality/stylegan2-pytorch, which many encoders and editors also use."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from detect_jax.checkpoints import renaming
from detect_jax.checkpoints.arrays import as_array, is_array
from detect_jax.checkpoints.containers import state_dict_in
from detect_jax.checkpoints.renaming import Converted, Rule
from detect_jax.core.errors import InputError


def _layer_rules(source: str, name: str) -> Iterator[Rule]:
    layout = {
        "conv0": renaming.from_transposed_oihw,
        "conv1": renaming.from_oihw,
        "torgb": renaming.from_pointwise_oihw,
    }[name.partition(".")[2]]
    source, name = re.escape(source), f"blocks.{name}"
    yield Rule(rf"{source}\.conv\.weight", f"{name}.kernel", lambda kernel: layout(kernel[0]))
    yield Rule(rf"{source}\.conv\.modulation\.weight", f"{name}.affine.kernel", np.transpose)
    yield Rule(rf"{source}\.conv\.modulation\.bias", f"{name}.affine.bias")
    yield Rule(rf"{source}\.noise\.weight", f"{name}.noise_strength", np.squeeze)
    yield Rule(rf"{source}\.(activate\.)?bias", f"{name}.bias", np.ravel)


def _generator_rules(levels: int) -> Iterator[Rule]:
    # style.0 is the normalisation, so the dense layers count from 1.
    yield Rule(r"style\.(\d+)\.weight", lambda m: mapping_name(m, "kernel"), np.transpose)
    yield Rule(r"style\.(\d+)\.bias", lambda m: mapping_name(m, "bias"))
    yield Rule(r"input\.input", "constant", lambda value: value[0].transpose(1, 2, 0))
    yield Rule(r"noises\.noise_(\d+)", renaming.noise_name, lambda value: value[0, 0])
    yield Rule(r".*\.kernel", None)
    yield from _layer_rules("conv1", "b4.conv1")
    yield from _layer_rules("to_rgb1", "b4.torgb")
    for level in range(levels):
        yield from _layer_rules(f"convs.{2 * level}", f"b{8 << level}.conv0")
        yield from _layer_rules(f"convs.{2 * level + 1}", f"b{8 << level}.conv1")
        yield from _layer_rules(f"to_rgbs.{level}", f"b{8 << level}.torgb")


def mapping_name(match: re.Match[str], leaf: str) -> str:
    return f"mapping.layers.{int(match[1]) - 1}.{leaf}"


def _discriminator_rules(levels: int) -> Iterator[Rule]:
    yield Rule(r".*\.kernel", None)
    convs = {r"convs\.0": f"from_rgb.b{4 << levels}", "final_conv": "conv"}
    for index in range(1, levels + 1):
        block = f"blocks.b{8 << (levels - index)}"
        convs |= {rf"convs\.{index}\.conv{k + 1}": f"{block}.conv{k}" for k in range(2)}
        shortcut = rf"convs\.{index}\.skip\.\d\.weight"
        yield Rule(shortcut, f"{block}.shortcut", renaming.from_pointwise_oihw)
    for source, name in convs.items():
        yield Rule(rf"{source}\.\d\.weight", f"{name}.kernel", renaming.from_oihw)
        yield Rule(rf"{source}\.\d\.bias", f"{name}.bias")
    for index, name in enumerate(("hidden", "out")):
        yield Rule(rf"final_linear\.{index}\.weight", f"{name}.kernel", np.transpose)
        yield Rule(rf"final_linear\.{index}\.bias", f"{name}.bias")


def read_generator(content: Any) -> Converted | None:
    if state_dict_in(content, "progression.0.conv1.input", ("g_running", "generator")):
        raise InputError(renaming.STYLEGAN1)
    source = state_dict_in(content, "to_rgb1.conv.weight", ("g_ema", "g"))
    if source is None:
        return None
    for name, value in source.items():
        if name.endswith(".kernel"):
            renaming.require_standard_filter(value)
    levels = sum(bool(re.fullmatch(r"to_rgbs\.\d+\.bias", name)) for name in source)
    weights = renaming.renamed(source, _generator_rules(levels))
    if is_array(mean := content.get("latent_avg")):
        weights["mapping.w_mean"] = np.atleast_2d(as_array(mean))[0]
    return Converted(weights)


def read_discriminator(content: Any) -> Converted | None:
    table = content.get("d") if isinstance(content, Mapping) else None
    source = state_dict_in(table, "final_conv.0.weight")
    if source is None:
        return None
    levels = sum(name.endswith(".conv1.0.weight") for name in source)
    return Converted(renaming.renamed(source, _discriminator_rules(levels)))
