"""Several processes on one run, through `jax.distributed`. They share nothing but the store."""

import contextlib
import dataclasses
import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax._src.distributed import global_state
from ml_collections.config_dict import placeholder

from detect_jax.core.errors import InputError, first_line

# In seconds. A host that has stopped stays until the others have ended their shards.
_PATIENCE: dict[str, Any] = {"initialization_timeout": 900, "shutdown_timeout_seconds": 3600}
_BIND_ADDRESS = "JAX_COORDINATOR_BIND_ADDRESS"
_LOCAL_RANKS = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID")

logger = logging.getLogger(__name__)


@dataclasses.dataclass
class _Progress:
    """All hosts count alike, which names their keys in the coordinator's store."""

    run: int = 0
    barrier: int = 0


_progress = _Progress()


def connect(coordinator: str | None, count: int | None, index: int | None) -> None:
    """Joins the other processes. This must come before JAX first uses a device.

    Args:
        coordinator: "host:port" of process 0, or "auto" to ask Slurm, MPI or the TPU runtime.
            None runs alone.
    """
    if coordinator is None or jax.distributed.is_initialized():
        return
    if coordinator != "auto" and (count is None or index is None or not 0 <= index < count):
        raise InputError("Set hosts.count, and hosts.index from 0 to one less than it.")
    # The service would take SIGTERM for itself, and the run would go on.
    jax.config.update("jax_enable_preemption_service", False)
    given: dict[str, Any] = {
        "coordinator_address": coordinator,
        "num_processes": count,
        "process_id": index,
        "cluster_detection_method": "deactivate",
        # JAX's own default listens on every interface.
        "coordinator_bind_address": os.environ.get(_BIND_ADDRESS) or coordinator,
    }
    logger.info("Waiting up to 15 minutes for the other hosts.")
    try:
        with _ended_by_signals():
            jax.distributed.initialize(**({} if coordinator == "auto" else given) | _PATIENCE)
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot join the other hosts: {first_line(error)}. Check the hosts settings. If the "
            f"others reach host 0 by an address that is not its own, set {_BIND_ADDRESS} there."
        ) from error


@contextlib.contextmanager
def _ended_by_signals() -> Iterator[None]:
    """Python's handlers cannot run while JAX waits, and nothing is stored yet."""
    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
    handlers = {number: signal.signal(number, signal.SIG_DFL) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Around a run. A host that stops tells the others why, so that none waits for it."""
    _progress.run, _progress.barrier = _progress.run + 1, 0
    try:
        yield
    except BaseException as error:
        if _client() and not _posted("stopped"):
            why = "It was interrupted." if isinstance(error, KeyboardInterrupt) else str(error)
            _post("stopped", ascii(why[:1000])[1:-1] or type(error).__name__)
        raise


def require_all_running() -> None:
    for key, why in _posted("stopped") if _client() else ():
        raise InputError(
            f"Host {key.rpartition('/')[2]} has stopped: {why} Start all hosts again to resume."
        )


def wait_for_all(name: str) -> None:
    """For as long as it takes. A collective operation would time out, and ignore signals."""
    if not _client():
        return
    _progress.barrier += 1
    barrier, pause = f"barrier-{_progress.barrier}", 0.005
    _post(barrier, name)
    while len(_posted(barrier)) < global_state.num_processes:
        require_all_running()
        time.sleep(pause := min(2 * pause, 0.5))


def _client() -> Any:
    return global_state.client if global_state.num_processes > 1 else None


def _post(topic: str, text: str) -> None:
    _client().key_value_set(f"detect_jax/{_progress.run}/{topic}/{global_state.process_id}", text)


def _posted(topic: str) -> list[tuple[str, str]]:
    return _client().key_value_dir_get(f"detect_jax/{_progress.run}/{topic}/")


def torch_device(torch: Any) -> str:
    """The GPU that is this process's own among those of its node, or the CPU."""
    if not torch.cuda.is_available():
        return "cpu"
    if not jax.distributed.is_initialized():
        return "cuda"
    ranks = (os.environ[name] for name in _LOCAL_RANKS if name in os.environ)
    return f"cuda:{int(next(ranks, jax.process_index())) % torch.cuda.device_count()}"


def is_leader() -> bool:
    return jax.process_index() == 0


def my_share(items: np.ndarray) -> np.ndarray:
    return np.array_split(items, jax.process_count())[jax.process_index()]


def hosts_section() -> dict[str, Any]:
    return {"coordinator": placeholder(str), "count": placeholder(int), "index": placeholder(int)}
