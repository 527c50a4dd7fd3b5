"""Inputs, or a model's answers to them, that the user has stored with NumPy."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from detect_jax.core.errors import InputError, first_line

_NUMBERS = ("inputs", "outputs", "activations", "descriptors")


def holds_arrays(path: Path) -> bool:
    """True of an npy file, and of an npz file with `inputs` or `outputs`."""
    if not path.is_file():
        return False
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return bool({f"{name}.npy" for name in _NUMBERS} & set(archive.namelist()))
    with path.open("rb") as file:
        return file.read(6) == b"\x93NUMPY"


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Arrays with a row for each input. `names` is always among them."""
    try:
        content = np.load(path, allow_pickle=False)
        if isinstance(content, np.ndarray):
            arrays = {"inputs": content}
        else:
            with content:
                arrays = {k: content[k] for k in (*_NUMBERS, "names", "labels") if k in content}
        return _checked(arrays)
    except InputError as error:
        raise InputError(f"Cannot use {path}: {error}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path} ({first_line(error)}). Save plain arrays of numbers or text "
            "again, with numpy.savez."
        ) from error


def _checked(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    if not {"inputs", "outputs"} & arrays.keys():
        raise InputError("it has no `outputs`; store them beside the activations")
    counts = {name: len(x) if x.ndim else 0 for name, x in arrays.items()}
    if len(set(counts.values())) > 1 or not max(counts.values()):
        found = ", ".join(f"{count} {name}" for name, count in counts.items())
        raise InputError(f"it has {found}; give each array a row for every input")
    count = max(counts.values())
    for name in (name for name in _NUMBERS if name in arrays):
        array = arrays[name]
        if array.dtype.kind not in "biuf" or not array.size or not np.isfinite(array).all():
            raise InputError(f"its {name} are not all finite numbers; mend or remove those rows")
        arrays[name] = _as_inputs(array) if name == "inputs" else _as_rows(array)
    arrays["names"] = arrays.get("names", np.arange(count)).astype(str).ravel()
    if len(set(np.char.strip(arrays["names"]))) != count:
        raise InputError("its names repeat; give each input its own")
    if "labels" in arrays and arrays["labels"].size == count:
        arrays["labels"] = arrays["labels"].ravel()
    return arrays


def _as_rows(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), -1).astype(np.float32)


def _as_inputs(array: np.ndarray) -> np.ndarray:
    """Bytes stay only as pixels, which are later scaled. Signed integers may be tokens."""
    if array.dtype == np.uint8 and array.ndim == 4:
        return array
    array = array[:, None] if array.ndim == 1 else array
    return array.astype(np.int32 if array.dtype.kind == "i" else np.float32, copy=False)
