"""Copies a weight file with other numbers in its arrays. A pickle in it is copied, never run."""

import logging
import shutil
import struct
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from detect_jax.checkpoints import containers, torch_file, torch_writer
from detect_jax.core import files
from detect_jax.models.weights import Weights

_ALIGNMENT = 64  # of a member's data, for `torch.load(mmap=True)`
_HEADER_BYTES = 34  # of a member, with those that open its padding

logger = logging.getLogger(__name__)


def rewrite(source: Path, target: Path, arrays_of: Callable[[Any], Weights], new: Weights) -> None:
    """
    Args:
        arrays_of: From the file's content to the arrays that are to be replaced, as views.
        new: By the same names.
    """
    storages, kind = torch_file.Storages(), containers.container_of(source)
    content = containers.read_container(source, storages)
    for storage in storages.values():
        storage.data = bytearray(storage.data)  # which makes the views writeable
    views = arrays_of(content)
    with files.atomic(target) as scratch:
        if not all(view.flags.writeable for view in views.values()):
            logger.warning(
                "%s holds its numbers within a pickle, so %s is a bare state dict. A file of "
                "torch.save's comes back as it came.",
                *(source, target.name),
            )
            torch_writer.save({name: new[name] for name in views}, scratch)
            return
        for name, view in views.items():
            view[...] = new[name]
        if kind == "safetensors":
            with safetensors.safe_open(source, "numpy") as stored:
                safetensors.numpy.save_file(content, scratch, stored.metadata())
        elif kind == "zip":
            rewrite_archive(source, scratch, {str(x.place): x.data for x in storages.values()})
        else:
            with shutil.copyfile(source, scratch).open("rb+") as file:
                for storage in storages.values():
                    file.seek(int(storage.place))
                    file.write(storage.data)


def rewrite_archive(source: Path, target: Path, members: Mapping[str, bytes | bytearray]) -> None:
    """A copy of a zip archive with these members replaced."""
    with (
        zipfile.ZipFile(source) as old,
        target.open("wb") as file,
        zipfile.ZipFile(file, "w") as new,
    ):
        for name in old.namelist():
            member = zipfile.ZipInfo(name)
            spare = -(file.tell() + _HEADER_BYTES + len(name.encode())) % _ALIGNMENT
            member.extra = b"FB" + struct.pack("<H", spare) + bytes(spare)
            new.writestr(member, members[name] if name in members else old.read(name))
