"""Opens a weight file by its content, and says what it is when it is something else."""

import contextlib
import lzma
import pickle
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from detect_jax.checkpoints import inert_pickle, torch_file
from detect_jax.checkpoints.arrays import arrays_in, is_array
from detect_jax.core import limits
from detect_jax.core.errors import InputError, first_line
from detect_jax.models.weights import Weights

_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer, not the weights; run `git lfs pull`",
    b"/annex/objects": "a git-annex pointer, not the weights; run `git annex get`",
    b"<?xml": "XML, such as an OpenVINO graph, which we read only of MobileStyleGAN; give ONNX",
    b"<": "a web page, as a failed download leaves; download the file itself",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\x89png": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
}

PROGRAMS = {
    "onnx": "an ONNX graph",
    "torchscript": "a TorchScript program",
    "exported": "an exported program",
}

# Anything that a reader can trip over in a damaged or foreign file.
_DAMAGE = (
    *(pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, struct.error, EOFError),
    *(safetensors.SafetensorError, SyntaxError, ValueError, TypeError, LookupError, AttributeError),
    *(ArithmeticError, MemoryError, RuntimeError, OSError, lzma.LZMAError),
)


@contextlib.contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turns whatever goes wrong inside into one message about `path`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot load the {what} {path}: {str(error).rstrip('.')}.") from error
    except PermissionError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"Cannot load the {what} {path}: it is cut off, damaged or not a {what} "
            f"({type(error).__name__}: {first_line(error)}). Download or save it again."
        ) from error


def container_of(path: Path) -> str:
    """One of `PROGRAMS`, or "safetensors", "zip", "pickle", "keras", "keras_zip" or "shards"."""
    limits.require_size(path.stat().st_size, limits.CHECKPOINT_BYTES, "it")
    with path.open("rb") as file:
        head = file.read(256)
    if not head:
        raise InputError("it is empty; download or save it again")
    if path.name.endswith(".index.json"):
        return "shards"
    if head[4:8] == b"TFL3":
        raise InputError("it is a TensorFlow Lite model; convert it to ONNX, as by tf2onnx")
    if head[8:9] == b"{" and head[4:8] == bytes(4):
        return "safetensors"
    if head.startswith(b"\x89HDF"):
        return "keras"
    if head.startswith(b"PK"):
        return _zip_kind(path)
    if head.startswith(b"\x80"):
        return "pickle"
    if head.startswith(b"\x08"):  # the protobuf tag of ONNX's first field
        return "onnx"
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for start, description in _IMPOSTORS.items():
        if text.startswith(start):
            raise InputError(f"it is {description}")
    raise InputError("it is not a pickle, a torch.save file, safetensors or ONNX; check the path")


def kind_of(path: Path) -> str:
    with reading(path, "model"):
        return container_of(path) if path.is_file() else "folder"


def _zip_kind(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(each.file_size for each in archive.infolist())
        limits.require_expansion(unpacked, path, limits.WEIGHTS_EXPANSION)
        if {"config.json", "metadata.json"} <= set(archive.namelist()):
            return "keras_zip"
        names = {name.partition("/")[2] for name in archive.namelist()}
    if "constants.pkl" in names:
        return "torchscript"
    return "exported" if "archive_format" in names else "zip"


def read_container(path: Path, storages: torch_file.Storages | None = None) -> Any:
    """The file's content as plain data and inert records. `storages` gains PyTorch's."""
    container = container_of(path)
    if container in PROGRAMS:
        raise InputError(
            f"it is {PROGRAMS[container]}, whose layers cannot be edited; give a state_dict"
        )
    if container in ("keras", "keras_zip", "shards"):
        kind = "a table of shards" if container == "shards" else "a Keras file"
        raise InputError(f"it is {kind}; give a StyleGAN2 checkpoint")
    if container == "safetensors":
        return safetensors.numpy.load_file(path)
    if container == "zip":
        with zipfile.ZipFile(path) as archive:
            return torch_file.load_zipped(archive, storages)
    with path.open("rb") as file:
        content = inert_pickle.load(file)
        legacy = isinstance(content, int) and content == torch_file.LEGACY_MAGIC
        return torch_file.load_legacy(file, storages) if legacy else content


def state_dict_in(content: Any, anchor: str, keys: tuple[str, ...] = ()) -> Weights | None:
    """The table that holds the weight `anchor`, without wrapper prefixes such as `module.`.

    It is looked for under each of `keys`, under the usual wrapper keys, and at the top.
    """
    if not isinstance(content, Mapping):
        return None
    for table in (*(content.get(key) for key in (*keys, "state_dict", "model")), content):
        if not isinstance(table, Mapping):
            continue
        for name in table:
            if f".{name}".endswith(f".{anchor}") and is_array(table[name]):
                prefix = name.removesuffix(anchor)
                inside = {key: value for key, value in table.items() if str(key).startswith(prefix)}
                return {key.removeprefix(prefix): value for key, value in arrays_in(inside).items()}
    return None
