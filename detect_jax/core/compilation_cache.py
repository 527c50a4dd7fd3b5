"""Keeps compiled programs on disk, so that only a first run waits for XLA."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache


def enable_compilation_cache() -> None:
    """Uses the user's cache folder, unless JAX's own settings name another or turn it off."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "detect_jax/xla"
        # Whoever can write compiled programs there can run code as this user.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # no home, or a read-only one
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    # JAX decides whether it has a cache at its first compilation, which may be past.
    compilation_cache.reset_cache()


@contextlib.contextmanager
def caching() -> Iterator[None]:
    """Turns the cache on. On a full disk JAX leaves cut-off entries, and warns of them for ever."""
    enable_compilation_cache()
    started = time.time()
    try:
        yield
    except OSError:
        folder = jax.config.values["jax_compilation_cache_dir"]
        for entry in Path(folder).glob("*-cache") if folder else ():
            with contextlib.suppress(OSError):
                if entry.stat().st_mtime >= started:
                    entry.unlink()
        raise
