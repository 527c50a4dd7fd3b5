"""A candidate's edited images, which a sweep makes once for all of its models."""

from collections.abc import Hashable

import numpy as np

from detect_jax.auditing.candidate import Candidate, Edited
from detect_jax.core.sharing import is_sharing, shared

_MOST_BYTES = 2**30


def edited(candidate: Candidate, rows: np.ndarray, amounts: np.ndarray) -> Edited:
    """As `candidate.edited`."""
    hosts, cue = candidate.hosts, candidate.cue
    if not (is_sharing() and hosts and len(rows)):
        return candidate.edited(rows, amounts)
    # Donors are drawn by split and class, and a model's NaN takes a photo out of those.
    about = (
        hosts.read,
        hash((hosts.split.tobytes(), hosts.classes.tobytes())),
        cue.source,
        cue.key,
    )
    kept = shared("edits", dict[Hashable, tuple[np.ndarray, np.ndarray]])
    keys = [(about, *each) for each in zip(rows.tolist(), amounts.tolist(), strict=True)]
    made: dict[Hashable, tuple[np.ndarray, np.ndarray]] = {}
    if new := [place for place, key in enumerate(keys) if key not in kept]:
        pairs = zip(*candidate.edited(rows[new], amounts[new]), strict=True)
        made.update(zip((keys[place] for place in new), pairs, strict=True))
    if len(kept) * np.prod(hosts.shape) < _MOST_BYTES:
        kept.update(made)
    return Edited(*map(np.stack, zip(*(made.get(key) or kept[key] for key in keys), strict=True)))
