"""A data set is images that are read one at a time, and perhaps their labels."""

import dataclasses
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from detect_jax.core.errors import InputError, suggestion


class Labels(NamedTuple):
    """Class indices [n] with the classes' names, or 0/1 attributes [n, k] with theirs."""

    values: np.ndarray
    names: tuple[str, ...]

    @property
    def are_attributes(self) -> bool:
        return self.values.ndim == 2


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Only labels and positions are held in memory, never the pixels."""

    read: Callable[[int], np.ndarray]  # position in the source to uint8 [h, w, 1 or 3]
    positions: np.ndarray
    labels: Labels | None = None
    file_names: Sequence[str] = ()  # by position in the source

    def __len__(self) -> int:
        return len(self.positions)

    def picture(self, index: int) -> np.ndarray:
        return self.read(int(self.positions[index]))

    def name(self, index: int) -> str:
        position = int(self.positions[index])
        return self.file_names[position] if self.file_names else f"image {position}"

    def subset(self, indices: np.ndarray) -> "Dataset":
        labels = self.labels and self.labels._replace(values=self.labels.values[indices])
        return dataclasses.replace(self, positions=self.positions[indices], labels=labels)

    def split(self, share: float) -> tuple["Dataset", "Dataset"]:
        """The rest, and a random `share` that is the same every time."""
        order = fixed_order(len(self))
        count = int(np.clip(round(share * len(order)), 1, len(order) - 1))
        return self.subset(order[count:]), self.subset(order[:count])

    def with_classes(self, wanted: Sequence[str]) -> "Dataset":
        """Only these classes, numbered in the order given."""
        if self.labels is None or self.labels.are_attributes:
            raise InputError("data.classes picks classes, but the data have none; leave it out.")
        order = [index_of(name, self.labels.names, "class") for name in wanted]
        kept = self.subset(np.flatnonzero(np.isin(self.labels.values, order)))
        renumbered = np.full(len(self.labels.names), -1)
        renumbered[order] = np.arange(len(order))
        assert kept.labels is not None
        names = tuple(self.labels.names[index] for index in order)
        return dataclasses.replace(kept, labels=Labels(renumbered[kept.labels.values], names))


def class_labels(values: Sequence[object] | np.ndarray) -> Labels:
    """Numbers the classes in sorted order. Names that differ only in how they are typed are one."""
    texts = [str(value).strip() for value in values]
    key_of = {
        t: unicodedata.normalize("NFKC", t).casefold().rstrip(".") for t in dict.fromkeys(texts)
    }
    spelling = {key: text for text, key in reversed(key_of.items())}
    numeric = all(key.removeprefix("-").isdecimal() for key in spelling)
    keys = sorted(spelling, key=int) if numeric else sorted(spelling)
    index = {key: number for number, key in enumerate(keys)}
    numbers = np.array([index[key_of[text]] for text in texts], np.int32)
    return Labels(numbers, tuple(spelling[key] for key in keys))


def index_of(name: str, names: Sequence[str], what: str) -> int:
    def plain(text: str) -> str:
        return " ".join(text.casefold().replace("_", " ").replace("-", " ").split())

    known = list(map(plain, names))
    if plain(name) not in known:
        listed = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
        raise InputError(f"There is no {what} {name!r}; use {listed}.{suggestion(name, names)}")
    return known.index(plain(name))


def fixed_order(count: int) -> np.ndarray:
    """A shuffle that never changes, since a data set is often sorted by class."""
    return np.random.RandomState(0).permutation(count)
