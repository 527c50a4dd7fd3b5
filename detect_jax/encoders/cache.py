"""Features on disk by their content, so that a second model on the same photos costs little.

One SQLite file holds them all. Its transactions make it safe against other processes and kills.
"""

import contextlib
import functools
import logging
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

FORMAT_VERSION = 1  # in the file's name. Raise it too when an encoder comes to compute otherwise
VARIABLE = "DETECT_JAX_FEATURE_CACHE"
MOST_BYTES = 4 * 2**30
_PATIENCE = 60  # seconds to wait for another writer
_TABLES = """
CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, used INTEGER, value BLOB);
CREATE INDEX IF NOT EXISTS by_use ON features (used);
"""

logger = logging.getLogger(__name__)


def usual_folder() -> Path | None:
    """None if the variable is set and empty, or the user has no home."""
    if (named := os.environ.get(VARIABLE)) is not None:
        return Path(os.path.expanduser(named)) if named else None  # noqa: PTH111
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return None if home.startswith("~") else Path(home, "detect_jax/features")


class FeatureCache:
    """Beyond `most_bytes`, what was used longest ago goes. A fault costs only time."""

    def __init__(self, folder: Path | None, most_bytes: int = MOST_BYTES) -> None:
        self._path = folder / f"features-v{FORMAT_VERSION}.sqlite" if folder else None
        self._most_bytes = most_bytes

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Those of `keys` that are stored."""
        found: dict[bytes, bytes] = {}
        if self._path and keys:
            with _tolerating(self._path), _opened(self._path) as database:
                for key in keys:
                    query = "SELECT key, value FROM features WHERE key = ?"
                    found.update(database.execute(query, [key]).fetchall())
                uses = [(time.time_ns(), key) for key in found]
                database.executemany("UPDATE features SET used = ? WHERE key = ?", uses)
        return found

    def put(self, values: Mapping[bytes, bytes]) -> None:
        if self._path and values:
            with _tolerating(self._path), _opened(self._path) as database:
                rows = [(key, time.time_ns(), value) for key, value in values.items()]
                database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", rows)
                oldest = "SELECT rowid FROM features ORDER BY used LIMIT 1"
                while _size(database) > self._most_bytes:
                    if not database.execute(
                        f"DELETE FROM features WHERE rowid = ({oldest})"
                    ).rowcount:
                        break


def _size(database: sqlite3.Connection) -> int:
    size, pages, free = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_size", "page_count", "freelist_count")
    )
    return size * (pages - free)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """Commits at the end."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # features tell of private photos
    with contextlib.closing(sqlite3.connect(path, timeout=_PATIENCE)) as database, database:
        database.executescript(_TABLES)
        yield database


@contextlib.contextmanager
def _tolerating(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        _warn_once(path, str(error))
        if getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            with contextlib.suppress(OSError):
                path.unlink()  # the next write starts anew


@functools.cache
def _warn_once(path: Path, cause: str) -> None:
    logger.warning(
        "Cannot use %s (%s), so some features are computed again. If this recurs, set %s to a "
        "folder of your own on a local disk with room.",
        *(path, cause, VARIABLE),
    )
