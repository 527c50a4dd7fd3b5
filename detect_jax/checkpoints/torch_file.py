"""Reads what `torch.save` writes, zipped or legacy, without PyTorch."""

import dataclasses
import struct
import zipfile
from typing import IO, Any

import ml_dtypes
import numpy as np

from detect_jax.checkpoints import inert_pickle
from detect_jax.core.errors import InputError

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C

DTYPES: dict[str, Any] = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "BFloat16Storage": ml_dtypes.bfloat16,
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "UntypedStorage": "u1",
    "BoolStorage": "?",
}


@dataclasses.dataclass
class Storage:
    """The flat memory that tensors view."""

    dtype: np.dtype
    data: bytes | bytearray = b""
    place: str | int = 0  # of the data: a member of the archive, or an offset in a legacy file


class Storages(dict[str, Storage]):
    def find(self, identifier: tuple[Any, ...]) -> Storage:
        kind, key = identifier[1].name.rpartition(".")[2], identifier[2]
        if kind not in DTYPES:
            raise InputError(f"it holds tensors of type {kind}; save them as float32")
        return self.setdefault(key, Storage(np.dtype(DTYPES[kind])))


def load_zipped(archive: zipfile.ZipFile, storages: Storages | None = None) -> Any:
    """`storages` gains those that the content's tensors view."""
    tables = [name for name in archive.namelist() if name.endswith("/data.pkl")]
    if not tables:
        raise InputError("it is a zip archive that torch.save did not write; unpack it first")
    folder = tables[0].removesuffix("data.pkl")
    storages = Storages() if storages is None else storages
    with archive.open(tables[0]) as file:
        content = inert_pickle.load(file, storages.find)
    for key, storage in storages.items():
        storage.place = f"{folder}data/{key}"
        member = archive.getinfo(storage.place)
        with archive.open(member) as file:
            storage.data = file.read(member.file_size)  # a header may understate the size
    return content


def load_legacy(file: IO[bytes], storages: Storages | None = None) -> Any:
    """Reads the rest of a legacy file, whose first pickle (the magic number) has been read."""
    for _ in ("protocol version", "system information"):
        inert_pickle.load(file)
    storages = Storages() if storages is None else storages
    content = inert_pickle.load(file, storages.find)
    for key in inert_pickle.load(file):
        (count,) = struct.unpack("<q", file.read(8))
        size = count * storages[key].dtype.itemsize
        storages[key].place, storages[key].data = file.tell(), file.read(size)
        if len(storages[key].data) != size:
            raise EOFError("a tensor ends early")
    return content
