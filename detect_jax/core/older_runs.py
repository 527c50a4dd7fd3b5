"""What may still be written to a run of format 1.

Training goes on, and a selection takes its labels. A search never does: its old and new results
would not be alike. A test generator's finished run is only summed up anew, after a review.
"""

import json
import logging
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

from detect_jax.core import files
from detect_jax.core.errors import InputError
from detect_jax.core.store import MANIFEST, RunStore, differences, flattened
from detect_jax.core.words import listed

Json = dict[str, Any]

_GENERATORS = ("deepbillboard", "deepxplore", "dlfuzz", "mimicry", "sinvad")
_STUDIES = ("compare", "face_study", "faces", "selection_study", "spray", "sweep")
_DETECT = ("demo", "detect")
_SEARCH = ("config.seeds", "config.first_seed", "config.billboard.", "config.sinvad.")
_KEPT = ("validator", "vae")
_SOURCES = (".path", ".data", ".model", ".labels", "frames", "corners", "inputs", "others")

logger = logging.getLogger(__name__)


def require_resumable(store: RunStore) -> None:
    if not store.is_older():
        return
    experiment, finished = _experiment(store), (store.path / "summary.json").exists()
    if finished and experiment in (*_DETECT, *_STUDIES):
        uses = "opens" if experiment in _STUDIES else "opens, and is reviewed, replayed or repaired"
        raise InputError(
            f"{store.path} holds a finished run of an earlier release. It still {uses}, but it "
            "is not resumed or extended. To search again, choose another --workdir."
        )
    if not finished and experiment in (*_DETECT, *_STUDIES, *_GENERATORS) and store.has_results():
        raise unfinished(store)


def unfinished(store: RunStore) -> InputError:
    return InputError(
        f"{store.path} holds an unfinished search of an earlier release, and is left as it is. "
        "Finish it with that release, or start again in another --workdir."
    )


def take_over(store: RunStore, manifest: Json, may_differ: Callable[[str], bool]) -> bool:
    """Refuses another run than that of `manifest`. Returns whether that is to be stored.

    A hash that cannot be computed as it was then is taken on trust, if all else is unchanged.
    """
    require_resumable(store)
    stored, is_closed = store.manifest(), _experiment(store) in _GENERATORS and store.has_results()
    old, new = stored.get("hashes", {}), manifest.get("hashes", {})
    trusted = sorted(k for k in _unrepeatable(stored, new) if new.get(k) not in (None, old[k]))
    if not _names_the_same(stored, manifest):
        trusted = []

    def may_change(key: str) -> bool:
        # The first release read a folder whole, in the order of its names. These say so today.
        reads_as_then = _is_first(stored) and key in ("config.data.split", "config.data.classes")
        return may_differ(key) or reads_as_then or key.removeprefix("hashes.") in trusted

    store.require_same_run(manifest, may_change)
    if is_closed and (found := differences(stored, manifest, lambda k: not k.startswith(_SEARCH))):
        raise InputError(
            f"{store.path} holds a finished run of an earlier release, which is not extended or "
            f"changed: {'; '.join(found)}. To search again, choose another --workdir."
        )
    if trusted and not differences(stored, manifest, may_change):
        logger.warning(
            "%s is of an earlier release, whose hash of its %s cannot be checked. If you have "
            "changed that since, choose another --workdir.",
            *(store.path, ", ".join(trusted)),
        )
        for kind in set(trusted) & set(_KEPT):
            _rename_kept(store.path, kind, old[kind], new[kind])
    return not is_closed  # its review sheets cite the stored hashes


def _experiment(store: RunStore) -> str | None:
    return store.manifest()["config"].get("experiment")


def _is_first(stored: Json) -> bool:
    return stored["made_with"]["data_reader"] == 1


def _unrepeatable(stored: Json, new: Json) -> set[str]:
    """The first release hashed less. The second hashed pixels as it decoded or resized them."""
    old = {key: value for key, value in stored.get("hashes", {}).items() if value}
    if _is_first(stored):
        return old.keys() - {"start", "generator"}
    # A model that is known by its answers has a hash of its weights ahead of them.
    keys = {key for key in old if str(old[key]).split()[0] == str(new.get(key)).split()[0]}
    paths = [value for value in _sources(stored).values() if isinstance(value, str)]
    if any(path.startswith("tfds:") or Path(path, MANIFEST).is_file() for path in paths):
        keys |= old.keys() - {"start", "generator", "system", "judge", "others", "extractor"}
    return keys | (old.keys() & {"drive"})


def _sources(manifest: Json) -> Json:
    settings = flattened(manifest["config"])
    return {key: v for key, v in settings.items() if key.endswith(_SOURCES)}


def _names_the_same(stored: Json, manifest: Json) -> bool:
    """Whether the settings that hashes stand for are unchanged, but for their files' folders."""

    def settings(each: Json) -> Json:
        kept = {name: each["config"].get(name, {}) for name in _KEPT}
        return flattened(kept) | {
            key: [PurePath(str(path)).name for path in listed(paths)]
            for key, paths in _sources(each).items()
        }

    return not differences(settings(stored), settings(manifest), lambda _: False)


def _rename_kept(workdir: Path, kind: str, old: str, new: str) -> None:
    """So that `training.kept` finds the network, or its half-trained state, by today's hash."""
    if (state := workdir / f".{kind}-{old[:12]}").is_dir():
        state.rename(workdir / f".{kind}-{new[:12]}")
    if (path := workdir / kind / "checkpoint.json").is_file():
        about = json.loads(path.read_bytes())
        if about["fingerprint"] == old:
            files.write_json(path, about | {"fingerprint": new})
