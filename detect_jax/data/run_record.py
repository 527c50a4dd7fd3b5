"""What a run remembers of its data, so that a later attempt reads them as the first did."""

import contextlib
import contextvars
import dataclasses
import hashlib
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from detect_jax.core import files, hosts
from detect_jax.core.store import RunStore

FOLDER = "left_out"

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """Outside a run there is no store, and nothing is remembered."""

    store: RunStore | None = None
    resumes: bool = False

    def damaged(self, source: Path) -> dict[str, dict[str, Any]]:
        """By name, the `size` and `sum` that the damaged files of `source` had."""
        if not (self.store and self.resumes):
            return {}
        paths = self.store.path.glob(f"{FOLDER}/damaged-{_tag(source.resolve())}-*.json")
        entries = [self.store.read_json(f"{FOLDER}/{path.name}") for path in paths]
        return {entry["name"]: entry for entry in entries}

    def keep_damaged(self, source: Path, name: str, **about: Any) -> None:
        """A file each, since threads and hosts find them at the same time."""
        if self.store:
            path = f"{FOLDER}/damaged-{_tag(source.resolve())}-{_tag(name)}.json"
            self.store.write_json(path, {"name": name, **about})

    def keep_list(self, title: str, names: Sequence[str]) -> Path | None:
        if not self.store:
            return None
        path = self.store.path / FOLDER / f"list-{_tag(title)}.txt"
        files.write_text(path, "\n".join([title, *names, ""]))
        return path


_current: contextvars.ContextVar[RunRecord] = contextvars.ContextVar("run_record")


def current() -> RunRecord:
    return _current.get(RunRecord())


@contextlib.contextmanager
def recording(store: RunStore) -> Iterator[None]:
    """Around a run, whose lock is held."""

    def damaged() -> list[Path]:
        return list(store.path.glob(f"{FOLDER}/damaged-*.json"))

    if not (resumes := store.has_results()) and hosts.is_leader():
        for stale in damaged():
            stale.unlink()
    token = _current.set(RunRecord(store, resumes))
    try:
        yield
    finally:
        _current.reset(token)
    if count := len(damaged()):
        logger.warning("Damaged images skipped: %d. %s names them.", count, store.path / FOLDER)


def _tag(name: str | Path) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:12]
