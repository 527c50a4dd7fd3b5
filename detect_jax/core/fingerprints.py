"""Hashes that hold measurements, such as a served model's answers, and so may differ by noise."""

import functools
from collections.abc import Callable
from typing import Any, Self


class Fingerprint(str):
    """A `str` everywhere. Compare a stored one with it by `agrees`."""

    near: Callable[[str], bool]

    def __new__(cls, value: str, near: Callable[[str], bool]) -> Self:
        """`near` says whether a stored value that is not this one differs only by noise."""
        made = super().__new__(cls, value)
        made.near = functools.cache(near)
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def agrees(stored: Any, wanted: Any) -> bool:
    """Whether `stored` is `wanted`, up to noise. Either may be a list of hashes."""
    if isinstance(stored, list) and isinstance(wanted, list):
        return len(stored) == len(wanted) and all(map(agrees, stored, wanted))
    measured = isinstance(wanted, Fingerprint) and isinstance(stored, str)
    return stored == wanted or (measured and wanted.near(stored))
