"""Fresh images from a run's generator, each without its shortcuts and with them."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from detect_jax.auditing import learned
from detect_jax.auditing.candidate import EXTREME, TYPICAL
from detect_jax.auditing.framing import Framing
from detect_jax.auditing.generated import Draw
from detect_jax.auditing.style_edit import StyleEdit
from detect_jax.core.batches import images_per_batch, slices
from detect_jax.core.errors import InputError
from detect_jax.core.progress import progress_bar
from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.data.dataset import Dataset, Labels
from detect_jax.encoders.folders import EncoderUnavailableError
from detect_jax.engine.reduced_images import ReducedImages, reduction_for
from detect_jax.engine.whole_images import whole_images
from detect_jax.judges.base import Judge
from detect_jax.judges.config import judge_from
from detect_jax.repair import shortcuts
from detect_jax.repair.examples import Chunk, Examples, Kind
from detect_jax.repair.subject import Subject
from detect_jax.spaces.config import space_from
from detect_jax.spaces.generator import LatentSpace
from detect_jax.spaces.photos.reading import Fit, Shape
from detect_jax.suite.reopening import Unavailable, stored_source
from detect_jax.suite.stored import Suite

_FIRST_SEED = 2**30  # far from those of a search and of the audit's splits
_MOST_SEEDS, _PIXELS = 2000, 2**29  # of one image of each
_JUDGED = 8  # pairs at a time, at least
_UNSURE = 0.2  # the share of the seeds that are too near the boundary to label
_SOURCE = -(2**20)  # below those of the suite's cases

logger = logging.getLogger(__name__)


class Drawn(NamedTuple):
    images: np.ndarray  # uint8 [n, 2, h, w, c]: with the cues for the label, and against it
    labels: np.ndarray  # [n]

    def chunks(self, cues: int) -> Iterator[Chunk]:
        """For a repair that measures that many `cues` in photos."""
        for part in slices(len(self.labels), images_per_batch(self.images.shape[2:])):
            labels = self.labels[part]
            sources = _SOURCE - part.start - np.arange(len(labels))
            about = (labels, np.zeros((len(labels), cues), int), sources, np.ones(len(labels)))
            for end, kind in enumerate((Kind.SEED, Kind.SWAPPED)):
                yield Examples(np.full(len(labels), kind), *about), self.images[part, end]

    def as_photos(self, names: tuple[str, ...]) -> Dataset:
        """Like the model's training images, so that a control learns nothing of the cues."""
        labels = Labels(self.labels.astype(np.int32), names)
        return Dataset(self.images[:, 0].__getitem__, np.arange(len(self.labels)), labels)


def stored_edits(suite: Suite) -> list[dict[str, np.ndarray]]:
    """Of the shortcuts that a generator showed. Runs of format 1 have none."""
    numbers = (row["feature"] for row in shortcuts.spurious_features(suite.store))
    return [x for n in numbers if "steps" in (x := learned.read(suite.store, n))]


def drawn_from(
    suite: Suite, subject: Subject, given: ConfigDict, store: RunStore, shape: Shape, fit: Fit
) -> Drawn | None:
    """None unless the run has stored a generator's edit for a shortcut, and that can be opened.

    A pair's label is SigLIP's, where that was the run's judge. Otherwise it is the model's mean
    answer over both ends, in which the cues cancel.

    Args:
        given: The `retest` section, which says anew where the run's parts are.
    """
    if not (edits := stored_edits(suite)) or not (space := _generator_of(suite, given.generator)):
        return None
    count = min(_MOST_SEEDS, _PIXELS // int(np.prod(space.image_shape[:2])))
    random, framing = np.random.default_rng(0), Framing(*edits[0]["framing"])
    styles = space.styles(_FIRST_SEED + np.arange(count)).repeat(2, axis=0)
    for stored in edits:
        edit = StyleEdit(*(stored[name] for name in StyleEdit._fields))
        amounts = random.choice((-1, 1), count) * random.uniform(TYPICAL, EXTREME, count)
        styles = edit.moved(styles, np.outer(amounts, (1, -1)).ravel())[0]
    draw, judge = _drawer(space, subject), _siglip_of(suite, given.judge, store)
    images, values, judged, rows = [], [], [], slice(*subject.rows or (None,))
    with progress_bar("Drawing counterfactuals", len(styles)) as advance:
        for part in slices(len(styles), 2 * max(images_per_batch(space.image_shape), _JUDGED)):
            drawn = framing(draw(styles[part]))[:, rows]
            images.append(np.stack([fit(x, shape) for x in drawn]))
            values.append(subject.task.read(subject.system(images[-1] / np.float32(255))))
            judged += [judge.label(drawn[::2] / np.float32(255))] if judge else []
            advance(len(drawn))
    task, answers = subject.task, np.concatenate(values).reshape(count, 2, -1)
    margins = task.margin(mean := answers.mean(axis=1), task.reference(mean))
    labels = np.where(margins >= np.nanquantile(margins, _UNSURE), task.predict(mean), np.nan)
    labels = np.concatenate(judged) if judged else labels
    kept = np.flatnonzero(np.isfinite(labels + margins))
    classes, own = np.unique(labels[kept], return_inverse=True)
    first, second = (task.class_margins(answers[kept, x], classes) for x in range(2))
    is_for = (first >= second)[np.arange(len(kept)), own, None]
    order = 2 * kept[:, None] + np.where(is_for, (0, 1), (1, 0))
    return Drawn(np.concatenate(images)[order], labels[kept].astype(int))


def _drawer(space: LatentSpace, subject: Subject) -> Draw:
    if not subject.rows and (reduction := reduction_for(space, subject.preprocess)) > 1:
        return ReducedImages(space, reduction)
    render = whole_images(space)
    return lambda styles: png.to_bytes(render(styles))


def _siglip_of(suite: Suite, given: ConfigDict, store: RunStore) -> Judge | None:
    """A reference model may share the shortcut, and an endpoint would charge for every pair."""
    if suite.config["judge"]["kind"] != "siglip":
        return None
    try:
        model = given.model or stored_source(suite.store, "judge.model", "retest.judge.model")
        config = {"judge": suite.config["judge"] | {"model": model}, "task": suite.config["task"]}
        found = judge_from(ConfigDict(config), store, np.zeros(0))
    except (Unavailable, EncoderUnavailableError) as error:
        logger.warning("%s Without it the model labels its own counterfactuals.", error)
        return None
    return found.judge if found else None


def _generator_of(suite: Suite, given: ConfigDict) -> LatentSpace | None:
    try:
        path = given.path or stored_source(suite.store, "generator.path", "retest.generator.path")
    except Unavailable as error:
        logger.warning("%s Without it the repair has only the run's own cases.", error)
        return None
    space = space_from(ConfigDict({"generator": suite.config["generator"] | {"path": path}}))
    if space.fingerprint() != suite.store.manifest()["hashes"]["generator"]:
        raise InputError(f"{path} is not the run's generator. Give that in retest.generator.path.")
    return space
