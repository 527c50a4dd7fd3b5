"""The tables that a study stores."""

import pyarrow as pa

_INT, _FLOAT, _TEXT = pa.int64(), pa.float64(), pa.string()
_SETTING = {"subject": _TEXT, "shift": _TEXT}

TRIALS = pa.schema(
    {
        **_SETTING,
        "repeat": _INT,
        "metric": _TEXT,
        "budget": _INT,
        "pool": _INT,
        "accuracy": _FLOAT,
        "mispredictions": _INT,
        "clusters": _INT,
        "estimation_error": _FLOAT,
        "retraining_1": _FLOAT,
        "retraining_2": _FLOAT,
        "retraining_outside": _FLOAT,
        "cpu_seconds": _FLOAT,
    }
)
PIPELINES = pa.schema(
    {
        **_SETTING,
        "features": _TEXT,
        "reducer": _TEXT,
        "clusterer": _TEXT,
        "clusters": _INT,
        "noise": _FLOAT,
        "silhouette": _FLOAT,
        "dbcv": _FLOAT,
    }
)
CLUSTER_CHECKS = pa.schema({**_SETTING, "size": _INT, "own": _FLOAT, "others": _FLOAT})
