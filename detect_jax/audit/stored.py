"""Opens a finished DETECT run of any release as today's record. It changes nothing on disk."""

from typing import Any

import pyarrow as pa

from detect_jax.audit import version_1
from detect_jax.audit.record import GATE, Record
from detect_jax.core.store import RunStore
from detect_jax.suite import schema


def has_record(store: RunStore) -> bool:
    return (store.path / "features.parquet").exists()


def open_record(store: RunStore, summary: dict[str, Any] | None = None) -> Record:
    """`summary` stands in for one that is not yet written."""
    if summary is None and store.version_of("summary.json") == 1:
        return version_1.record_of(store)
    features = store.read_table("features").to_pylist()
    return Record(store.manifest(), summary or store.read_json("summary.json"), features)


def gate_of(store: RunStore) -> pa.Table:
    """The photos that nothing may train on, by their content."""
    if store.is_older():
        return version_1.gate_of(store)
    return _table(store, "gate", GATE)


def training_cases_of(store: RunStore) -> pa.Table:
    """Cases of the shortcuts that the replay does not use."""
    return _table(store, "training_cases", schema.SHORTCUT_CASES)


def _table(store: RunStore, name: str, columns: pa.Schema) -> pa.Table:
    exists = (store.path / f"{name}.parquet").exists()
    return store.read_table(name) if exists else columns.empty_table()
