"""Finds the weights behind a loaded model."""

from typing import Any

from detect_jax.systems.loading import stored_at, stored_network
from detect_jax.systems.onnx.runtime import Runtime
from detect_jax.systems.onnx.translation import run_graph
from detect_jax.systems.system import System, device_part
from detect_jax.systems.torch_model import TorchModel
from detect_jax.systems.trainable.base import Network, Untrainable
from detect_jax.systems.trainable.flax_network import FlaxNetwork
from detect_jax.systems.trainable.onnx_network import OnnxNetwork
from detect_jax.systems.trainable.torch_network import TorchNetwork


def network_of(model: Any, system: System) -> Network:
    """`system` was loaded from `model`.

    Raises:
        Untrainable: With the reason.
    """
    part, file = device_part(system), stored_at(model)
    if isinstance(system._host, TorchModel):
        return TorchNetwork(system._host, file)
    if (module := part.module) is not None:
        return FlaxNetwork.of(module, stored_network(model))
    if file and getattr(part.model, "func", None) is run_graph:
        return OnnxNetwork.of(part.model, file)  # type: ignore[arg-type]
    if isinstance(system._host, Runtime):
        raise Untrainable("it is quantised, or for another reason runs only in onnxruntime")
    raise Untrainable("it is a server or a function, which shows no weights")
