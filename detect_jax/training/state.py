"""Training state: split off a module, spread over devices, and stored with Orbax."""

import dataclasses
import re
from pathlib import Path
from typing import Any, Generic, TypeVar

import jax
import numpy as np
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from detect_jax.checkpoints import containers, native
from detect_jax.core.errors import InputError
from detect_jax.models.weights import Module

State = TypeVar("State")
Parameters = dict[str, jax.Array]  # by the names of `weights_of`
History = list[dict[str, Any]]

# The first release stored the state of a validator or a VAE by position.
_POSITIONS = {"0": "parameters", "1:1": "adam"}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Frozen(Generic[Module]):
    """Everything of a module that is not trained. Call it with the rest to get the module."""

    graph: nnx.GraphDef[Module]
    fixed: nnx.State
    paths: tuple[tuple[Any, ...], ...] = dataclasses.field(metadata={"static": True})

    def __call__(self, parameters: Parameters) -> Module:
        flat = {path: nnx.Param(parameters[".".join(map(str, path))]) for path in self.paths}
        return nnx.merge(self.graph, nnx.from_flat_state(flat), self.fixed, copy=True)


def split(module: Module, trained: Any = nnx.Param) -> tuple[Frozen[Module], Parameters]:
    graph, state = nnx.split(module)
    parameters, fixed = nnx.split_state(state, trained, ...)
    flat = dict(nnx.to_flat_state(parameters))
    values = {".".join(map(str, path)): variable[...] for path, variable in flat.items()}
    return Frozen(graph, fixed, tuple(flat)), values


class DataParallel:
    """Weights on every local device and batches split among them; XLA adds the all-reduce."""

    def __init__(self, batch_size: int) -> None:
        devices = jax.local_devices()
        if batch_size % len(devices):
            raise InputError(
                f"batch_size is {batch_size}; make it a multiple of the {len(devices)} devices."
            )
        mesh = Mesh(np.array(devices), ("batch",))
        self.everywhere = NamedSharding(mesh, PartitionSpec())
        self.by_row = NamedSharding(mesh, PartitionSpec("batch"))

    def replicate(self, tree: State) -> State:
        return jax.device_put(tree, self.everywhere)

    def shard(self, batch: Any) -> Any:
        return jax.device_put(batch, self.by_row)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=":")


def save_state(path: Path, state: Any, history: History) -> None:
    arrays = {_name(at): np.asarray(leaf) for at, leaf in jax.tree.leaves_with_path(state)}
    native.save(path, arrays, {"kind": "training state", "history": history})


def restore_state(path: Path | None, fresh: State) -> tuple[State, History]:
    """The stored state and its history, or `fresh` and none."""
    if path is None or not native.exists(path):
        return fresh, []
    with containers.reading(path, "training state"):
        arrays, about = native.load(path, "training state")
        named = {re.sub("^(0|1:1)", lambda at: _POSITIONS[at[0]], k): v for k, v in arrays.items()}
        return jax.tree.map_with_path(lambda at, _: named[_name(at)], fresh), about["history"]
