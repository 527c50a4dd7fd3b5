"""A small MobileStyleGAN in its two published layouts, and the paper's equations in NumPy.

Nothing here uses the package, so it is an independent reference for the readers.
"""

import itertools
import math
from xml.etree import ElementTree

import numpy as np

Z_DIM, WIDTHS, ROOT_2 = 6, (8, 12, 8, 5), math.sqrt(2)


def state_dict(seed=0, noise=0.0):
    """As the distiller's, with a weight each of the teacher and of what only training uses."""
    random = np.random.default_rng(seed)

    def draw(*shape, scale=1.0):
        return (scale * random.standard_normal(shape)).astype("f")

    def modulation(name, inputs):
        return {
            f"{name}.weight": draw(inputs, Z_DIM, scale=0.2),
            f"{name}.bias": 1 + draw(inputs, scale=0.2),
        }

    def layer(name, inputs, outputs, scale=1.0, **kernels):
        own = {f"{name}.conv.{key}": draw(*shape, scale=scale) for key, shape in kernels.items()}
        own |= modulation(f"{name}.conv.modulation", inputs)
        if "style_inv" in kernels:
            own[f"{name}.noise.weight"] = draw(1, scale=noise)
        return own | {f"{name}.bias": draw(1, outputs, 1, 1, scale=0.1)}

    def separable(name, inputs, outputs):
        shapes = {"weight_dw": (inputs, 1, 3, 3), "weight_permute": (outputs, inputs, 1, 1)}
        return layer(name, inputs, outputs, style_inv=(1, 1, inputs, 1, 1), **shapes)

    first = WIDTHS[0]
    student = {"input.input": draw(1, first, 4, 4), "device_info": draw(1), "idwt.g0_col": draw(2)}
    student |= layer(
        "conv1", first, first, weight=(first, first, 3, 3), style_inv=(1, 1, first, 1, 1)
    )
    student |= layer("to_img1", first, 12, weight=(12, first, 1, 1))
    for level, (inputs, width) in enumerate(itertools.pairwise(WIDTHS)):
        student |= modulation(f"layers.{level}.up.modulation", inputs)
        student |= separable(f"layers.{level}.conv1", inputs // 4, width)
        student |= separable(f"layers.{level}.conv2", width, width)
        student |= layer(f"layers.{level}.to_img", width, 12, 0.5, weight=(12, width, 1, 1))
    table = {f"student.{name}": value for name, value in student.items()}
    for index in (1, 2):
        table[f"mapping_net.layers.{index}.weight"] = draw(Z_DIM, Z_DIM, scale=100)
        table[f"mapping_net.layers.{index}.bias"] = draw(Z_DIM, scale=10)
    mean = np.repeat(draw(1, 1, Z_DIM), 11, axis=1)
    return table | {"style_mean": mean, "synthesis_net.to_rgb1.conv.weight": draw(1, 3, 4, 1, 1)}


def _dense_layers(table):
    for index in (1, 2):
        weight, bias = (table[f"mapping_net.layers.{index}.{leaf}"] for leaf in ("weight", "bias"))
        yield weight * 0.01 / math.sqrt(Z_DIM), bias * 0.01


def _convolution(table, name):
    """A layer's dense kernel [out, in, k, k], the scale of its styles, and its demodulation."""
    prefix = f"student.{name}.conv"
    kernel = table.get(f"{prefix}.weight")
    if kernel is None:
        kernel = table[f"{prefix}.weight_dw"].swapaxes(0, 1) * table[f"{prefix}.weight_permute"]
    scale, style = 1 / math.sqrt(kernel[0].size), table.get(f"{prefix}.style_inv")
    if style is None:
        return kernel, scale, np.ones(len(kernel))
    return kernel, scale, (np.square(scale * style[0] * kernel).sum(axis=(1, 2, 3)) + 1e-8) ** -0.5


def _leaky(x):
    return np.where(x > 0, x, 0.2 * x)


def _idwt(x):
    count = len(x) // 4
    low, (rows, columns, both) = x[:count], x[count:].reshape(count, 3, *x.shape[1:]).swapaxes(0, 1)
    result = np.zeros((count, 2 * x.shape[1], 2 * x.shape[2]))
    for a, down in enumerate((1, -1)):
        for b, across in enumerate((1, -1)):
            result[:, a::2, b::2] = (
                low + down * rows + across * columns + down * across * both
            ) / 2
    return result


def image(table, z, noise=None):
    """One latent to [h, w, 3]. `noise` has a plane for each convolution, by its name."""
    w = z / np.sqrt(np.mean(z**2) + 1e-8)
    for weight, bias in _dense_layers(table):
        w = ROOT_2 * _leaky(weight @ w + bias)

    def modulated(name, x):
        prefix = f"student.{name}.modulation"
        return x * (table[f"{prefix}.weight"] @ w + table[f"{prefix}.bias"])[:, None, None]

    def convolved(name, x):
        kernel, scale, gain = _convolution(table, name)
        half = (kernel.shape[2] // 2,) * 2
        x = np.pad(scale * modulated(f"{name}.conv", x), ((0, 0), half, half))
        windows = np.lib.stride_tricks.sliding_window_view(x, kernel.shape[2:], (1, 2))
        x = np.einsum("ihwyx,oiyx,o->ohw", windows, kernel, gain)
        return x + (noise or {}).get(name, 0) + table[f"student.{name}.bias"][0]

    x = _leaky(convolved("conv1", table["student.input.input"][0]))
    for block in (f"layers.{level}" for level in range(len(WIDTHS) - 1)):
        x = _idwt(modulated(f"{block}.up", x))
        x = _leaky(convolved(f"{block}.conv2", _leaky(convolved(f"{block}.conv1", x))))
    return _idwt(convolved(f"{block}.to_img", x)).transpose(1, 2, 0)


class _Graph:
    """The operators that carry numbers. An export's shape arithmetic is left out."""

    def __init__(self):
        self.root, self.weights = ElementTree.Element("net", version="10"), b""
        self.layers, self.edges = (
            ElementTree.SubElement(self.root, x) for x in ("layers", "edges")
        )

    def __call__(self, kind, *inputs, outputs=1, **attributes):
        sources = [x if isinstance(x, tuple) else self.constant(x) for x in inputs]
        number = str(len(self.layers))
        layer = ElementTree.SubElement(
            self.layers, "layer", id=number, name=f"n{number}", type=kind
        )
        ElementTree.SubElement(layer, "data", {key: str(x) for key, x in attributes.items()})
        for port, (source, source_port) in enumerate(sources):
            ends = {"from-layer": source, "from-port": source_port, "to-layer": number}
            ElementTree.SubElement(self.edges, "edge", ends | {"to-port": str(port)})
        ports, output = (
            [str(len(inputs) + i) for i in range(outputs)],
            ElementTree.SubElement(layer, "output"),
        )
        for port in ports:
            ElementTree.SubElement(output, "port", id=port)
        return (number, ports[0]) if outputs == 1 else [(number, port) for port in ports]

    def constant(self, value):
        value, offset = np.asarray(value, "<f4"), len(self.weights)
        self.weights += value.tobytes()
        shape = ", ".join(map(str, value.shape))
        return self("Const", element_type="f32", shape=shape, offset=offset, size=value.nbytes)

    def dense(self, x, weight, bias):
        return self("Add", self("MatMul", x, weight, transpose_a="false", transpose_b="true"), bias)

    def convolve(self, kind, x, kernel):
        pad = ", ".join([str(kernel.shape[-1] // 2)] * 2)
        return self(kind, x, kernel, strides="1, 1", dilations="1, 1", pads_begin=pad, pads_end=pad)

    def idwt(self, x):
        def merged(pair, strides):
            filters = (np.array([[1, sign]]) / ROOT_2 for sign in (1, -1))
            kind = "GroupConvolutionBackpropData"
            return self(
                "Add",
                *(self(kind, *each, strides=strides) for each in zip(pair, filters, strict=True)),
            )

        low, high = self("VariadicSplit", x, outputs=2)
        details = [
            self("Squeeze", x) for x in self("VariadicSplit", self("Reshape", high), outputs=3)
        ]
        return merged([merged([low, details[0]], "2, 1"), merged(details[1:], "2, 1")], "1, 2")

    def write(self, result, path):
        self("Result", result)
        ElementTree.ElementTree(self.root).write(path)
        path.with_suffix(".bin").write_bytes(self.weights)


def write_openvino(table, folder):
    """Returns the noise that the graph holds."""
    folder.mkdir(parents=True, exist_ok=True)
    g = _Graph()
    z = g("Parameter")
    root = g("Power", g("Add", g("ReduceMean", g("Power", z, 2), 1), 1e-8), 0.5)
    x = g("Multiply", z, g("Multiply", 1, g("Power", root, -1)))
    for weight, bias in _dense_layers(table):
        x = g("Multiply", g("PReLU", g.dense(x, weight, bias), 0.2), ROOT_2)
    g.write(x, folder / "MappingNetwork.xml")

    g, noise, random = _Graph(), {}, np.random.default_rng(0)
    w = g("Parameter")

    def style(name):
        affine = (table[f"student.{name}.modulation.{leaf}"] for leaf in ("weight", "bias"))
        return g("Reshape", g.dense(w, *affine))

    def convolved(name, x, side=None):
        kernel, scale, gain = _convolution(table, name)
        x = g("Multiply", g("Multiply", style(f"{name}.conv"), scale), x)
        if (taps := table.get(f"student.{name}.conv.weight_dw")) is not None:
            x = g.convolve("GroupConvolution", x, taps[:, None])
            kernel = table[f"student.{name}.conv.weight_permute"]
        x = g.convolve("Convolution", x, kernel * gain[:, None, None, None])
        if side is None:
            return g("Add", x, table[f"student.{name}.bias"])
        noise[name] = random.normal(0, 0.1, (1, side, side))
        x = g("Add", g("Add", x, noise[name][None]), table[f"student.{name}.bias"])
        return g("PReLU", x, 0.2)

    x = convolved("conv1", g("Tile", g("Broadcast", table["student.input.input"])), 4)
    for level in range(len(WIDTHS) - 1):
        x = g.idwt(g("Multiply", style(f"layers.{level}.up"), x))
        for role in ("conv1", "conv2"):
            x = convolved(f"layers.{level}.{role}", x, 8 << level)
    g.write(g.idwt(convolved(f"layers.{level}.to_img", x)), folder / "SynthesisNetwork.xml")
    return noise
