"""A model behind a server that speaks the KServe v2 inference protocol."""

from typing import Any

import numpy as np

from detect_jax.core.errors import InputError, first_line, require_positive
from detect_jax.core.http_client import JsonClient
from detect_jax.systems import tensor_input
from detect_jax.systems.system import System, host_system

KEY_VARIABLE = "DETECT_JAX_MODEL_KEY"
_TYPES = {"FP32": np.float32, "FP16": np.float16, "FP64": np.float64, "UINT8": np.uint8}
_TYPES |= {"INT32": np.int32, "INT64": np.int64}


def served_system(
    url: str,
    output: str | None = None,
    batch_size: int = 16,
    timeout: float = 60.0,
    retries: int = 5,
    max_queries: int | None = None,
    **options: Any,
) -> System:
    require_positive("batch_size", batch_size)
    client = JsonClient(url.rstrip("/").removesuffix("/infer"), KEY_VARIABLE, timeout, retries)
    if "/v2/models/" not in client.url:
        raise InputError(f"{url} names no model; give http://HOST:PORT/v2/models/NAME.")
    model = _ServedModel(client, output, batch_size, max_queries)
    layout = options.get("layout", None if model.declared else "NCHW")
    preprocess = tensor_input.preprocess_for(model.shape, layout, url)
    return host_system(model, preprocess.updated(**options))


class _ServedModel:
    def __init__(
        self, client: JsonClient, output: str | None, batch_size: int, max_queries: int | None
    ) -> None:
        self._client, self._output, self._batch_size = client, output, batch_size
        self._max_queries, self._queries = max_queries, 0
        inputs = client.request("").get("inputs")
        self.declared = bool(inputs)
        try:
            # A server need not describe its model.
            (tensor,) = inputs or [{"name": "input", "datatype": "FP32", "shape": [-1] * 4}]
            self._name, self._type = tensor["name"], tensor["datatype"]
            self._dtype, self.shape = _TYPES[self._type], list(tensor["shape"])
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"{client.url} takes {str(inputs)[:200]}; serve it with one numeric input."
            ) from error

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return tensor_input.in_batches(self._infer, inputs, self.shape[0], self._batch_size)

    def _infer(self, inputs: np.ndarray) -> np.ndarray:
        self._queries += len(inputs)
        if self._max_queries is not None and self._queries > self._max_queries:
            raise InputError(
                f"The budget of {self._max_queries:,} queries to {self._client.url} is spent. "
                "Finished seeds are kept: run the same command again, perhaps with a higher "
                "max_queries."
            )
        data = tensor_input.as_type(np.nan_to_num(inputs), self._dtype).ravel().tolist()
        tensor = {"name": self._name, "shape": inputs.shape, "datatype": self._type, "data": data}
        reply = self._client.request("/infer", {"inputs": [tensor]})
        try:
            outputs = {str(each["name"]): each for each in reply["outputs"]}
            name = tensor_input.chosen_output(list(outputs), self._output, self._client.url)
            return np.array(outputs[name]["data"], np.float32).reshape(outputs[name]["shape"])
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"The reply of {self._client.url} holds no tensor of numbers "
                f"({first_line(error)}). Serve the model's logits by the KServe v2 protocol."
            ) from error
