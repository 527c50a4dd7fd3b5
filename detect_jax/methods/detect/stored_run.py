"""A finished DETECT run, read back from its work directory."""

import dataclasses
from typing import Any

from detect_jax.core.store import RunStore

Row = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class StoredRun:
    manifest: dict[str, Any]
    summary: dict[str, Any]
    features: list[Row]

    @classmethod
    def open(cls, store: RunStore) -> "StoredRun":
        features = store.read_table("features").to_pylist()
        return cls(store.manifest(), store.read_json("summary.json"), features)

    @property
    def judged(self) -> bool:
        return self.manifest["resolved"]["judge"] != "none" or self.summary["corrections"] > 0

    def used(self, oracle: str) -> bool:
        return self.manifest["resolved"]["oracles"] in ("both", oracle)

    def features_with(self, verdict: str) -> list[Row]:
        return [feature for feature in self.features if feature["verdict"] == verdict]
