"""Records what a run is and what it found, and refuses a work directory that holds another."""

import contextlib
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from detect_jax.core import guesses, hosts, older_runs
from detect_jax.core.fingerprints import agrees
from detect_jax.core.overrides import jsonable
from detect_jax.core.store import MANIFEST, RunStore


@contextlib.contextmanager
def writing(store: RunStore) -> Iterator[None]:
    """Holds the store's lock. With several hosts the first holds it for all."""
    with store.locked() if hosts.is_leader() else contextlib.nullcontext(), guesses.recording():
        yield


def begin_run(
    store: RunStore, config: ConfigDict, identity: dict[str, Any], mutable: tuple[str, ...]
) -> None:
    """Writes the manifest.

    Args:
        identity: What the config resolved to, such as the `hashes` of the weights.
        mutable: The config keys, or sections ending in a dot, that may change on resuming.
    """

    def may_differ(key: str) -> bool:
        setting = key.removeprefix("config.")
        in_section = any(name.endswith(".") and setting.startswith(name) for name in mutable)
        is_history = key.startswith(("made_with.", "started.", "guesses"))
        return is_history or setting in mutable or in_section

    devices = f"{jax.device_count()} x {jax.devices()[0].device_kind}"
    made_with = {"detect_jax": _version(), "jax": jax.__version__, "devices": devices}
    started = {"folder": Path.cwd(), "workdir": store.path}  # what the config's paths lead from
    manifest = jsonable({"config": config, **identity, "made_with": made_with, "started": started})
    manifest = _under_stored_hashes(store, manifest) | {"guesses": guesses.made()}
    if store.is_older():
        is_replaced = older_runs.take_over(store, manifest, may_differ)
    else:
        store.require_same_run(manifest, may_differ)
        is_replaced = True
    hosts.wait_for_all("manifest checked")
    if is_replaced and hosts.is_leader():
        store.write_json("manifest.json", manifest)


def finish_run(
    store: RunStore, summary: dict[str, Any], write_report: Callable[[RunStore], None]
) -> dict[str, Any]:
    """Writes the summary and the report that reads it. Returns the summary as it is stored."""
    store.write_json("summary.json", summary)
    write_report(store)
    return store.read_json("summary.json")


def _under_stored_hashes(store: RunStore, manifest: dict[str, Any]) -> dict[str, Any]:
    """A stored hash that differs only by noise stays, as review sheets cite it."""
    if not ((store.path / MANIFEST).exists() and "hashes" in manifest):
        return manifest
    stored, hashes = store.manifest().get("hashes", {}), manifest["hashes"]
    same = {key: stored[key] for key in hashes.keys() & stored if agrees(stored[key], hashes[key])}
    return manifest | {"hashes": hashes | same}


def _version() -> str:
    try:
        return metadata.version("detect-jax")
    except metadata.PackageNotFoundError:  # run from a checkout
        return "unreleased"
