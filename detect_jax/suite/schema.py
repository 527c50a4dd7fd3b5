"""The tables that a suite stores. docs/reference/formats.md describes the main columns."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_INT, _FLOAT, _TEXT, _FLAG = pa.int64(), pa.float64(), pa.string(), pa.bool_()

SEEDS = pa.schema(
    {
        "seed": _INT,
        "status": _TEXT,
        "output": _INT,
        "score": _FLOAT,
        "margin": _FLOAT,
        "prediction": _FLOAT,
        "label": _FLOAT,
        "image": _TEXT,
    }
)
CANDIDATES = pa.schema(
    {"seed": _INT, "channel": _INT, "sensitivity": _FLOAT, "unit": _FLOAT, "margin": _FLOAT}
)
ATTEMPTS = pa.schema({"seed": _INT, "channel": _INT, "outcome": _TEXT})
JUDGEMENTS = pa.schema({"image": _TEXT, "vote": _TEXT, "label": _FLOAT})
PROJECTIONS = pa.schema(
    {
        "seed": _INT,
        "name": _TEXT,
        "error": _FLOAT,
        "photo": _TEXT,
        "image": _TEXT,
        "styles": pa.list_(pa.float32()),
    }
)
COSTS = pa.schema({"stage": _TEXT, "queries": _INT, "seconds": _FLOAT, "not_finite": _INT})
CASES = pa.schema(
    {
        "seed": _INT,
        "layer": _TEXT,
        "channel": _INT,
        "layer_channel": _INT,
        "delta": _FLOAT,
        "oracle": _TEXT,
        "verdict": _TEXT,
        "vote": _TEXT,
        "score_before": _FLOAT,
        "score_after": _FLOAT,
        "effect": _FLOAT,
        "prediction_before": _FLOAT,
        "prediction_after": _FLOAT,
        "flipped": _FLAG,
        "label": _FLOAT,
        "wrong": _FLAG,
        "valid": _FLAG,
        "evaluations": _INT,
        "boundary_distance": _FLOAT,
        "ms_ssim": _FLOAT,
        "image_distance": _FLOAT,
        "image": _TEXT,
        "original": _TEXT,
        "judge_verdict": _TEXT,
        "judge_label": _FLOAT,
    }
)
SHORTCUT_CASES = pa.schema(
    [*CASES, ("feature", _INT), ("channels", pa.list_(_INT)), ("deltas", pa.list_(_FLOAT))]
)


def table(schema: pa.Schema, **columns: Any) -> pa.Table:
    """NaN is stored as null, a single value fills its column, and an absent column is null."""
    count = len(columns[schema.names[0]])

    def column(field: pa.Field) -> pa.Array:
        values = columns.get(field.name)
        if values is None or np.isscalar(values):
            values = [values] * count
        return pa.array(values, field.type, from_pandas=True)

    return pa.table(list(map(column, schema)), schema)


def with_columns(source: pa.Table, **columns: Any) -> pa.Table:
    for name, values in columns.items():
        field = source.schema.field(name)
        array = pa.array(values, field.type, from_pandas=True)
        source = source.set_column(source.schema.get_field_index(name), field, array)
    return source


def column(source: pa.Table, name: str) -> np.ndarray:
    """A column as NumPy, with NaN for null numbers."""
    return source[name].to_numpy(zero_copy_only=False)


def matrix(source: pa.Table, name: str) -> np.ndarray:
    """A column of equally long lists as [rows, length]."""
    values = source[name].combine_chunks().flatten().to_numpy(zero_copy_only=False)
    return values.reshape(len(source), -1) if len(source) else values.reshape(0, 0)


def cases_of(cases: pa.Table, oracle: str) -> pa.Table:
    """One oracle's cases, without those that a validator took for artefacts."""
    valid = pc.field("valid").is_null() | pc.field("valid")
    return cases.filter((pc.field("oracle") == oracle) & valid)
