"""What a run found, as cues that can be measured in the user's photos."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detect_jax.core.errors import InputError
from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.data.dataset import Dataset
from detect_jax.repair.counterfactuals import read_cases, swaps_of, usable
from detect_jax.repair.cues import Cue
from detect_jax.spaces.photos.album import make_album
from detect_jax.spaces.photos.learning import Channels, photo_space, stored_channels
from detect_jax.spaces.photos.reading import Fit, Shape, fit_for
from detect_jax.spaces.photos.renderer import PhotoRenderer
from detect_jax.spaces.photos.space import measured
from detect_jax.suite import schema
from detect_jax.suite.stored import Suite
from detect_jax.systems.preprocess import Preprocess

_CHILD = "runs/photos"
_MOST_CUES, _MOST_CHANNELS = 4, 3
_ALBUM, _MEASURED, _PAIRS, _LEAST_SIDE = 1200, 256, 64, 16
_STEADY = 0.8  # the share of a feature's pairs that must move a channel the same way


def spurious_features(run: RunStore) -> list[dict[str, Any]]:
    """With their row as `feature`. Only DETECT has any."""
    if not (run.path / "features.parquet").exists():
        return []
    rows = enumerate(run.read_table("features").to_pylist())
    return [row | {"feature": place} for place, row in rows if row["verdict"] == "spurious"]


def photo_run_of(run: RunStore) -> RunStore | None:
    """The run itself if it edited photos, or its child that did."""
    return next(filter(edits_photos, (RunStore(run.path / _CHILD), run)), None)


def edits_photos(run: RunStore) -> bool:
    if not (run.path / "features.parquet").exists():
        return False
    config = run.manifest()["config"]
    return bool(config.get("data", {}).get("path")) and not config["generator"]["path"]


def without_shortcut(run: RunStore) -> dict[str, Any] | None:
    """The finding of a DETECT run that has no shortcut to repair."""
    run.manifest()  # refuses a folder that is no run
    if not (run.path / "features.parquet").exists():
        return None
    finding = run.read_json("summary.json").get("finding") or {"level": None, "headline": ""}
    runs = filter(None, (run, photo_run_of(run)))
    found = finding["level"] != "sound" and any(map(spurious_features, runs))
    return None if found else {key: finding[key] for key in ("level", "headline")}


def cases_to_train_on(suite: Suite, edits_afresh: bool) -> pa.Table:
    """Those of its shortcuts, if it has any.

    Args:
        edits_afresh: Whether the repair edits the photos. The run's edits of them then stay out,
            since some of those photos are for the test.
    """
    shown = suite.shortcut_cases
    if not edits_afresh:
        return shown if len(shown) else usable(suite)
    is_photo = pc.starts_with(pc.field("image"), f"{_CHILD}/")
    return shown[:0] if edits_photos(suite.store) else shown.filter(~is_photo)


def photo_shape(suite: Suite, steps: Preprocess) -> Shape:
    """That of the run's photos, or of its generated images as the model gets them."""
    if on_photos := photo_run_of(suite.store):
        return _image_shape(on_photos)
    height, width, planes = _image_shape(suite.store)
    height = steps.rows[1] - steps.rows[0] if steps.rows else height
    size = steps.size or (height, width)
    scale = min(max(size[0] / height, size[1] / width) / steps.crop, 1)
    return round(height * scale), round(width * scale), planes


def cues_of(
    suite: Suite, dataset: Dataset, steps: Preprocess, store: RunStore
) -> tuple[list[Cue], Shape, Fit]:
    """Those that a run on photos found, or else what a feature's edits move in the `dataset`.

    Args:
        steps: The model's, for the suite's images.
        store: Keeps the channels that have to be learned.
    """
    shape, on_photos = photo_shape(suite, steps), photo_run_of(suite.store)
    rows = None if edits_photos(suite.store) else steps.rows
    fit = fit_for(dataclasses.replace(steps, rows=None) if rows else steps)
    if on_photos and (cues := _found_cues(on_photos)):
        return cues, shape, fit
    features = spurious_features(suite.store)[:_MOST_CUES]
    if not features or min(shape[:2]) < _LEAST_SIDE:
        return [], shape, fit
    assert dataset.labels is not None
    album = make_album(dataset, dataset.labels.values, shape, fit, _ALBUM)
    if on_photos:
        drawing, thresholds = _channels_of(on_photos)
    else:
        space = photo_space(album, Channels(), store)
        drawing, thresholds = space.drawing, space.thresholds
    assert album.labels is not None
    real, labels = measured(drawing, album.pixels[:_MEASURED]), album.labels[:_MEASURED]
    found: dict[int, str] = {}
    for feature in features:
        cases = swaps_of(suite, feature)[:_PAIRS]
        if len(cases):
            before, after = (
                read_cases(suite, cases, x, rows, fit, shape) for x in ("original", "image")
            )
            changes = measured(drawing, after) - measured(drawing, before)
            channel = _most_moved(changes, schema.column(cases, "label"), real, labels)
            if channel is not None:
                found.setdefault(channel, feature["description"])
    return [Cue.of(name, drawing, thresholds, [each]) for each, name in found.items()], shape, fit


def unmeasured(suite: Suite, cues: Sequence[Cue]) -> list[str]:
    """The run's shortcuts that none of the cues stands for."""
    found = dict.fromkeys(feature["description"] for feature in spurious_features(suite.store))
    return [name for name in found if all(cue.description != name for cue in cues)]


def _image_shape(run: RunStore) -> Shape:
    name = run.read_table("seeds")["image"].drop_null()[0].as_py()
    height, width, planes = png.read_bytes(run.inside(name)).shape
    return height, width, planes


def _channels_of(run: RunStore) -> tuple[PhotoRenderer, np.ndarray]:
    """A photo run's channels and their thresholds."""
    settings = Channels(**{"geometry": False} | run.manifest()["config"]["channels"])
    shape = _image_shape(run)
    if not (paths := sorted(run.path.glob("channels/*.safetensors"))):
        raise InputError(f"{run.path} has lost its channels/. Restore them, or run it again.")
    if len(paths) == 1:
        return stored_channels(paths[0], shape, settings)
    # A dry run with other settings leaves its own. The run's give the measures that it stored.
    for photo, path in itertools.product(sorted(run.path.glob("photos/*.png"))[:1], paths):
        held = run.read_table("held_out").filter(pc.field("seed") == int(photo.stem))
        stored = schema.matrix(held, "measures")
        try:
            drawing, thresholds = stored_channels(path, shape, settings)
            now = measured(drawing, png.read_bytes(photo)[None])
        except (TypeError, ValueError):  # learned at another size
            continue
        if len(thresholds) == stored.size and np.allclose(now, stored[:, : now.size], 0.01, 0.01):
            return drawing, thresholds
    raise InputError(f"It is unclear which of {run.path}/channels is the run's. Delete the others.")


def _found_cues(run: RunStore) -> list[Cue]:
    """A photo run's. The user's own channels are code, which is never run from a stored run."""
    if not (features := spurious_features(run)):
        return []
    (drawing, thresholds), cues = _channels_of(run), []
    has_evidence = (run.path / "evidence.parquet").exists()
    evidence = run.read_table("evidence").to_pylist() if has_evidence else []
    favours = {row["channel"]: int(row["favours"]) for row in evidence}
    for feature in features[:_MOST_CUES]:
        if channels := [each for each in feature["channels"] if each < len(drawing.slots)]:
            about = (drawing, thresholds, channels[:_MOST_CHANNELS])
            cues.append(Cue.of(feature["description"], *about, favours.get(channels[0])))
    return cues


def _most_moved(
    changes: np.ndarray, own: np.ndarray, real: np.ndarray, labels: np.ndarray
) -> int | None:
    """The channel that edits move steadily from their own class's usual measure to the others'.

    Args:
        changes: [pairs, channels], of images with the labels `own`.
        real: [photos, channels], of photos with the `labels`.
    """
    spreads = np.sqrt(np.mean([real[labels == x].var(axis=0) for x in np.unique(labels)], axis=0))
    usual = np.bincount(own.astype(int)).argmax()
    # An edit leads away from its label, so those of two labels go opposite ways.
    ways = np.where(own == usual, 1, -1 if len(np.unique(own)) == 2 else 0)
    moved = (ways[:, None] * changes)[ways != 0] / (spreads + 1e-6)
    typical = np.median(moved, axis=0)
    sizes = np.abs(typical) * ((moved * typical > 0).mean(axis=0) >= _STEADY)
    if 0 < (is_usual := labels == usual).mean() < 1:
        gaps = (real[~is_usual].mean(axis=0) - real[is_usual].mean(axis=0)) / (spreads + 1e-6)
        sizes = np.minimum(sizes, gaps * np.sign(typical))
    return int(sizes.argmax()) if sizes.max() >= 1 else None
