"""Reads the next part of the data while the device works on this one."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Part = TypeVar("_Part")


@contextlib.contextmanager
def prefetching(read: Callable[[int], _Part], count: int) -> Iterator[Callable[[int], _Part]]:
    """Yields `read` for the parts from 0 to `count`. They may come in any order."""
    started: dict[int, Future[_Part]] = {}

    def start(part: int) -> Future[_Part]:
        return started.get(part) or pool.submit(contextvars.copy_context().run, read, part)

    def take(part: int) -> _Part:
        wanted = start(part)
        started.clear()
        if part + 1 < count:
            started[part + 1] = start(part + 1)
        return wanted.result()

    with ThreadPoolExecutor(1) as pool:
        yield take
