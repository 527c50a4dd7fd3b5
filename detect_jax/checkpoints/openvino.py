"""Reads OpenVINO's IR, an XML graph beside a file of weights, as plain data."""

import dataclasses
import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from detect_jax.core import limits
from detect_jax.core.errors import InputError, first_line

_TYPES = {"f32": "<f4", "f16": "<f2", "i64": "<i8", "i32": "<i4"}


@dataclasses.dataclass(eq=False, repr=False)
class Node:
    kind: str  # the operator, such as "Convolution"
    name: str
    attributes: dict[str, str]
    inputs: list["Node"] = dataclasses.field(default_factory=list)
    ports: list[int] = dataclasses.field(default_factory=list)  # which output of each input
    value: np.ndarray | None = None  # of a "Const"

    def numbers(self, attribute: str) -> tuple[int, ...]:
        return tuple(int(each) for each in self.attributes[attribute].split(",") if each.strip())


def read_graph(xml: Path) -> Node:
    """The node that gives the graph's one result. The weights lie beside `xml`, as `.bin`."""
    try:
        root = ElementTree.fromstring(limits.read_bytes(xml, limits.XML_BYTES))
    except ElementTree.ParseError as error:
        raise InputError(
            f"{xml.name} is cut off or damaged ({first_line(error)}); get it again"
        ) from error
    if not (file := xml.with_suffix(".bin")).is_file():
        raise InputError(f"{xml.name} lacks its weights; put {file.name} beside it")
    weights = limits.read_bytes(file, limits.CHECKPOINT_BYTES)
    nodes, outputs = {}, {}
    for layer in root.iterfind("layers/layer"):
        data, number = layer.find("data"), layer.attrib["id"]
        attributes = {} if data is None else data.attrib
        node = nodes[number] = Node(layer.attrib["type"], layer.get("name", ""), attributes)
        outputs[number] = [port.attrib["id"] for port in layer.iterfind("output/port")]
        if node.kind == "Const":
            node.value = _constant(node, weights, file.name)
    edges = [edge.attrib for edge in root.iterfind("edges/edge")]
    for edge in sorted(edges, key=lambda edge: int(edge["to-port"])):
        nodes[edge["to-layer"]].inputs.append(nodes[edge["from-layer"]])
        nodes[edge["to-layer"]].ports.append(outputs[edge["from-layer"]].index(edge["from-port"]))
    results = [node for node in nodes.values() if node.kind == "Result"]
    if len(results) != 1:
        raise InputError(f"{xml.name} has {len(results)} results; give a graph with one")
    return results[0].inputs[0]


def _constant(node: Node, weights: bytes, file: str) -> np.ndarray:
    """A view, so that a graph cannot ask for more memory than its weight file holds."""
    if (kind := node.attributes["element_type"]) not in _TYPES:
        raise InputError(f"{file} holds weights of type {kind!r}; give them as float32")
    shape, (offset,), dtype = node.numbers("shape"), node.numbers("offset"), np.dtype(_TYPES[kind])
    if min(offset, *shape, 0) < 0 or node.numbers("size") != (math.prod(shape) * dtype.itemsize,):
        raise ValueError(f"the constant {node.name!r} has a size that does not fit its shape")
    if (end := offset + node.numbers("size")[0]) > len(weights):
        raise InputError(
            f"{file} is cut off: it has {len(weights):,} bytes, and its graph reads up to "
            f"{end:,}. Get it again"
        )
    return np.frombuffer(weights, dtype, math.prod(shape), offset).reshape(shape)
