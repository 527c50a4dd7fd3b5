"""A finished run as a set of labelled tests, which needs no generator or judge."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detect_jax.core.errors import InputError
from detect_jax.core.files import PathLike, existing_path
from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.suite.schema import cases_of, column

_PIXELS_AT_ONCE = 2**22


@dataclasses.dataclass(frozen=True)
class Suite:
    store: RunStore
    config: dict[str, Any]  # of the run that made it
    cases: pa.Table  # only those whose label is sure
    unlabelled: int
    shortcut_cases: pa.Table  # pairs in which only a spurious feature differs, with a sure label
    is_audited: bool  # whether those come from features' verdicts, and not from single votes

    @classmethod
    def open(cls, path: PathLike) -> "Suite":
        store = RunStore(existing_path(path, "suite"))
        config = store.manifest()["config"]
        if not (store.path / "cases.parquet").exists():
            raise InputError(
                f"{store.path} holds no cases.parquet. Give the work directory of a finished run; "
                "those of a sweep are under runs/."
            )
        cases = store.read_table("cases")
        labelled = cases.filter(pc.field("label").is_valid())
        if is_audited := (store.path / "shortcut_cases.parquet").exists():
            shown = store.read_table("shortcut_cases")
        else:
            shown = cases_of(cases, "confidence")
        if not (len(labelled) or is_audited):
            raise InputError(
                f"None of the {len(cases)} cases in {store.path} has a sure label. Make the suite "
                "with a judge or labelled photos, or label its cases with configs/review.py."
            )
        shown = shown.filter(pc.field("label").is_valid() & (pc.field("verdict") == "spurious"))
        return cls(store, config, labelled, len(cases) - len(labelled), shown, is_audited)

    def paths(self, cases: pa.Table, key: str = "image") -> list[Path]:
        return [self.store.inside(name) for name in cases[key].to_pylist()]

    def batches(self, cases: pa.Table, key: str = "image") -> Iterator[np.ndarray]:
        """The cases' images [n, h, w, c] in [0, 1], in order.

        Photos and a generator's images may differ in size, and then get batches of their own.
        """
        for shape, alike in itertools.groupby(map(png.read, self.paths(cases, key)), np.shape):
            size = max(_PIXELS_AT_ONCE // (shape[0] * shape[1]), 1)
            while batch := list(itertools.islice(alike, size)):
                yield np.stack(batch)

    @property
    def labels(self) -> np.ndarray:
        return column(self.cases, "label")
