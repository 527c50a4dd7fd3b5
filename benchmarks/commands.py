"""Times `launch.py` as a user runs it, in a process of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.0f} s, {self.cpu_seconds:.0f} CPU seconds, {self.gigabytes:.2f} GB"


def launched(config: str, workdir: Path, settings: dict[str, Any], caches: Path) -> Cost:
    """Programs and features are kept in `caches` alone, so a new folder is a cold start."""
    flags = [
        f"--config.{key}={json.dumps(list(map(str, x))) if isinstance(x, list) else x}"
        for key, x in settings.items()
    ]
    command = [sys.executable, "launch.py", f"--config={config}", f"--workdir={workdir}", *flags]
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(caches / "xla"),
        "DETECT_JAX_FEATURE_CACHE": str(caches / "features"),
    }
    started = time.perf_counter()
    process = subprocess.Popen(command, env=environment, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"The run in {workdir} failed.")
    seconds = time.perf_counter() - started
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)
