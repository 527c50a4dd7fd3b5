"""A judge's answers on disk, one file each, so that none is paid for twice."""

import hashlib
from pathlib import Path
from typing import Any

from detect_jax.core import files

FORMAT_VERSION = 1
FOLDER = "judge_cache"
_COUNTED = ("input_tokens", "output_tokens", "seconds")


class AnswerCache:
    def __init__(self, workdir: Path) -> None:
        self._folder = workdir / FOLDER

    def __len__(self) -> int:
        return len(self._paths())

    def get(self, question: bytes) -> Any:
        """The stored answer, or None."""
        path = self._path(question)
        return files.read_versioned_json(path, FORMAT_VERSION)["answer"] if path.exists() else None

    def put(self, question: bytes, answer: Any, **usage: float) -> None:
        entry = {"format_version": FORMAT_VERSION, "answer": answer, **usage}
        files.write_json(self._path(question), entry)

    def usage(self, input_price: float = 0, output_price: float = 0) -> dict[str, Any]:
        """The totals of all stored calls. Prices are for a million tokens."""
        totals = dict.fromkeys(("calls", *_COUNTED), 0)
        for path in self._paths():
            entry = {**files.read_versioned_json(path, FORMAT_VERSION), "calls": 1}
            totals = {name: total + entry.get(name, 0) for name, total in totals.items()}
        cost = (totals["input_tokens"] * input_price + totals["output_tokens"] * output_price) / 1e6
        latency = totals["seconds"] / totals["calls"] if totals["calls"] else None
        return {**totals, "cost": cost, "mean_latency": latency}

    def _paths(self) -> list[Path]:
        return list(self._folder.glob("*/[!.]*.json"))

    def _path(self, question: bytes) -> Path:
        key = hashlib.sha256(question).hexdigest()
        return self._folder / key[:2] / f"{key}.json"
