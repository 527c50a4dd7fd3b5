"""What a run found, as cues that can be measured in the user's photos."""

import dataclasses
import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detect_jax.auditing.record import GENERATED, GENERATOR, PHOTOS, Row, own_source
from detect_jax.auditing.reopened import Sources
from detect_jax.auditing.stored import has_record, open_record, training_cases_of
from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.data.dataset import Dataset
from detect_jax.encoders.folders import EncoderUnavailableError
from detect_jax.repair.counterfactuals import Counterfactuals, read_cases, split_by_seed, usable
from detect_jax.repair.cues import ChannelCue, Cue, ScoredCue
from detect_jax.spaces.photos.editing import measured
from detect_jax.spaces.photos.learning import Channels, photo_space, stored_channels
from detect_jax.spaces.photos.photo_set import read_photo_set
from detect_jax.spaces.photos.reading import SMALLEST_SIDE, Fit, Shape
from detect_jax.spaces.photos.renderer import PhotoRenderer
from detect_jax.spaces.photos.sample import Labelled
from detect_jax.suite import schema
from detect_jax.suite.stored import Suite
from detect_jax.systems.preprocess import Preprocess

_MOST_CUES, _MOST_CHANNELS = 4, 3
_LEARNED_ON, _MEASURED, _PAIRS = 1500, 256, 64
_STEADY = 0.8  # the share of a feature's pairs that must move a channel the same way

logger = logging.getLogger(__name__)


def spurious_features(run: RunStore) -> list[Row]:
    """With their row as `feature`. Only DETECT has any."""
    rows = enumerate(open_record(run).features if has_record(run) else ())
    return [row | {"feature": place} for place, row in rows if row["verdict"] == "spurious"]


def edits_photos(run: RunStore) -> bool:
    """Whether its cases are edits of photos, and not a generator's images."""
    return has_record(run) and own_source(run.manifest()["config"]) == PHOTOS


def without_shortcut(run: RunStore) -> dict[str, Any] | None:
    """The finding of a DETECT run that has no shortcut to repair."""
    run.manifest()  # refuses a folder that is no run
    if not has_record(run) or (record := open_record(run)).features_with("spurious"):
        return None
    return {key: record.summary["finding"][key] for key in ("level", "headline")}


def cases_to_train_on(suite: Suite, edits_afresh: bool) -> pa.Table:
    """Those of its shortcuts, if it has any. None is among those that an audit's replay gates on.

    Args:
        edits_afresh: Whether the repair edits the photos. The run's edits of them then stay out,
            since some of those photos are for the test.
    """
    shown = _pairs(suite)
    if not edits_afresh:
        return shown if len(shown) else usable(suite)
    if not suite.is_audited:
        return shown[:0] if edits_photos(suite.store) else shown
    features = spurious_features(suite.store)
    drawn = [x["feature"] for x in features if x["source"] in GENERATED or not x["groups"]]
    return shown.filter(pc.field("feature").isin(pa.array(drawn, pa.int64())))


def split_cases(suite: Suite, edits_afresh: bool, held_out: float, seed: int) -> Counterfactuals:
    """The test's are the gate's, where the run has cases of the same features outside it."""
    made = cases_to_train_on(suite, edits_afresh)
    parts = split_by_seed(made, held_out, seed, needed=not edits_afresh)
    if not (suite.is_audited and "feature" in made.column_names):
        return parts
    gated = suite.shortcut_cases.filter(pc.field("feature").isin(made["feature"].unique()))
    if not len(gated):
        return parts
    return Counterfactuals(pa.concat_tables([parts.training, parts.test]), parts.validation, gated)


def every_case(suite: Suite) -> pa.Table:
    """Those of its shortcuts and the paper's, each once: their `seed`, `label` and `image`."""
    kinds = (cases_to_train_on(suite, edits_afresh=False), usable(suite))
    every = pa.concat_tables([each.select(["seed", "label", "image"]) for each in kinds])
    return every.take(np.unique(schema.column(every, "image"), return_index=True)[1])


def photo_shape(suite: Suite, steps: Preprocess) -> Shape:
    """That of the run's photos, or of its generated images as the model gets them."""
    if dataset := _dataset_of(suite.store):
        return tuple(dataset["shape"])
    name = suite.store.read_table("seeds")["image"].drop_null()[0].as_py()
    height, width, planes = png.read_bytes(suite.store.inside(name)).shape
    if edits_photos(suite.store):
        return height, width, planes
    height = steps.rows[1] - steps.rows[0] if steps.rows else height
    size = steps.size or (height, width)
    scale = min(max(size[0] / height, size[1] / width) / steps.crop, 1)
    return round(height * scale), round(width * scale), planes


def fit_for(suite: Suite, steps: Preprocess) -> Fit:
    """Photos lack a generator's bars."""
    return Fit(steps if edits_photos(suite.store) else dataclasses.replace(steps, rows=None))


def cues_of(
    suite: Suite,
    dataset: Dataset,
    steps: Preprocess,
    store: RunStore,
    encoders: Mapping[str, str | None],
) -> list[Cue]:
    """The run's own channels of photos, or else those that a feature's edits move in the `dataset`.

    Args:
        steps: The model's, for the suite's images.
        store: Keeps the channels that have to be learned.
        encoders: Those that the user names in place of the run's.
    """
    shape, features = photo_shape(suite, steps), spurious_features(suite.store)
    rows, fit = None if edits_photos(suite.store) else steps.rows, fit_for(suite, steps)
    stored = _channels_of(suite.store) if features else None
    if stored:
        sources = Sources(suite.store, encoders)
        known = (_channel_cue(x, *stored) or _scored_cue(x, suite.store, sources) for x in features)
        if cues := list[Cue](itertools.islice(filter(None, known), _MOST_CUES)):
            return cues
    if not features or min(shape[:2]) < SMALLEST_SIDE:
        return []
    assert dataset.labels is not None
    photos = read_photo_set(Labelled(dataset, dataset.labels.values), shape, fit, _LEARNED_ON)
    if stored is None:
        space = photo_space(photos, Channels(), store)
        stored = space.editor, space.typical
    editor, typical = stored
    assert photos.labels is not None
    real, labels = measured(editor, photos.pixels[:_MEASURED]), photos.labels[:_MEASURED]
    found: dict[int, str] = {}
    for feature in features[:_MOST_CUES]:
        if len(cases := _pairs_of(suite, feature)[:_PAIRS]):
            before, after = (
                read_cases(suite, cases, x, rows, fit, shape) for x in ("original", "image")
            )
            changes = measured(editor, after) - measured(editor, before)
            channel = _most_moved(changes, schema.column(cases, "label"), real, labels)
            if channel is not None:
                found.setdefault(channel, feature["description"])
    return [ChannelCue(name, editor, (each,), typical[each]) for each, name in found.items()]


def unmeasured(suite: Suite, cues: Sequence[Cue]) -> list[str]:
    """The run's shortcuts that none of the cues stands for."""
    found = dict.fromkeys(feature["description"] for feature in spurious_features(suite.store))
    return [name for name in found if all(cue.description != name for cue in cues)]


def _pairs(suite: Suite) -> pa.Table:
    if not suite.is_audited:
        return suite.shortcut_cases
    return training_cases_of(suite.store).filter(pc.field("label").is_valid())


def _pairs_of(suite: Suite, feature: Row) -> pa.Table:
    """Only to see which channel they move, so the gate's will do where there are no others."""
    if not suite.is_audited:
        return suite.shortcut_cases.filter(pc.field("channel").isin(feature["channels"]))
    pairs = pairs if len(pairs := _pairs(suite)) else suite.shortcut_cases
    is_unnumbered = pc.field("feature").is_null() & pc.field("channel").isin(feature["channels"])
    return pairs.filter(is_unnumbered | (pc.field("feature") == feature["feature"]))


def _dataset_of(run: RunStore) -> dict[str, Any] | None:
    return open_record(run).summary["dataset"] if has_record(run) else None


def _channels_of(run: RunStore) -> tuple[PhotoRenderer, np.ndarray] | None:
    """Those that it learned from its photos, with their typical measures."""
    if not (dataset := _dataset_of(run)):
        return None
    settings = Channels(**run.manifest()["config"]["channels"])
    return stored_channels(run, dataset["channels"], tuple(dataset["shape"]), settings)


def _channel_cue(feature: Row, editor: PhotoRenderer, typical: np.ndarray) -> ChannelCue | None:
    """The user's own channels are code, which is never run from a stored run."""
    channels = tuple(each for each in feature["channels"] if each < len(editor.slots))
    if feature["source"] != PHOTOS or not channels:
        return None
    about = (editor, channels[:_MOST_CHANNELS], typical[channels[0]], _favoured(feature))
    return ChannelCue(feature["description"], *about)


def _scored_cue(feature: Row, run: RunStore, sources: Sources) -> ScoredCue | None:
    if feature["source"] in (PHOTOS, GENERATOR) or not feature["groups"]:
        return None
    table = run.read_table("image_scores").select(["hash", f"feature_{feature['feature']}"])
    names = {1 if group["present"] else -1: group["cue"] for group in feature["groups"]}
    try:
        reopened = sources.reopened(feature, feature["feature"])
    except EncoderUnavailableError as error:
        logger.warning("%s The repair can only weigh the photos that the run has scored.", error)
        reopened = None
    scores = dict(zip(*table.to_pydict().values(), strict=True))
    return ScoredCue(feature["description"], names, scores, _favoured(feature), reopened)


def _favoured(feature: Row) -> int | None:
    return None if feature["favours"] is None else int(feature["favours"])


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
