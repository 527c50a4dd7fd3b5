"""Whether the judge and the generator can be trusted. Each check gives figures and its `faults`."""

from typing import Any

import numpy as np
import pyarrow as pa

from detect_jax.core.batches import map_in_batches, slices
from detect_jax.data import png
from detect_jax.judges.base import Vote
from detect_jax.methods.detect.context import Context
from detect_jax.methods.detect.joint.swapping import COSTLY_PAIRS, FIRST_SAMPLE, Pool, drawn
from detect_jax.methods.detect.outlines import THUMBNAIL, shrunk
from detect_jax.metrics.proportion import share_with_interval
from detect_jax.metrics.quality import coverage, quality_features
from detect_jax.models.weights import fingerprint
from detect_jax.spaces.generator import LatentSpace
from detect_jax.spaces.photos.album import Album
from detect_jax.spaces.photos.reading import stretched
from detect_jax.suite.schema import column

_AGREEMENT, _ACCURACY, _ANSWERED = 0.75, 0.8, 0.5  # the least shares that pass
_COVERED = 0.5
_PHOTOS, _COSTLY_PHOTOS, _AT_ONCE = 256, 32, 16


def judge_check(context: Context, seeds: pa.Table, album: Album | None) -> dict[str, Any]:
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
    if _falls_short(on_seeds["right"], on_seeds["answered"], _AGREEMENT):
        faults.append(
            f"The judge and the model disagree on {on_seeds['answered'] - on_seeds['right']} of "
            f"{on_seeds['answered']} unedited images. Check the judge's task, class order and "
            "preprocessing with configs/evaluate_judge.py."
        )
    on_photos = None
    if album is not None and (labels := album.labels) is not None and task.classifies:
        rows = album.held_out[: _COSTLY_PHOTOS if judge.costly else _PHOTOS]

        def asked() -> pa.Table:
            parts = (_as_drawn(context, album, rows[part]) for part in slices(len(rows), _AT_ONCE))
            return pa.table({"label": np.concatenate(list(map(judge.label, parts)))})

        (said,) = context.once_each("judge_check", "Testing the judge", {"photos": asked})
        on_photos = _scored(context, column(said, "label"), labels[rows])
        if _falls_short(on_photos["right"], on_photos["answered"], _ACCURACY):
            faults.append(
                f"The judge is right on only {on_photos['right']} of the {on_photos['answered']} "
                "photos that it labelled. Give a better judge, or none."
            )
    return {"seeds": on_seeds, "photos": on_photos, "faults": faults}


def judge_follows(context: Context, cases: pa.Table) -> bool:
    """Whether the judge takes a shortcut's edits for relevant."""
    judge, rows = context.judge, cases.to_pylist()[:COSTLY_PAIRS]
    if judge is None or not rows:
        return False

    def asked() -> pa.Table:
        before, after = (
            np.stack(
                [_fitted(context, png.read_bytes(context.store.path / row[key])) for row in rows]
            )
            for key in ("original", "image")
        )
        return pa.table({"vote": list(map(str, judge.relevance(before, after)))})

    name = fingerprint((), str([row["image"] for row in rows]))[:16]
    (table,) = context.once_each("judge_check", "Testing the judge", {name: asked})
    votes = table["vote"].to_pylist()
    return votes.count(Vote.RELEVANT) > votes.count(Vote.IRRELEVANT)


def generator_check(context: Context, pool: Pool | None, album: Album | None) -> dict[str, Any]:
    """Whether it draws more than one class, and images like the user's photos."""
    space, task, faults, covered = context.space, context.task, [], None
    assert isinstance(space, LatentSpace)
    # A detector's seeds all show its target, and a conditional generator may be held to one class.
    if pool and task.classifies and not task.locates and space.label is None:
        others = len(pool.classes) - np.bincount(pool.classes, minlength=1).max()
        if others < 3 and not (task.targets and not task.yes_or_no):
            faults.append(
                "The model gives nearly all of the generator's images one answer, so the generator "
                "may not draw the other. Raise generator.truncation, or train it further."
            )
    if album is not None:
        rows = np.arange(min(len(album), _PHOTOS))

        def measured() -> pa.Table:
            styles = space.untruncated().styles(FIRST_SAMPLE + rows)
            fake = np.concatenate([_features(images) for _, images in drawn(context, styles)])
            real = [
                _features(_as_drawn(context, album, rows[p])) for p in slices(len(rows), _AT_ONCE)
            ]
            return pa.table({"coverage": [coverage(np.concatenate(real), fake)]})

        (table,) = context.once_each(
            "generator_check", "Testing the generator", {"photos": measured}
        )
        if (covered := table["coverage"][0].as_py()) < _COVERED:
            faults.append(
                f"The generator's images cover only {covered:.0%} of your photos, so what it does "
                "not show proves little. Train it further on them."
            )
    return {"coverage": covered, "faults": faults}


def _features(images: np.ndarray) -> np.ndarray:
    return map_in_batches(quality_features, _AT_ONCE, 2 * shrunk(images, 2 * THUMBNAIL) - 1)


def _as_drawn(context: Context, album: Album, rows: np.ndarray) -> np.ndarray:
    return np.stack([_fitted(context, photo) for photo in album.read(rows)])


def _fitted(context: Context, photo: np.ndarray) -> np.ndarray:
    """A uint8 photo at the generator's size, which is what the judge was set up for."""
    return stretched(photo, context.space.image_shape) / np.float32(255)


def _scored(context: Context, said: np.ndarray, wanted: np.ndarray) -> dict[str, int]:
    answered = ~np.isnan(said)
    right = context.task.agrees(said[answered], wanted[answered])
    return {"images": len(said), "answered": int(answered.sum()), "right": int(right.sum())}


def _falls_short(hits: int, count: int, least: float) -> bool:
    """Halfway between the share and the top of its interval, so that chance seldom fails one."""
    share, _, most = share_with_interval(hits, count) or (1, 1, 1)
    return (share + most) / 2 < least
