"""Learns a data set's channels from its `discover` split, and keeps them with the run."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from detect_jax.core import files, hosts
from detect_jax.core.batches import slices
from detect_jax.core.errors import InputError, require_positives
from detect_jax.core.progress import progress_bar
from detect_jax.core.sharing import shared
from detect_jax.core.store import FORMAT_VERSION, RunStore
from detect_jax.core.words import listed
from detect_jax.metrics.threshold import otsu
from detect_jax.models.weights import Weights, fingerprint
from detect_jax.spaces.channels import ChannelGroup, StyleSpace
from detect_jax.spaces.photos.border import Border, learn_border
from detect_jax.spaces.photos.components import Components, learn_components
from detect_jax.spaces.photos.editing import measured
from detect_jax.spaces.photos.family import Family, Scale
from detect_jax.spaces.photos.geometry import GEOMETRY
from detect_jax.spaces.photos.glare import Glare, learn_glare
from detect_jax.spaces.photos.look import Look, learn_look
from detect_jax.spaces.photos.mark_search import learn_marks
from detect_jax.spaces.photos.marks import Marks
from detect_jax.spaces.photos.operators import VIGNETTE, regional_operators
from detect_jax.spaces.photos.own import OwnChannel, own_channel
from detect_jax.spaces.photos.photo_set import PhotoSet, Split
from detect_jax.spaces.photos.reading import Shape
from detect_jax.spaces.photos.renderer import PhotoRenderer, Slot
from detect_jax.spaces.photos.space import PhotoSpace

_LEARNED: dict[str, Any] = {
    "components": Components,
    "look": Look,
    "glare": Glare,
    "border": Border,
    "marks": Marks,
}
# A component may be a part of the object, so it keeps to its own class's range, to the very tails.
_OWN_CLASS, _ANY_CLASS = (1, 99), (5, 95)

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Channels:
    components: int = 32
    marks: int = 4
    operators: bool = True
    geometry: bool = True
    own: Any = None  # functions, or "module:function"

    def __post_init__(self) -> None:
        require_positives("channels", self, "components", "marks", or_zero=True)


def photo_space(dataset: PhotoSet, settings: Channels, store: RunStore) -> PhotoSpace:
    """What was learned is read back, since another machine may not learn it to the last bit."""
    own = shared(
        ("own", dataset.sample),
        lambda: [own_channel(x, dataset.pixels) for x in listed(settings.own)],
    )
    about = (dataclasses.replace(settings, own=None), [each.digest for each in own])
    key = fingerprint((), f"{dataset.fingerprint()} {about}")
    path = _file(store, key)
    if hosts.is_leader() and not path.exists():
        with files.atomic(path) as scratch:
            arrays = shared(key, lambda: _learned(dataset, settings, own))
            save_file(arrays, scratch, {"format_version": str(FORMAT_VERSION)})
    hosts.wait_for_all("channels")
    try:
        arrays = _read(path)
        channels, renderer = _arranged(arrays, dataset.shape, settings, own)
        space = PhotoSpace(dataset, channels, renderer, arrays["ends"], arrays["typical"], key)
        return shared((dataset.sample, space.fingerprint()), lambda: space)  # with its measures
    except (SafetensorError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Restore it, or choose another --workdir.") from error


def stored_channels(
    store: RunStore, key: str, shape: Shape, settings: Channels
) -> tuple[PhotoRenderer, np.ndarray]:
    """A run's channels and their typical measures, without the user's own, which come last."""
    if not (path := _file(store, key)).exists():
        raise InputError(f"{store.path} has lost its channels/. Restore them, or run it again.")
    try:
        arrays = _read(path)
        return _arranged(arrays, shape, settings, ())[1], arrays["typical"]
    except (SafetensorError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Restore it, or make the run again.") from error


def _file(store: RunStore, key: str) -> Path:
    return store.inside(f"channels/{key[:16]}.safetensors")


def _learned(dataset: PhotoSet, settings: Channels, own: Sequence[OwnChannel]) -> Weights:
    count = len(dataset.rows(Split.DISCOVER))
    photos, classes = dataset.pixels[:count], dataset.classes[:count]
    with progress_bar("Learning channels from the photos", 4) as advance:
        components = learn_components(photos, classes, settings.components)
        advance(1)
        look = learn_look(photos, classes) if settings.components else None
        advance(1)
        glare = learn_glare(photos, classes) if settings.operators else None
        border = learn_border(photos) if settings.operators else None
        advance(1)
        marks = learn_marks(photos, settings.marks, border.widths.max() if border else 0)
        advance(1)
    families = (components, look, glare, border, marks)
    arrays = {
        f"{name}.{field}": np.ascontiguousarray(value)
        for name, family in zip(_LEARNED, families, strict=True)
        for field, value in (vars(family) if family else {}).items()
    }
    _, renderer = _arranged(arrays, dataset.shape, settings, own)
    if not renderer.slots:
        raise InputError("There are no channels to probe; set channels.operators=true.")
    parts = []
    with progress_bar("Measuring photos", len(photos)) as advance:
        for part in slices(len(photos), 64):
            parts.append(measured(renderer, photos[part]))
            advance(len(parts[-1]))
    measures = np.concatenate(parts)
    if not (finite := np.isfinite(measures).all(axis=0)).all():
        title = renderer.families[renderer.slots[finite.argmin()].family].wordings[0].title
        raise InputError(f"The channel {title} measures NaN or infinity in some photos; mend it.")
    return arrays | _ranges(measures, classes, renderer.scales)


def _ranges(measures: np.ndarray, classes: np.ndarray, scales: np.ndarray) -> Weights:
    """The space's `ends` and `typical` measures, from measures [n, channels]."""
    by_class = [measures[classes == each] for each in range(classes.max() + 1)]
    own, common = (
        np.stack([np.percentile(rows, tails, axis=0).T for rows in by_class])
        for tails in (_OWN_CLASS, _ANY_CLASS)
    )
    widest = np.stack([common[..., 0].min(axis=0), common[..., 1].max(axis=0)], axis=1)
    ends = np.where((scales == Scale.LINEAR)[:, None], own, widest)
    # Clipped, so that a few wild photos do not become a group.
    clipped = np.clip(measures, own[..., 0].min(axis=0), own[..., 1].max(axis=0))
    splits = np.array([otsu(column)[:2] for column in clipped.T])
    typical = splits[:, :1] + splits[:, 1:] * [-0.5, 0.5]
    typical[scales == Scale.PRESENCE] = 0.5 + splits[scales == Scale.PRESENCE, 1:] * [-0.5, 0.5]
    return {"ends": ends.astype(np.float32), "typical": typical.astype(np.float32)}


def _arranged(
    arrays: Weights, shape: Shape, settings: Channels, own: Sequence[OwnChannel]
) -> tuple[StyleSpace, PhotoRenderer]:
    def learned(name: str) -> list[Family]:
        fields = {k.partition(".")[2]: v for k, v in arrays.items() if k.startswith(f"{name}.")}
        return [_LEARNED[name](**fields)] if fields else []

    regional: Sequence[Family] = regional_operators(shape[2]) if settings.operators else ()
    members: dict[str, Sequence[Family]] = {
        "marks": learned("marks"),
        "operators": [*regional, VIGNETTE, *learned("border"), *learned("glare")]
        if regional
        else [],
        "backdrop": regional,
        "components": learned("components"),
        "look": learned("look"),
        "geometry": GEOMETRY if settings.geometry else (),
        "own": own,
    }
    numbers: dict[int, tuple[int, Family]] = {}
    slots: list[Slot] = []
    groups = []
    for name, families in members.items():
        start = len(slots)
        for family in families:
            number, _ = numbers.setdefault(id(family), (len(numbers), family))
            slots += [Slot(number, n, name == "backdrop") for n in range(len(family.wordings))]
        groups.append(ChannelGroup(name, len(slots) - start, name, resolution=0))
    all_families = tuple(family for _, family in numbers.values())
    channels = StyleSpace(tuple(group for group in groups if group.size))
    return channels, PhotoRenderer(all_families, tuple(slots), shape)


def _read(path: Path) -> Weights:
    with safe_open(path, "numpy") as file:
        files.require_known_version(path, int(file.metadata()["format_version"]), FORMAT_VERSION)
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
