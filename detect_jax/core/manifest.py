"""Records what a run is and what it found, and refuses a work directory that holds another."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from detect_jax.core import guesses, hosts
from detect_jax.core.fingerprints import agrees, matches
from detect_jax.core.overrides import jsonable
from detect_jax.core.store import MANIFEST, RunStore

logger = logging.getLogger(__name__)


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
        identity: What the config resolved to, such as the `hashes` of the weights. Of those, a
            `Fingerprint` also fits a run that is stored under its earlier value.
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
    store.require_same_run(manifest, may_differ)
    hosts.wait_for_all("manifest checked")
    if hosts.is_leader():
        store.write_json("manifest.json", manifest)


def finish_run(
    store: RunStore, summary: dict[str, Any], write_report: Callable[[RunStore], None]
) -> dict[str, Any]:
    """Writes the summary and the report that reads it. Returns the summary as it is stored."""
    store.write_json("summary.json", summary)
    write_report(store)
    return store.read_json("summary.json")


def _under_stored_hashes(store: RunStore, manifest: dict[str, Any]) -> dict[str, Any]:
    """An earlier release's hashes stay, as review sheets cite them. Today's go beside them."""
    stored = store.manifest() if (store.path / MANIFEST).exists() else {}
    old, newer = stored.get("hashes", {}), stored.get("newer_hashes", {})
    hashes, todays = dict(manifest.get("hashes", {})), {}
    for key, value in hashes.items():
        if key in old and matches(old[key], value):
            hashes[key] = old[key]
            if not agrees(old[key], value):
                todays[key] = newer[key] if agrees(newer.get(key), value) else value
    if unproven := sorted(todays.keys() - newer.keys()):
        logger.warning(
            "%s was stored with a hash of its %s that does not show every change. If you have "
            "changed that since, choose another --workdir.",
            *(store.path, " and ".join(unproven)),
        )
    both = {"hashes": hashes, "newer_hashes": todays}
    return manifest | {name: each for name, each in both.items() if each}


def _version() -> str:
    try:
        return metadata.version("detect-jax")
    except metadata.PackageNotFoundError:  # run from a checkout
        return "unreleased"
