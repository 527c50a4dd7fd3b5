"""The image files inside Parquet files, by row."""

import collections
import contextlib
import io
import os
import tempfile
import threading
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from detect_jax.core import limits
from detect_jax.data import parquet_tables, pictures

_GROUP_BYTES, _HELD_BYTES = 2**25, 2**28  # in memory: of one row group, and of all


class Shard(NamedTuple):
    path: Path
    name: str  # within the data
    images: tuple[str, ...]  # the columns that hold them
    groups: tuple[int, ...]  # the rows in each row group
    footer: pq.FileMetaData


def read_shard(path: Path, name: str) -> Shard:
    with parquet_tables.opened(path) as file:
        images = tuple(field.name for field in file.schema_arrow if _holds_files(field.type))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        return Shard(path, name, images, tuple(group.num_rows for group in groups), file.metadata)


def _holds_files(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return (
        pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind)
    )


class _Group(NamedTuple):
    file: IO[bytes]
    ends: list[int]  # of each image in the file, after a 0


class ShardImages:
    """Parquet is read by the row group. Small ones are held a while, and large ones go to disk."""

    def __init__(self, shards: Sequence[Shard], column: str, names: Sequence[str]) -> None:
        self._column, self._names, self._lock = column, names, threading.Lock()
        self._groups = [(shard, at) for shard in shards for at in range(len(shard.groups))]
        self._starts = np.cumsum([0, *(shard.groups[at] for shard, at in self._groups)])
        self._held: collections.OrderedDict[int, _Group] = collections.OrderedDict()
        self._on_disk: dict[int, _Group] = {}
        self._disk: IO[bytes] | None = None
        self._held_bytes = 0

    def file(self, position: int) -> tuple[bytes, str]:
        """An image's content and name."""
        index = int(np.searchsorted(self._starts, position, "right")) - 1
        row = position - int(self._starts[index])
        with self._lock:
            file, ends = self._group(index)
            file.seek(ends[row])
            content = file.read(ends[row + 1] - ends[row])
        if not content:
            why = f"it has no bytes or over {limits.IMAGE_BYTES:,}, and a path is never followed"
            raise pictures.DamagedImage(self._names[position], why)
        return content, self._names[position]

    def sum(self, position: int) -> int:
        with contextlib.suppress(pictures.DamagedImage):
            return zlib.crc32(self.file(position)[0])
        return 0

    def _group(self, index: int) -> _Group:
        if index not in self._held and index not in self._on_disk:
            self._unpack(index)
        if index in self._on_disk:
            return self._on_disk[index]
        self._held.move_to_end(index)
        return self._held[index]

    def _unpack(self, index: int) -> None:
        file: IO[bytes] = io.BytesIO()
        ends = [0]
        for content in _contents(*self._groups[index], self._column):
            if file is not self._disk and ends[-1] + len(content) > _GROUP_BYTES:
                file, ends = self._moved_to_disk(file, ends)
            ends.append(ends[-1] + file.write(content))
        if file is self._disk:
            self._on_disk[index] = _Group(file, ends)
            return
        self._held[index], self._held_bytes = _Group(file, ends), self._held_bytes + ends[-1]
        while self._held_bytes > _HELD_BYTES:
            self._held_bytes -= self._held.popitem(last=False)[1].ends[-1]

    def _moved_to_disk(self, file: IO[bytes], ends: list[int]) -> _Group:
        """All large groups share one file, since a process may keep only so many open."""
        self._disk = self._disk or tempfile.TemporaryFile()  # noqa: SIM115 - lives with the data
        start = self._disk.seek(0, os.SEEK_END)
        file.seek(0)
        self._disk.write(file.read())
        return _Group(self._disk, [start + end for end in ends])


def _contents(shard: Shard, group: int, column: str) -> Iterator[bytes]:
    """Of each row; empty if it has none that may be read."""
    with parquet_tables.opened(shard.path, metadata=shard.footer) as file:
        is_struct = pa.types.is_struct(file.schema_arrow.field(column).type)
        leaves, size = [f"{column}.bytes" if is_struct else column], shard.path.stat().st_size
        at_once = parquet_tables.rows_at_once(
            parquet_tables.chunks_of(shard.footer, [group], leaves)
        )
        rows = unpacked = 0
        for batch in file.iter_batches(at_once, [group], leaves, use_threads=False):
            array = batch.column(0).flatten()[0] if is_struct else batch.column(0)
            for content in array.to_pylist():
                rows, unpacked = rows + 1, unpacked + len(content or b"")
                parquet_tables.require_unpacked(unpacked, size, shard.path)
                yield content if content and len(content) <= limits.IMAGE_BYTES else b""
        if rows != shard.groups[group]:
            raise OSError("it has other rows than it states")
