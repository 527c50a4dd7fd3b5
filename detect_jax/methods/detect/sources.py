"""Gathers a run's candidates for the audit: from its photos, its generator, or both."""

from typing import Any

import numpy as np
import pyarrow as pa

from detect_jax.audit.candidate import Candidate
from detect_jax.audit.encoded import seen_by
from detect_jax.audit.hosts import UNUSED, Images, observe
from detect_jax.audit.hypothesis import Photos
from detect_jax.audit.photo_channels import photo_channels
from detect_jax.audit.record import GENERATOR, PHOTOS
from detect_jax.audit.run import Proposed
from detect_jax.methods.detect import mining
from detect_jax.methods.detect.context import Context
from detect_jax.methods.detect.joint_edits import joint_edits
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.space import PhotoSpace

_BESIDE_A_GENERATOR = 3 * 2**30  # the first photo's number, where seeds have the low ones


def proposed_by(
    context: Context, space: PhotoSpace | None, screened: pa.Table, first_seed: int
) -> Proposed:
    """`space` has the run's photos, and `screened` the candidates of DETECT's seeds."""
    candidates: list[Candidate] = []
    photos, usual, on_photos, missing = None, None, context.space is space, list[str]()
    if space:
        dataset, everything = space.dataset, np.ones(space.channels.channels, bool)
        numbers = np.arange(len(dataset)) + (0 if on_photos else _BESIDE_A_GENERATOR)
        split = np.where(dataset.is_copy, UNUSED, dataset.split)
        images = Images(PHOTOS, numbers, split, dataset.shape, dataset.read, dataset.labels)
        photos = Photos(dataset, observe(context, images))
        if dataset.labels is not None:
            photos, candidates, missing = seen_by(context.settings.encoders, photos, context.task)
        wanted = mining.screened_channels(context) if on_photos else everything
        candidates += photo_channels(space, photos.hosts, wanted)
        usual = dataset.pixels[: len(dataset.rows(Split.DISCOVER))]
    if not on_photos:
        candidates += joint_edits(context, screened, first_seed, usual)
    return Proposed(candidates, photos, PHOTOS if on_photos else GENERATOR, missing)


def described(space: PhotoSpace) -> dict[str, Any]:
    """The photos, for the summary. It names none of them."""
    dataset = space.dataset
    return {
        "given": dataset.given,
        "read": len(dataset),
        **{split.name.lower(): len(dataset.rows(split)) for split in Split},
        "copies": int(dataset.is_copy.sum()),
        "unreadable": len(dataset.unreadable),
        "has_test_split": dataset.has_test_split,
        "shape": list(dataset.shape),
        "channels": space.source,
    }
