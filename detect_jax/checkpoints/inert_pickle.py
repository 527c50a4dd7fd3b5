"""Reads a pickle as plain data.

No name in the file is ever imported. Each stands for a `Record` class that only notes the
arguments and state that it is given, so there is no function for a hostile file to reach.
"""

import pickle
from collections.abc import Callable, Iterable
from typing import IO, Any

from detect_jax.checkpoints.pickle_size import require_modest


class Record(dict[Any, Any]):
    """What a pickle asked to build. It is a dict so that dict subclasses keep their items."""

    name = ""  # "module.attribute"
    args: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *args: Any, **kwargs: Any) -> "Record":
        record = super().__new__(cls)
        record.args = args
        return record

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # Python 2 wrote an OrderedDict's items as its argument.
        if self.name == "collections.OrderedDict" and args:
            self.update(args[0])

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def extend(self, items: Iterable[Any]) -> None:
        self.args = (*self.args, *items)


def is_record(value: Any, *endings: str) -> bool:
    """Whether `value` was built by a name with one of these endings."""
    return isinstance(value, Record) and value.name.endswith(endings)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Record]:
        return type("Record", (Record,), {"name": f"{module}.{name}"})


def load(file: IO[bytes], persistent_load: Callable[[Any], Any] | None = None) -> Any:
    require_modest(file)
    unpickler = _Unpickler(file, encoding="latin1")
    if persistent_load is not None:
        unpickler.persistent_load = persistent_load  # type: ignore[method-assign]
    return unpickler.load()
