"""Work that does not depend on the model, done once for all the runs of a sweep."""

import contextlib
import contextvars
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

_Made = TypeVar("_Made")
_made: contextvars.ContextVar[dict[Hashable, Any] | None] = contextvars.ContextVar(
    "shared", default=None
)


@contextlib.contextmanager
def sharing() -> Iterator[None]:
    token = _made.set({})
    try:
        yield
    finally:
        _made.reset(token)


def is_sharing() -> bool:
    return _made.get() is not None


def shared(key: Hashable, make: Callable[[], _Made]) -> _Made:
    """`make()`, or what an earlier run made. The `key` holds all that differs within a sweep."""
    if (made := _made.get()) is None:
        return make()
    if key not in made:
        made[key] = make()
    return made[key]
