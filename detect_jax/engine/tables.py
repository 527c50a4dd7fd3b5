"""Cuts rows into the fixed-shape tables that the programs take, and puts the results back."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from detect_jax.core.batches import one_ahead, pad_rows, slices


@dataclasses.dataclass(frozen=True)
class Table:
    """The rows for one call. Device d takes the d-th run of `len(rows) / devices` batches."""

    rows: np.ndarray  # [batches, batch] row numbers; padding repeats real rows
    real: np.ndarray  # [batches, batch], false for padding
    counts: np.ndarray  # [devices] batches that each device runs


def tables(groups: Sequence[np.ndarray], batch: int, length: int, devices: int) -> Iterator[Table]:
    """Batches each group of row numbers in order, with at most `length` batches per device."""
    batches = [group[part] for group in groups for part in slices(len(group), batch)]
    for part in slices(len(batches), length * devices):
        rows = np.full((devices, length, batch), batches[part.start][0])
        real = np.zeros(rows.shape, bool)
        # Dealt in turn, because neighbouring batches cost about the same.
        for turn, chosen in enumerate(batches[part]):
            rows[turn % devices, turn // devices] = pad_rows(chosen, batch)
            real[turn % devices, turn // devices, : len(chosen)] = True
        counts = real[:, :, 0].sum(axis=1, dtype=np.int32)
        yield Table(rows.reshape(-1, batch), real.reshape(-1, batch), counts)


def pipelined(
    calls: Iterable[Table], launch: Callable[[Table], Any]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields row numbers with their results, while the device already works on the next call."""
    for table, result in one_ahead((table, launch(table)) for table in calls):
        yield table.rows[table.real], np.asarray(result)[table.real.ravel()]


def in_row_order(parts: Iterable[tuple[np.ndarray, np.ndarray]], count: int) -> np.ndarray:
    joined = None
    for rows, values in parts:
        if joined is None:
            joined = np.empty((count, *values.shape[1:]), values.dtype)
        joined[rows] = values
    assert joined is not None
    return joined
