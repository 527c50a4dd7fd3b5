"""Writes our toy weights in other code bases' layouts, as their documentation describes them."""

import pickle
import sys
import types
from unittest import mock

import numpy as np


class Built:
    """Pickles as a call of `name`, which need not exist."""

    def __init__(self, name, *args, state=None):
        self.name, self.args, self.state = name, args, state


def dump(content, path, protocol=4):
    modules = {}

    class Writer(pickle.Pickler):
        def reducer_override(self, value):
            if not isinstance(value, Built):
                return NotImplemented
            module, _, name = value.name.rpartition(".")
            for depth in range(module.count(".") + 1):
                parent = module.rsplit(".", depth)[0]
                sys.modules[parent] = modules.setdefault(parent, types.ModuleType(parent))
            maker = vars(modules[module]).setdefault(name, type(name, (), {"__module__": module}))
            return maker, value.args, value.state

    with mock.patch.dict(sys.modules), path.open("wb") as file:
        Writer(file, protocol).dump(content)
    return path


def _torch_kernel(weights, layer):
    kernel = weights[f"blocks.{layer.name}.kernel"]
    if layer.role == "torgb":
        return kernel.T[..., None, None]
    return (kernel[::-1, ::-1] if layer.role == "conv0" else kernel).transpose(3, 2, 0, 1)


def nvidia_state_dict(spec, weights):
    table = {
        "mapping.w_avg": weights["mapping.w_mean"],
        "synthesis.b4.const": weights["constant"].transpose(2, 0, 1),
    }
    dense = {f"mapping.fc{i}": f"mapping.layers.{i}" for i in range(len(spec.mapping_widths))}
    dense |= {"mapping.embed": "mapping.embed"} if spec.classes else {}
    for layer in spec.layers:
        theirs, ours = f"synthesis.{layer.name}", f"blocks.{layer.name}"
        dense[f"{theirs}.affine"] = f"{ours}.affine"
        table[f"{theirs}.weight"] = _torch_kernel(weights, layer)
        table[f"{theirs}.bias"] = weights[f"{ours}.bias"]
        if layer.role != "torgb":
            table[f"{theirs}.noise_const"] = weights[f"{ours}.noise"]
            table[f"{theirs}.noise_strength"] = weights[f"{ours}.noise_strength"]
        if (shortcut := weights.get(f"blocks.{layer.block}.shortcut")) is not None:
            table[f"synthesis.{layer.block}.skip.weight"] = shortcut.T[..., None, None]
    for theirs, ours in dense.items():
        table |= {
            f"{theirs}.weight": weights[f"{ours}.kernel"].T,
            f"{theirs}.bias": weights[f"{ours}.bias"],
        }
    return table


def nvidia_module(table, **attributes):
    """A state dict as a tree of persistent modules, each with these attributes."""
    children = {name.partition(".")[0] for name in table if "." in name}
    state = {
        "_parameters": {name: value for name, value in table.items() if "." not in name},
        "_buffers": {},
        "_modules": {
            child: nvidia_module(
                {k.partition(".")[2]: v for k, v in table.items() if k.startswith(f"{child}.")},
                **attributes,
            )
            for child in children
        },
        **attributes,
    }
    meta = {"module_src": "raise SystemExit('never run this')", "state": state}
    return Built("torch_utils.persistence._reconstruct_persistent_obj", meta)


def tensorflow_network(variables, components=None, **kwargs):
    state = {
        "static_kwargs": kwargs,
        "variables": list(variables.items()),
        "components": components or {},
    }
    return Built("dnnlib.tflib.network.Network", state=state)


def tensorflow_generator(spec, weights):
    mapping = {}
    for index in range(len(spec.mapping_widths)):
        mapping[f"Dense{index}/weight"] = weights[f"mapping.layers.{index}.kernel"]
        mapping[f"Dense{index}/bias"] = weights[f"mapping.layers.{index}.bias"]
    if spec.conditioning == "concat":
        mapping["LabelConcat/weight"] = weights["mapping.embed.kernel"] / np.sqrt(spec.classes)
    elif spec.classes:
        mapping["LabelEmbed/weight"] = weights["mapping.embed.kernel"]
        mapping["LabelEmbed/bias"] = weights["mapping.embed.bias"]
    synthesis = {"4x4/Const/const": weights["constant"].transpose(2, 0, 1)[None]}
    for layer in spec.layers:
        side, ours = layer.shape[0], f"blocks.{layer.name}"
        role = {"conv0": "Conv0_up", "conv1": "Conv1" if side > 4 else "Conv", "torgb": "ToRGB"}
        theirs, kernel = f"{side}x{side}/{role[layer.role]}", weights[f"{ours}.kernel"]
        synthesis[f"{theirs}/weight"] = kernel[None, None] if layer.role == "torgb" else kernel
        synthesis[f"{theirs}/bias"] = weights[f"{ours}.bias"]
        synthesis[f"{theirs}/mod_weight"] = weights[f"{ours}.affine.kernel"]
        synthesis[f"{theirs}/mod_bias"] = weights[f"{ours}.affine.bias"] - 1
        if layer.role != "torgb":
            synthesis[f"noise{layer.w_index}"] = weights[f"{ours}.noise"][None, None]
            synthesis[f"{theirs}/noise_strength"] = weights[f"{ours}.noise_strength"][()]
        if (shortcut := weights.get(f"blocks.{layer.block}.shortcut")) is not None:
            synthesis[f"{side}x{side}/Skip/weight"] = shortcut[None, None]
    components = {
        "mapping": tensorflow_network(mapping, mapping_lrmul=spec.mapping_lr),
        "synthesis": tensorflow_network(synthesis, conv_clamp=spec.clamp, a_forks_option=3),
    }
    return tensorflow_network({"dlatent_avg": weights["mapping.w_mean"]}, components)


def rosinality_state_dict(spec, weights):
    table = {"input.input": weights["constant"].transpose(2, 0, 1)[None]}
    for index in range(len(spec.mapping_widths)):
        table[f"style.{index + 1}.weight"] = weights[f"mapping.layers.{index}.kernel"].T
        table[f"style.{index + 1}.bias"] = weights[f"mapping.layers.{index}.bias"]
    for layer in spec.layers:
        ours, index = f"blocks.{layer.name}", layer.w_index
        if layer.role == "torgb":
            theirs = "to_rgb1" if index == 1 else f"to_rgbs.{index // 2 - 1}"
            table[f"{theirs}.bias"] = weights[f"{ours}.bias"].reshape(1, -1, 1, 1)
        else:
            theirs = f"convs.{index - 1}" if index else "conv1"
            table[f"{theirs}.activate.bias"] = weights[f"{ours}.bias"]
            table[f"{theirs}.noise.weight"] = weights[f"{ours}.noise_strength"][None]
            table[f"noises.noise_{index}"] = weights[f"{ours}.noise"][None, None]
        table[f"{theirs}.conv.weight"] = _torch_kernel(weights, layer)[None]
        table[f"{theirs}.conv.modulation.weight"] = weights[f"{ours}.affine.kernel"].T
        table[f"{theirs}.conv.modulation.bias"] = weights[f"{ours}.affine.bias"]
    return table


def discriminator_tables(weights, levels):
    """A resnet discriminator in the layouts of NVIDIA's PyTorch, TensorFlow and rosinality."""
    top = 4 << levels
    layers = {
        "from_rgb": (f"b{top}.fromrgb", f"{top}x{top}/FromRGB", "convs.0"),
        "conv": ("b4.conv", "4x4/Conv", "final_conv"),
        "hidden": ("b4.fc", "4x4/Dense0", "final_linear.0"),
        "out": ("b4.out", "Output", "final_linear.1"),
    }
    nvidia, tensorflow, rosinality = {}, {}, {}
    for index, side in enumerate((top >> level for level in range(levels)), start=1):
        block = (f"b{side}", f"{side}x{side}", f"convs.{index}")
        layers[f"blocks.b{side}.conv0"] = (
            f"{block[0]}.conv0",
            f"{block[1]}/Conv0",
            f"{block[2]}.conv1",
        )
        layers[f"blocks.b{side}.conv1"] = (
            f"{block[0]}.conv1",
            f"{block[1]}/Conv1_down",
            f"{block[2]}.conv2",
        )
        shortcut = weights[f"blocks.b{side}.shortcut"]
        tensorflow[f"{block[1]}/Skip/weight"] = shortcut[None, None]
        nvidia[f"{block[0]}.skip.weight"] = shortcut.T[..., None, None]
        rosinality[f"{block[2]}.skip.1.weight"] = shortcut.T[..., None, None]
    for ours, (first, second, third) in layers.items():
        kernel, bias = weights[f"{ours}.kernel"], weights[f"{ours}.bias"]
        turned = kernel.T if kernel.ndim == 2 else kernel.transpose(3, 2, 0, 1)
        nvidia |= {f"{first}.weight": turned, f"{first}.bias": bias}
        tensorflow |= {f"{second}/weight": kernel, f"{second}/bias": bias}
        at = int(ours.endswith("conv1"))  # a blur comes first where it halves
        slots = ("", "") if kernel.ndim == 2 else (f".{at}", f".{at + 1}")
        rosinality |= {f"{third}{slots[0]}.weight": turned, f"{third}{slots[1]}.bias": bias}
    return nvidia, tensorflow, rosinality
