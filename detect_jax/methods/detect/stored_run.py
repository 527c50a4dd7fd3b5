"""A finished DETECT run, read back from its work directory."""

import dataclasses
from pathlib import PurePath
from typing import Any

from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import make_task
from detect_jax.core.tasks import Task

Row = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class StoredRun:
    store: RunStore
    manifest: dict[str, Any]
    summary: dict[str, Any]
    features: list[Row]

    @classmethod
    def open(cls, store: RunStore) -> "StoredRun":
        features = store.read_table("features").to_pylist()
        return cls(store, store.manifest(), store.read_json("summary.json"), features)

    @property
    def task(self) -> Task:
        return make_task(**self.manifest["config"]["task"])

    @property
    def model_name(self) -> str:
        return PurePath(self.manifest["config"]["system"]["model"]).name

    @property
    def judged(self) -> bool:
        return self.manifest["resolved"]["judge"] != "none" or self.summary["corrections"] > 0

    def used(self, oracle: str) -> bool:
        return self.manifest["resolved"]["oracles"] in ("both", oracle)

    def features_with(self, verdict: str) -> list[Row]:
        return [feature for feature in self.features if feature["verdict"] == verdict]
