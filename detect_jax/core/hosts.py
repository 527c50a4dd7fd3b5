"""Several processes on one run, through `jax.distributed`. They share nothing but the store."""

from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from ml_collections.config_dict import placeholder

from detect_jax.core.errors import InputError, first_line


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
    try:
        if coordinator == "auto":
            jax.distributed.initialize()
        else:
            jax.distributed.initialize(
                coordinator,
                count,
                index,
                cluster_detection_method="deactivate",
                # The default listens on every interface.
                coordinator_bind_address=coordinator,
            )
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot join the other hosts: {first_line(error)}. Check the hosts settings."
        ) from error


def is_leader() -> bool:
    return jax.process_index() == 0


def my_share(items: np.ndarray) -> np.ndarray:
    return np.array_split(items, jax.process_count())[jax.process_index()]


def wait_for_all(name: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


def hosts_section() -> dict[str, Any]:
    return {"coordinator": placeholder(str), "count": placeholder(int), "index": placeholder(int)}
