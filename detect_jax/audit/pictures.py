"""What a feature's card shows: its edit step by step, matched real photos, and its four groups."""

import itertools
from typing import Protocol

import numpy as np

from detect_jax.audit.candidate import EXTREME
from detect_jax.audit.frames import FRAMES, stored_frames
from detect_jax.audit.hypothesis import Hypothesis, Photos
from detect_jax.audit.outlines import THUMBNAIL, shrunk
from detect_jax.audit.pairs import hosts_of
from detect_jax.audit.record import Row
from detect_jax.audit.statistics import centred
from detect_jax.core import hosts as machines
from detect_jax.data import png
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.suite.harness import Harness

_EXAMPLES = 4


class Sides(Protocol):
    @property
    def absent(self) -> str: ...

    @property
    def present(self) -> str: ...


def clearest_hosts(lead: Hypothesis) -> np.ndarray:
    """The rows that its edit turns furthest."""
    assert lead.pairs is not None
    hosts, rows = hosts_of(lead.candidate), lead.pairs.rows
    before, after = hosts.scores[rows, hosts.classes[rows]], lead.own_scores()[:, 1]
    is_turned = (before > 0) & (after < 0)
    # An erased object leaves a smear, and a pasted one looks real.
    is_removal = (lead.way_against(rows) < 0) & lead.candidate.cue.is_real
    return rows[np.lexsort((after - before, is_removal, ~is_turned, before < 0))[:_EXAMPLES]]


def shown(harness: Harness, lead: Hypothesis, folder: str) -> Row:
    if lead.pairs is None or not len(lead.pairs.rows):
        return {"pairs": _matched(harness, lead) if lead.photos else []}
    row = clearest_hosts(lead)[:1]
    way = lead.way_against(row) * EXTREME
    # An edit that ends where typical images do is shown up to there.
    if np.equal(*(lead.candidate.edited(row, x).deltas for x in (way, way / 2))).all():
        way = way / 2
    path = lead.candidate.edited(row.repeat(len(FRAMES)), FRAMES * way)
    frames = stored_frames(harness, path.images / np.float32(255), folder)
    deltas = (path.deltas[:, 0] + 0.0).tolist()
    return frames | {"example": frames["frames"][-1], "frame_deltas": deltas}


def groups(harness: Harness, lead: Hypothesis, sides: Sides, is_pictured: bool) -> list[Row]:
    """The confirming photos by class and cue, with examples that show the cue clearly."""
    if lead.photos is None or lead.scores is None:
        return []
    kinds, found = itertools.product((True, False), repeat=2), []
    for group, (agrees, favoured) in zip(lead.groups(Split.CONFIRM), kinds, strict=True):
        is_present, rows = (agrees == favoured) == (lead.sign > 0), np.flatnonzero(group)
        clearest = rows[np.argsort(lead.scores[rows] * (-1 if is_present else 1), kind="stable")]
        chosen = clearest[:: max(len(rows) // (2 * _EXAMPLES), 1)][: _EXAMPLES * is_pictured]
        found.append(
            {
                "favoured": favoured,
                "agrees": agrees,
                "present": is_present,
                "cue": sides.present if is_present else sides.absent,
                "photos": len(rows),
                "correct": int(lead.photos.hosts.correct[rows].sum()),
                "examples": [_example(harness, lead.photos, row) for row in chosen],
            }
        )
    return found


def _matched(harness: Harness, lead: Hypothesis) -> list[list[Row]]:
    """Each counter-example, after the photo of its class that is most like it but for the cue."""
    assert lead.photos is not None and lead.scores is not None
    (dataset, hosts, names), found = lead.photos, []
    if names:
        looks = names.phrases.vectors
    else:
        looks = np.concatenate(
            [shrunk(x[None] / np.float32(255), THUMBNAIL) for x in dataset.pixels]
        )
    looks, cue = (centred(x, hosts.classes) for x in (looks.reshape(len(looks), -1), lead.scores))
    looks = looks - np.outer(cue, cue @ looks / (cue @ cue + 1e-9))
    cells = lead.groups(Split.DISCOVER, Split.CONFIRM)
    for usual, against in zip(cells[:2], map(np.flatnonzero, cells[2:]), strict=True):
        clearest = against[np.argsort(-np.abs(lead.scores[against] - 0.5))[: 2 * _EXAMPLES]]
        worst = clearest[np.argsort(hosts.scores[clearest, hosts.classes[clearest]])]
        for row in worst[: _EXAMPLES // 2]:
            if (others := np.flatnonzero(usual & (hosts.classes == hosts.classes[row]))).size:
                match = others[np.linalg.norm(looks[others] - looks[row], axis=1).argmin()]
                found.append([_example(harness, lead.photos, each) for each in (match, row)])
    return found


def _example(harness: Harness, photos: Photos, row: int) -> Row:
    dataset, hosts, _ = photos
    path = f"photos/{hosts.number[row]:06d}.png"
    if machines.is_leader():
        harness.store.write_bytes(path, png.encode(dataset.pixels[row] / np.float32(255)))
    answer = {"correct": bool(hosts.correct[row]), "prediction": float(hosts.predictions[row])}
    return {"image": path, "name": dataset.names[row]} | answer
