"""What a feature's card shows: its edit step by step, matched real photos, and its four groups."""

import itertools

import numpy as np

from detect_jax.auditing.candidate import EXTREME
from detect_jax.auditing.frames import FRAMES, stored_frames
from detect_jax.auditing.hosts import Hosts
from detect_jax.auditing.hypothesis import Hypothesis, Photos
from detect_jax.auditing.naming import Wording
from detect_jax.auditing.outlines import THUMBNAIL, shrunk
from detect_jax.auditing.pairs import hosts_of
from detect_jax.auditing.record import Row
from detect_jax.auditing.statistics import centred
from detect_jax.core import hosts as machines
from detect_jax.data import png
from detect_jax.spaces.photos.photo_set import Split, in_turns
from detect_jax.spaces.photos.sample import truths_at
from detect_jax.suite.harness import Harness

_EXAMPLES, _RARE = 4, 16


def shown(harness: Harness, lead: Hypothesis, sides: Wording, folder: str) -> Row:
    if lead.pairs is None or not len(lead.pairs.rows):
        return {"pairs": _matched(harness, lead) if lead.photos else []}
    row, hosts = lead.clearest_hosts(1), hosts_of(lead.candidate)
    way = lead.way_against(row) * EXTREME
    path = lead.candidate.edited(rows := row.repeat(len(FRAMES)), FRAMES * way)
    # An edit that ends where typical images do is shown up to there.
    if (path.deltas[len(FRAMES) // 2] == path.deltas[-1]).all():
        path = lead.candidate.edited(rows, FRAMES * way / 2)
    images, truths = path.images / np.float32(255), truths_at(hosts.truths, rows)
    frames = stored_frames(harness, images, folder, truths)
    deltas = (path.deltas[:, 0] + 0.0).tolist()
    shows = sides.shown_by(way[0])
    return frames | {"example": frames["frames"][-1], "frame_deltas": deltas, "edit_shows": shows}


def groups(harness: Harness, lead: Hypothesis, sides: Wording, is_pictured: bool) -> list[Row]:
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
                **lead.seen.tally(group),
                "examples": [example(harness, lead.photos, row, lead.seen) for row in chosen],
            }
        )
    return found


def counter_examples(harness: Harness, lead: Hypothesis) -> list[Row]:
    """Of every split, and of both kinds in turn. Those that the model does worst on come first."""
    if lead.photos is None:
        return []
    hosts, (without, with_it) = lead.photos.hosts, lead.groups(*Split)[2:]
    rows = np.flatnonzero(without | with_it)
    rows = rows[np.argsort(hosts.scores[rows, hosts.classes[rows]], kind="stable")]
    return [example(harness, lead.photos, row) for row in rows[in_turns(with_it[rows])][:_RARE]]


def _matched(harness: Harness, lead: Hypothesis) -> list[list[Row]]:
    """Each counter-example, after the photo of its class that is most like it but for the cue."""
    assert lead.photos is not None and lead.scores is not None
    (dataset, _, names), hosts, found = lead.photos, lead.seen, []
    if names:
        looks = names.phrases.vectors
    else:
        looks = np.concatenate(
            [shrunk(x[None] / np.float32(255), THUMBNAIL) for x in dataset.pixels]
        )
    looks, cue = (centred(x, hosts.classes) for x in (looks.reshape(len(looks), -1), lead.scores))
    looks = looks - np.outer(cue, cue @ looks / (cue @ cue + 1e-9))
    cells = lead.groups(Split.DISCOVER, Split.CONFIRM)
    for place, (usual, against) in enumerate(
        zip(cells[:2], map(np.flatnonzero, cells[2:]), strict=True)
    ):
        clearest = against[np.argsort(-np.abs(lead.scores[against] - 0.5))[: 2 * _EXAMPLES]]
        worst = clearest[np.argsort(hosts.scores[clearest, hosts.classes[clearest]])]
        for row in worst[: _EXAMPLES // 2]:
            if (others := np.flatnonzero(usual & (hosts.classes == hosts.classes[row]))).size:
                match = others[np.linalg.norm(looks[others] - looks[row], axis=1).argmin()]
                both = (example(harness, lead.photos, each, hosts) for each in (match, row))
                found.append([each | {"favoured": place == 0} for each in both])
    return found


def example(harness: Harness, photos: Photos, row: int, seen: Hosts | None = None) -> Row:
    """`seen` may be the photos' mirror images."""
    dataset, hosts = photos.dataset, seen or photos.hosts
    path = f"photos/{hosts.number[row]:06d}{'' if hosts is photos.hosts else '-mirrored'}.png"
    if machines.is_leader():
        harness.store.write_bytes(path, png.encode(hosts.read(np.array([row]))[0] / 255))
    answer = {"correct": bool(hosts.correct[row]), "prediction": float(hosts.predictions[row])}
    label = None if dataset.labels is None else float(dataset.labels[row])
    return {"image": path, "name": dataset.names[row], "label": label} | answer
