"""Reopens a stored run's config from any folder, and on any machine.

A manifest may be someone else's. So its files are looked for, but nothing that it names is
imported, run or contacted unless the opener names it too.
"""

import contextlib
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.checkpoints import containers
from detect_jax.checkpoints.model_folder import HUB_PREFIX
from detect_jax.core import overrides
from detect_jax.core.errors import InputError
from detect_jax.core.http_client import is_url
from detect_jax.core.importing import FUNCTION_NAME
from detect_jax.core.store import RunStore, flattened
from detect_jax.core.words import listed
from detect_jax.encoders import dinov2, siglip

_MODELS = ("system.model", "judge.model", "validator.model", "others")
_ENCODERS = {"encoders.regions": dinov2.DEFAULT_MODEL, "encoders.words": siglip.DEFAULT_MODEL}
_OBJECTS = (*_MODELS, "data.path", "generator.path", "channels.own")
_TEXTS = (
    *("data.labels", "data.masks", "photos.path", "judge.url", "validator.data", "validator.path"),
    *_ENCODERS,
    *("vae.data", "vae.path", "frames", "corners"),
)
_LISTS = ("others", "channels.own")
_BUNDLED = ("detect_jax", "demo_weights")


class Unavailable(InputError):
    """The opener has to name something that the run was made from."""


def sources_section() -> dict[str, Any]:
    """The settings that say anew where a stored run's parts are, under the run's own keys."""
    section: dict[str, Any] = {}
    for key in (*_OBJECTS, *_TEXTS):
        outer, _, name = key.rpartition(".")
        inner = section.setdefault(outer, {}) if outer else section
        inner[name] = placeholder(object if key in _OBJECTS else str)
    return section


def reopened_config(
    store: RunStore,
    defaults: dict[str, Any],
    given: ConfigDict | Mapping[str, Any],
    prefix: str = "",
) -> ConfigDict:
    """The run's config, to run alone on this host, with each of its files where it is now.

    Args:
        defaults: Those of the run's experiment.
        given: The opener's settings, which replace the run's unless they are None. Usually a
            `sources_section`, perhaps with other changes.
        prefix: Where the opener's config holds that section, as in "retest.", for messages.

    Raises:
        Unavailable: Names all that is missing or may not be taken on trust, with the flags to add.
    """
    named = {key: v for key, v in overrides.settings_in(given).items() if v is not None}
    stored = _settings(store)
    config = ConfigDict({"experiment": stored["experiment"], **defaults}).lock()
    known, problems = overrides.settings_in(config), []
    for key, value in stored.items():
        if key not in known or key in named or key.startswith("hosts."):
            continue
        try:
            is_source = key in (*_OBJECTS, *_TEXTS)
            value = stored_source(store, key, prefix + key) if is_source else value
        except Unavailable as problem:
            problems.append(str(problem))
        overrides.assign(config, key, value)
    if problems:
        raise Unavailable(" ".join(problems))
    for key, value in named.items():
        overrides.assign(config, key, value)
    return config


def stored_source(store: RunStore, key: str, mend: str) -> Any:
    """The run's setting `key`, with its files where they are now. The opener's `mend` replaces it.

    Raises:
        Unavailable: For a file that is gone, and for an object, code or an address.
    """
    stored = _settings(store)
    if (value := stored.get(key)) in (None, ""):
        return value
    if key in _ENCODERS and value in ("none", _ENCODERS[key]):
        return value
    if key == "judge.model" and (stored["judge.kind"], value) == ("siglip", siglip.DEFAULT_MODEL):
        return value  # our own encoder
    is_served = stored.get("judge.url") and stored.get("judge.kind") in ("auto", "endpoint")
    if key == "judge.model" and is_served:
        return value  # only a name, on a server that the opener has to name
    items, found = list(map(str, listed(value) if key in _LISTS else [value])), []
    for item in items:
        if overrides.was_object(item):
            raise Unavailable(
                f"The run's {key} was a Python object; give it again in config.{mend}."
            )
        is_file = key not in ("judge.url", "channels.own") and not _is_remote(item)
        place = next(filter(os.path.exists, _places(store, item)), None) if is_file else None
        if risk := _risk(key, item, place):
            flag = shlex.quote(f"--config.{mend}={','.join(items)}")
            raise Unavailable(f"The run's {key} {risk}. If you trust that, add {flag}.")
        if place is None and not item.startswith("tfds:"):
            raise Unavailable(
                f"The run's {key} was {item}, and is not there. Give its new place with "
                f"--config.{mend}=PATH."
            )
        found.append(place or item)
    return value if found == items else found if key in _LISTS else found[0]


def _settings(store: RunStore) -> dict[str, Any]:
    stored = flattened(store.manifest()["config"])
    if stored.get("judge.kind") == "siglip" and not stored.get("judge.model"):
        stored["judge.model"] = siglip.DEFAULT_MODEL
    return stored


def _is_remote(item: str) -> bool:
    # Windows opens a connection just to see whether a share holds a file.
    is_share = os.name == "nt" and item.replace("\\", "/").startswith("//")
    return is_url(item) or item.startswith(HUB_PREFIX) or is_share


def _risk(key: str, item: str, place: str | None) -> str | None:
    if key == "judge.url" or _is_remote(item):
        return f"would contact {item!r}"
    if key == "channels.own" or (key in _MODELS and not place and FUNCTION_NAME.fullmatch(item)):
        return f"would import and call {item!r}"
    if key in _MODELS and place and containers.kind_of(Path(place)) == "torchscript":
        return f"would run the TorchScript program {place!r}"
    return None


def _places(store: RunStore, item: str) -> Iterator[str]:
    """Where the file may be, likeliest first. The run's hashes refuse another file of its name."""
    started = store.manifest()["started"]
    then = Path(started["folder"], item)
    candidates = [then, Path(item)]
    with contextlib.suppress(ValueError):  # on another drive
        if started["workdir"] != str(store.path):
            beside = store.path / os.path.relpath(then, started["workdir"])
            candidates.insert(0, Path(os.path.normpath(beside)))
    parts = Path(item).parts
    if parts[-3:-1] == _BUNDLED:
        candidates.append(Path(__file__).parents[1].joinpath(*parts[-2:]))
    candidates.append(Path(os.path.expanduser(item)))  # noqa: PTH111 - it leaves a bad ~ alone
    for path in candidates:
        # As it was typed, where that still leads to it: a judge's answers are cached by its name.
        yield item if path.absolute() == Path(item).absolute() else str(path)
