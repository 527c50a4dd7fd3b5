"""Reads an ONNX file, and finds the files beside it that hold its weights."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

from detect_jax.checkpoints import containers
from detect_jax.core import limits
from detect_jax.core.errors import InputError
from detect_jax.core.files import file_hash

GRAPH_BYTES = 2**31  # protobuf's own limit
NODES = 200_000
_HALF_FLOATS = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)


@dataclasses.dataclass(frozen=True)
class OnnxFile:
    """
    Attributes:
        model: Without its external data.
        nodes: Of the graph, its subgraphs and its functions.
        data_files: By the names that the graph knows them by.
        has_half_floats: Whether any of its tensors is float16 or bfloat16.
    """

    path: Path
    model: onnx.ModelProto
    nodes: list[onnx.NodeProto]
    data_files: dict[str, Path]
    has_half_floats: bool = False

    @property
    def metadata(self) -> dict[str, str]:
        return {entry.key: entry.value for entry in self.model.metadata_props}

    def array(self, tensor: onnx.TensorProto) -> np.ndarray:
        if tensor.data_location != tensor.EXTERNAL:
            return onnx.numpy_helper.to_array(tensor)
        place, shape = _place(tensor), tuple(tensor.dims)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        file, offset = self.data_files[place["location"]], int(place.get("offset", 0))
        return np.fromfile(file, dtype, math.prod(shape), offset=offset).reshape(shape)


def read_onnx(path: Path) -> OnnxFile:
    with containers.reading(path, "model"):
        try:
            model = onnx.ModelProto.FromString(limits.read_bytes(path, GRAPH_BYTES))
        except DecodeError as error:
            raise ValueError(error) from error
        nodes, tensors = [], []
        for part in _parts(model):
            if isinstance(part, onnx.NodeProto):
                nodes.append(part)
            elif isinstance(part, onnx.TensorProto | onnx.SparseTensorProto):
                tensors.append(part)
            if len(nodes) > NODES:
                raise InputError(f"it has more than {NODES:,} nodes; check the file")
        _require_few_nodes(model)
        data_files = _data_files(path, tensors)
        stored = sum(file.stat().st_size for file in {path, *data_files.values()})
        limits.require_size(stored, limits.CHECKPOINT_BYTES, "it")
        values = sum(abs(math.prod(tensor.dims)) for tensor in tensors)
        if values > max(limits.ANY_EXPANSION_BYTES // 4, limits.WEIGHTS_EXPANSION * stored):
            raise InputError(f"it declares {values:,} weights in {stored:,} bytes; export it again")
    types = {tensor.data_type for tensor in tensors if isinstance(tensor, onnx.TensorProto)}
    return OnnxFile(path, model, nodes, data_files, not types.isdisjoint(_HALF_FLOATS))


def onnx_fingerprint(path: Path, data_files: dict[str, Path]) -> str:
    graph = file_hash(path)
    if not data_files:
        return graph
    hashes = [graph, *(file_hash(data_files[name]) for name in sorted(data_files))]
    return hashlib.sha256("".join(hashes).encode()).hexdigest()


def _parts(message: Message) -> Iterator[Message]:
    """Every message within. onnx's own search misses sparse tensors and some of a function's."""
    yield message
    if isinstance(message, onnx.TensorProto | onnx.ValueInfoProto):
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if isinstance(value, Message) else value:
                yield from _parts(child)


def _require_few_nodes(model: onnx.ModelProto) -> None:
    """Once each call of a function is replaced by its body."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}

    def count(nodes: Iterable[onnx.NodeProto]) -> int:
        return sum(
            size_of((node.domain, node.op_type, node.overload))
            + sum(count(attribute.g.node) for attribute in node.attribute)
            for node in nodes
        )

    @functools.cache
    def size_of(key: tuple[str, str, str]) -> int:
        return 1 + count(functions[key].node) if key in functions else 1

    try:
        size = count(model.graph.node)
    except RecursionError:
        raise InputError("its functions call themselves; export it again") from None
    if size > NODES:
        raise InputError(f"its functions unfold to {size:,} nodes, and the limit is {NODES:,}")


def _place(tensor: onnx.TensorProto) -> dict[str, str]:
    return {"location": ""} | {entry.key: entry.value for entry in tensor.external_data}


def _data_files(path: Path, tensors: list[Any]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for tensor in tensors:
        if isinstance(tensor, onnx.TensorProto) and tensor.data_location == tensor.EXTERNAL:
            name = (place := _place(tensor))["location"]
            if name not in found:
                found[name] = _beside(path, name)
            end = int(place.get("offset", 0)) + int(place.get("length", 0))
            if end > found[name].stat().st_size:
                raise InputError(f"its weights in {name!r} are cut off; copy that file again")
    return found


def _beside(path: Path, name: str) -> Path:
    # In a hub's cache, the graph and its data are both links into one other folder.
    folders = (path.parent.resolve(), path.resolve().parent)
    file = (path.parent / name).resolve()
    climbs = Path(name).is_absolute() or ".." in Path(name).parts
    if climbs or not any(map(file.is_relative_to, folders)):
        raise InputError(
            f"it keeps weights in {name!r}, which lies outside its folder; save it with its "
            "weights beside it"
        )
    if not file.is_file():
        raise InputError(f"it keeps weights in {name!r}, which is missing; copy that beside it")
    return file
