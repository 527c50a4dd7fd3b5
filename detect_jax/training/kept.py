"""A network that a run trains for its own use and keeps: a validator, or SINVAD's VAE."""

import contextlib
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from detect_jax.checkpoints import containers, native
from detect_jax.core import hosts
from detect_jax.core.errors import InputError
from detect_jax.models.weights import weights_of

Kept = TypeVar("Kept")
About = dict[str, Any]


@contextlib.contextmanager
def opened(path: Path, kind: str, title: str) -> Iterator[tuple[Any, About]]:
    """The weights and the description. An error in using them is told as a damaged file."""
    with containers.reading(path, title):
        if not path.is_dir():
            raise InputError(f"it is a file; give the folder `{kind}` of an earlier run")
        yield native.load(path, kind)


def trained_once(
    path: Path,
    identity: str,
    load: Callable[[Path], tuple[Kept, About]],
    train: Callable[[Path | None], tuple[Kept, Any, About]],
) -> Kept:
    """Loads `path` if it has this identity, and else trains and saves. Its name is the kind.

    Args:
        train: From a place for its state to the result, its network, and more to describe it by.
    """
    if native.exists(path) and (stored := load(path))[1]["fingerprint"] == identity:
        return stored[0]
    state = path.with_name(f".{path.name}-{identity[:12]}")
    kept, network, about = train(state if hosts.is_leader() else None)
    if hosts.is_leader():
        shared = {"kind": path.name, "spec": native.spec_to_json(network.spec)}
        native.save(path, weights_of(network), shared | about | {"fingerprint": identity})
        shutil.rmtree(state, ignore_errors=True)
    return kept
