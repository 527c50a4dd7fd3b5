"""A finished run, opened from Python."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from detect_jax import registry
from detect_jax.audit.record import FEATURES
from detect_jax.audit.stored import has_record, open_record
from detect_jax.core.errors import InputError
from detect_jax.core.files import PathLike, existing_path
from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.report.html import rendered
from detect_jax.report.pictures import Pictures
from detect_jax.suite.schema import CASES

_FEATURES_SHOWN = 4


class Finding(dict[str, Any]):
    """As `summary.json` has it. Its keys can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Run:
    """A finished run, from `load_run`. A notebook shows its finding and its top features.

    Example:
        >>> run = dj.load_run("out")
        >>> run.path.name, run.summary["seeds"]["total"] > 0
        ('out', True)
        >>> run.finding["level"] in ("shortcut", "sound", "unsure", "unjudged")
        True
        >>> "name" in run.image_scores.column_names
        True
        >>> names = run.features["description"].to_pylist()
        >>> errors = run.cases.filter(run.cases["wrong"])
    """

    def __init__(self, store: RunStore) -> None:
        self._store, self._experiment = store, store.manifest()["config"]["experiment"]
        self._summary = store.read_json("summary.json")
        if self._experiment == "faces":  # it trains a model, and its child tests that
            self._tested = RunStore(store.inside(f"runs/{self._summary['classifier']}"))
        else:
            self._tested = store

    @property
    def path(self) -> Path:
        """The work directory."""
        return self._store.path

    @property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        return self._summary

    @functools.cached_property
    def finding(self) -> Finding:
        """Its `level`, `headline`, `details` and `cautions`. Only DETECT's can be judged."""
        if "finding" in self._summary:
            return Finding(self._summary["finding"])
        if has_record(self._tested):
            return Finding(open_record(self._tested).summary["finding"])
        said = registry.closing_lines(self._experiment, self.path)
        headline, *details = (" ".join(line.split()) for line in said if line.strip())
        return Finding(level="unjudged", headline=headline, details=details, cautions=[])

    @functools.cached_property
    def features(self) -> pa.Table:
        """The rows of `features.parquet`. Only DETECT has any."""
        rows = open_record(self._tested).features if has_record(self._tested) else []
        return pa.Table.from_pylist(rows, FEATURES)

    @functools.cached_property
    def image_scores(self) -> pa.Table:
        """A row for each photo that the audit read, with `feature_N` for row N of `features`."""
        return self._table("image_scores", pa.schema({"name": pa.string()}))

    @functools.cached_property
    def cases(self) -> pa.Table:
        """The rows of `cases.parquet`. Only generators of tests have any."""
        return self._table("cases", CASES)

    def images(self, case: int | Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """A case's original and its edited image, each [h, w, c] in [0, 1].

        Args:
            case: A row of `cases`, or its number.

        Example:
            >>> original, edited = dj.load_run("out").images(0)
            >>> original.shape == edited.shape, bool((original != edited).any())
            (True, True)
        """
        count = len(self.cases)
        if isinstance(case, Mapping):
            row = case
        elif isinstance(case, int | np.integer) and -count <= case < count:
            row = self.cases.slice(case % count, 1).to_pylist()[0]
        else:
            raise InputError(
                f"There is no case {case!r}: {self.path} has {count:,}. Give a row's number, or a "
                "row of run.cases.to_pylist()."
            )
        original, edited = (self._tested.inside(row[key]) for key in ("original", "image"))
        return png.read(original), png.read(edited)

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.finding['headline']}>"

    def _repr_html_(self) -> str:
        features = [row for row in self.features.to_pylist() if row["frames"]][:_FEATURES_SHOWN]
        return rendered(
            "notebook.html", run=self, features=features, pictures=Pictures(self._tested)
        )

    def _has(self, table: str) -> bool:
        return (self._tested.path / f"{table}.parquet").exists()

    def _table(self, name: str, columns: pa.Schema) -> pa.Table:
        return self._tested.read_table(name) if self._has(name) else columns.empty_table()


def load_run(path: PathLike) -> Run:
    """Opens any finished run. It loads no model, runs nothing from it and changes nothing in it.

    Args:
        path: The run's work directory.

    Example:
        >>> run = dj.load_run("out")
        >>> headline = run.finding["headline"]
        >>> {"seed", "verdict", "label", "image"} <= set(run.cases.column_names)
        True
    """
    return Run(RunStore(existing_path(path, "run")))
