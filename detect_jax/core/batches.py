"""Fixed-size batches, so that the number of items never causes a compilation."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

_Item = TypeVar("_Item")


def pad_rows(array: np.ndarray, rows: int) -> np.ndarray:
    """Repeats the last row up to `rows`. Real rows, unlike zeros, are always valid input."""
    missing = rows - len(array)
    return np.concatenate([array, np.repeat(array[-1:], missing, axis=0)]) if missing else array


def slices(count: int, size: int) -> Iterator[slice]:
    for start in range(0, count, size):
        yield slice(start, min(start + size, count))


def one_ahead(launched: Iterable[_Item]) -> Iterator[_Item]:
    """Hands each item on only once the next has been started."""
    waiting: list[_Item] = []
    for item in launched:
        waiting.append(item)
        if len(waiting) > 1:
            yield waiting.pop(0)
    yield from waiting


def map_in_batches(function: Callable[..., Any], size: int, *arrays: Any, streams: int = 1) -> Any:
    """Calls `function` on exactly `size` rows at a time and joins its pytree of results.

    Args:
        streams: Threads that each keep a batch under way.
    """
    hosted = [np.asarray(array) for array in arrays]
    count = len(hosted[0])
    if count == 0:
        hosted = [np.zeros((1, *array.shape[1:]), array.dtype) for array in hosted]

    def launch(rows: slice) -> Any:
        return function(*(pad_rows(array[rows], size) for array in hosted))

    batches = list(slices(len(hosted[0]), size))
    if streams == 1 or len(batches) == 1:
        parts = list(map(jax.device_get, one_ahead(map(launch, batches))))
    else:
        first = launch(batches[0])  # which compiles, in the caller's thread
        with ThreadPoolExecutor(streams) as pool:
            others = pool.map(lambda rows: jax.device_get(launch(rows)), batches[1:])
            parts = [jax.device_get(first), *others]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *parts)


def images_per_batch(shape: tuple[int, ...], most: int = 64) -> int:
    """How many [h, w, ...] images fill the device, without much padding to pay for."""
    pixels = 2**16 if jax.default_backend() == "cpu" else 2**21
    return int(np.clip(pixels // (shape[0] * shape[1]), 1, most))
