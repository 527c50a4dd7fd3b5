"""Turns the records of pickled NumPy arrays and PyTorch tensors into arrays."""

import io
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from detect_jax.checkpoints import inert_pickle, torch_file
from detect_jax.checkpoints.inert_pickle import is_record
from detect_jax.core.errors import InputError

_TENSORS = ("._rebuild_tensor", "._rebuild_tensor_v2")
_PARAMETERS = ("._rebuild_parameter", "._rebuild_parameter_with_state")
_NUMPY = ("multiarray._reconstruct", "multiarray.scalar", "numeric._frombuffer")


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_record(value, *_TENSORS, *_PARAMETERS, *_NUMPY)


def as_array(value: Any) -> np.ndarray:
    if is_record(value, *_PARAMETERS):
        return as_array(value.args[0])
    if is_record(value, *_TENSORS):
        return _tensor(*value.args[:4])
    if is_record(value, "multiarray._reconstruct"):
        _, shape, dtype, fortran, data = value.state
        return _numbers(data, dtype).reshape(shape, order="F" if fortran else "C")
    if is_record(value, "numeric._frombuffer"):
        data, dtype, shape, order, *axes = value.args
        if order == "K":  # contiguous once its axes are permuted
            return _numbers(data, dtype).reshape(shape).transpose(axes[0])
        return _numbers(data, dtype).reshape(shape, order=order)
    if is_record(value, "multiarray.scalar"):
        return _numbers(value.args[1], value.args[0]).reshape(())
    if isinstance(value, np.ndarray | int | float):
        return np.asarray(value)
    raise InputError(
        f"it holds a {getattr(value, 'name', type(value).__name__)} in place of numbers"
    )


def arrays_in(table: Mapping[Any, Any]) -> dict[str, np.ndarray]:
    return {str(name): as_array(value) for name, value in table.items() if is_array(value)}


def _bytes(value: Any) -> bytes:
    # Protocol 2 has no bytes type: it writes them as text to be encoded.
    if is_record(value, "_codecs.encode"):
        value = value.args[0]
    if is_record(value, ".bytes"):
        return b""
    return value.encode("latin1") if isinstance(value, str) else memoryview(value).tobytes()


def _numbers(data: Any, dtype: Any) -> np.ndarray:
    code = dtype.args[0]
    if not re.fullmatch(r"[fiub][1248]", code):
        raise InputError(f"it holds an array of type {code!r} in place of numbers")
    return np.frombuffer(_bytes(data), (">" if dtype.state[1] == ">" else "<") + code)


def _tensor(storage: Any, offset: int, shape: Any, strides: Any) -> np.ndarray:
    if is_record(storage, "._load_from_bytes"):
        nested = io.BytesIO(_bytes(storage.args[0]))
        if inert_pickle.load(nested) != torch_file.LEGACY_MAGIC:
            raise ValueError("a tensor lacks its header")
        storage = torch_file.load_legacy(nested)
    flat = np.frombuffer(storage.data, storage.dtype)
    if math.prod(shape) == 0:
        return np.zeros(shape, flat.dtype)
    last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    # as_strided checks nothing, so a view must be shown to stay inside its storage.
    if min(offset, *shape, *strides, 0) < 0 or last >= flat.size or math.prod(shape) > flat.size:
        raise ValueError("a tensor reaches outside its storage")
    steps = [step * flat.itemsize for step in strides]
    return np.lib.stride_tricks.as_strided(
        flat[offset:], shape, steps, writeable=flat.flags.writeable
    )
