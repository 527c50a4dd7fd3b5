"""Writes a state dict that `torch.load` reads with `weights_only=True`, without PyTorch."""

import pickle
import pickletools
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from detect_jax.checkpoints.torch_file import DTYPES


def save(arrays: dict[str, np.ndarray], path: Path) -> None:
    # Python's pickler writes only names that it can import, so the opcodes are laid down here.
    items = [
        _plain(name) + _tensor(str(key), array) for key, (name, array) in enumerate(arrays.items())
    ]
    table = b"".join([pickle.PROTO, b"\x02", pickle.EMPTY_DICT, pickle.MARK, *items])
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", table + pickle.SETITEMS + pickle.STOP)
        archive.writestr("archive/byteorder", "little")
        for key, array in enumerate(arrays.values()):
            archive.writestr(f"archive/data/{key}", array.tobytes())
        archive.writestr("archive/version", "3\n")


def _tensor(key: str, array: np.ndarray) -> bytes:
    kind = next(name for name, dtype in DTYPES.items() if array.dtype == dtype)
    strides = tuple(int(np.prod(array.shape[axis + 1 :])) for axis in range(array.ndim))
    storage = _tuple(
        _plain("storage"), _name("torch", kind), *map(_plain, (key, "cpu", array.size))
    )
    hooks = _name("collections", "OrderedDict") + pickle.EMPTY_TUPLE + pickle.REDUCE
    view = map(_plain, (0, array.shape, strides, False))
    arguments = _tuple(storage + pickle.BINPERSID, *view, hooks)
    return _name("torch._utils", "_rebuild_tensor_v2") + arguments + pickle.REDUCE


def _plain(value: Any) -> bytes:
    """The opcodes of a plain value, without the protocol before them and the stop after."""
    return pickletools.optimize(pickle.dumps(value, protocol=2))[2:-1]


def _name(module: str, attribute: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{attribute}\n".encode()


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE
