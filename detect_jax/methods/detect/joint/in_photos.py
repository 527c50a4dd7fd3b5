"""Checks a generator's shortcut against real photos: do those that show its cue score higher?"""

import dataclasses

import numpy as np

from detect_jax.methods.detect.beside import Beside
from detect_jax.methods.detect.context import Context
from detect_jax.methods.detect.evidence import figures
from detect_jax.methods.detect.evidence.observing import HeldOut, Suspect
from detect_jax.methods.detect.evidence.verdicts import REAL_SHIFT, SMALL_SHIFT
from detect_jax.methods.detect.evidence.weighing import SAME_CUE, Weighed, sides_of
from detect_jax.methods.detect.joint.swapping import Pool, at_both_ends, small_images
from detect_jax.methods.detect.joint.verdicts import Examined
from detect_jax.metrics.threshold import otsu
from detect_jax.spaces.photos.reading import stretched

_LEGIBLE = 0.9  # the accuracy on unseen generated images from which a measure can clear a cue
_FOLDS = 4


def checked(context: Context, pool: Pool, each: Examined, photos: Beside) -> Examined:
    """A linear measure of the cue is fitted on the edit's pairs, and read off held-out photos."""
    if each.outcome != "shortcut":
        return each
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import GroupKFold, cross_val_score

    album, held, label = photos.album, photos.weighed.held, pool.labels[each.favoured]
    assert album.class_labels is not None
    if label not in album.class_labels or len(each.swaps.row) < _FOLDS:
        return dataclasses.replace(each, outcome="unconfirmed")
    pairs = small_images(context, at_both_ends(each.edit, pool.styles[each.swaps.row]))
    real = np.stack([stretched(photo, pairs.shape[1:]) for photo in album.read(held.number)])
    inputs, place = pairs.reshape(len(pairs), -1), np.arange(len(pairs))
    # Strongly shrunk, or it would read the generator's artefacts, which no photo has.
    fit = RidgeClassifier(alpha=float(inputs.var(axis=0).sum()))
    legible = cross_val_score(
        fit, inputs, place % 2, groups=place // 2, cv=GroupKFold(_FOLDS)
    ).mean()
    measure = fit.fit(inputs, place % 2).decision_function(real.reshape(len(real), -1) / 255)

    favoured = int(np.searchsorted(album.class_labels, label))
    cued = (measure > otsu(measure).threshold) == each.side
    groups = figures.Groups(held.classes == favoured, cued, ~cued)
    shift = figures.shift(held, Suspect(0, favoured, each.side, each.push.value), groups)
    outcome = "artefact" if shift.high < SMALL_SHIFT and legible >= _LEGIBLE else "unconfirmed"
    if shift.low > 0 and shift.value >= REAL_SHIFT:
        outcome = "shortcut"
    twin = _twin(held, groups, photos.weighed)
    return dataclasses.replace(each, outcome=outcome, shift=shift, twin=twin)


def _twin(held: HeldOut, groups: figures.Groups, weighed: Weighed) -> int | None:
    own = sides_of(held, groups)
    for each in weighed.examined:
        if (
            each.verdict == "spurious"
            and abs(sides_of(held, each.standing.groups) @ own) >= SAME_CUE
        ):
            return each.channel
    return None
