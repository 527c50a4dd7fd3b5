"""Whether the judge and the generator can be trusted. Each check gives figures and its `faults`."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from detect_jax.auditing.generated import Generated
from detect_jax.auditing.hosts import Hosts
from detect_jax.auditing.hypothesis import Photos
from detect_jax.auditing.outlines import THUMBNAIL, shrunk
from detect_jax.core.batches import map_in_batches, slices
from detect_jax.methods.detect.context import Context
from detect_jax.metrics.proportion import share_with_interval
from detect_jax.metrics.quality import coverage, quality_features
from detect_jax.spaces.photos.photo_set import PhotoSet, Split, in_turns
from detect_jax.spaces.photos.reading import Shape, stretched
from detect_jax.suite.schema import column

_AGREEMENT, _ACCURACY, _ANSWERED = 0.75, 0.8, 0.5  # the least shares that pass
_COVERED = 0.5
_PHOTOS, _COSTLY_PHOTOS, _AT_ONCE = 256, 32, 16
_FIRST_SAMPLE = 3 * 2**30


def checked(
    context: Context, seeds: pa.Table, photos: Photos | None, drawn: Generated | None
) -> dict[str, Any]:
    dataset = photos.dataset if photos else None
    return {
        "judge": _judge_check(context, seeds, dataset, drawn) if context.judge else None,
        "generator": _generator_check(context, dataset, drawn) if dataset and drawn else None,
    }


def _judge_check(
    context: Context, seeds: pa.Table, dataset: PhotoSet | None, drawn: Generated | None
) -> dict[str, Any]:
    """On the unedited seeds, beside the model, and on the user's photos, beside their labels."""
    judge, task, faults = context.judge, context.task, []
    assert judge is not None
    seeds = seeds.filter(np.isin(column(seeds, "status"), ("tested", "ambiguous", "insensitive")))
    on_seeds = _scored(context, column(seeds, "label"), column(seeds, "prediction"))
    if _falls_short(on_seeds["answered"], on_seeds["images"], _ANSWERED):
        faults.append(
            f"The judge could label only {on_seeds['answered']} of {on_seeds['images']} unedited "
            "images, so either it or the generator is weak. Look at the images in the run's folder."
        )
    disagrees = _falls_short(on_seeds["right"], on_seeds["answered"], _AGREEMENT)
    if disagrees and not (drawn and _agrees_where_surest(context, drawn.hosts)):
        faults.append(
            f"The judge and the model disagree on {on_seeds['answered'] - on_seeds['right']} of "
            f"{on_seeds['answered']} unedited images. Check the judge's task, class order and "
            "preprocessing with configs/evaluate_judge.py."
        )
    on_photos = None
    if dataset is not None and (labels := dataset.labels) is not None and task.classifies:
        rows = dataset.rows(Split.DISCOVER)[: _COSTLY_PHOTOS if judge.costly else _PHOTOS]

        def asked() -> pa.Table:
            parts = (
                _sized(dataset, rows[part], context.space.image_shape)
                for part in slices(len(rows), _AT_ONCE)
            )
            return pa.table({"label": np.concatenate(list(map(judge.label, parts)))})

        (said,) = context.once_each("judge_check", "Testing the judge", {"photos": asked})
        on_photos = _scored(context, column(said, "label"), labels[rows])
        if _falls_short(on_photos["right"], on_photos["answered"], _ACCURACY):
            faults.append(
                f"The judge is right on only {on_photos['right']} of the {on_photos['answered']} "
                "photos that it labelled. Give a better judge, or none."
            )
    return {"seeds": on_seeds, "photos": on_photos, "faults": faults}


def _agrees_where_surest(context: Context, hosts: Hosts) -> bool:
    """A shortcut sets a model against a good judge too, but not where cue and task concur."""
    judge, rows = context.judge, hosts.rows(Split.DISCOVER)
    if judge is None or not context.task.classifies or not len(rows):
        return False
    rows = rows[np.argsort(-hosts.scores[rows, hosts.classes[rows]], kind="stable")]
    rows = rows[in_turns(hosts.classes[rows])][: min(_COSTLY_PHOTOS, math.ceil(len(rows) / 2))]

    def asked() -> pa.Table:
        return pa.table({"label": judge.label(hosts.read(rows) / np.float32(255))})

    name = f"surest-{hosts.number[rows[0]]}"
    (said,) = context.once_each("judge_check", "Testing the judge", {name: asked})
    scored = _scored(context, column(said, "label"), hosts.predictions[rows])
    return scored["right"] >= _AGREEMENT * scored["answered"] > 0


def _generator_check(context: Context, dataset: PhotoSet, drawn: Generated) -> dict[str, Any]:
    """Whether it draws images like the user's photos."""
    rows, faults = np.arange(min(len(dataset), _PHOTOS)), []

    def measured() -> pa.Table:
        styles, fake, real = drawn.space.untruncated().styles(_FIRST_SAMPLE + rows), [], []
        for part in slices(len(rows), _AT_ONCE):
            fake.append(_features(drawn.draw(styles[part]) / np.float32(255)))
            real.append(_features(_sized(dataset, rows[part], drawn.hosts.shape)))
        return pa.table({"coverage": [coverage(np.concatenate(real), np.concatenate(fake))]})

    (table,) = context.once_each("generator_check", "Testing the generator", {"photos": measured})
    if (covered := table["coverage"][0].as_py()) < _COVERED:
        faults.append(
            f"The generator's images cover only {covered:.0%} of your photos, so what it does "
            "not show proves little. Train it further on them."
        )
    return {"coverage": covered, "framing": drawn.framing._asdict(), "faults": faults}


def _features(images: np.ndarray) -> np.ndarray:
    return map_in_batches(quality_features, _AT_ONCE, 2 * shrunk(images, 2 * THUMBNAIL) - 1)


def _sized(dataset: PhotoSet, rows: np.ndarray, shape: Shape) -> np.ndarray:
    return np.stack([stretched(photo, shape) for photo in dataset.read(rows)]) / np.float32(255)


def _scored(context: Context, said: np.ndarray, wanted: np.ndarray) -> dict[str, int]:
    answered = ~np.isnan(said)
    right = context.task.agrees(said[answered], wanted[answered])
    return {"images": len(said), "answered": int(answered.sum()), "right": int(right.sum())}


def _falls_short(hits: int, count: int, least: float) -> bool:
    """Halfway between the share and the top of its interval, so that chance seldom fails one."""
    share, _, most = share_with_interval(hits, count) or (1, 1, 1)
    return (share + most) / 2 < least
