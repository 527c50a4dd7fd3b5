"""What a suite keeps for a replay to measure cues afresh: the gate's photos, and their edits.

A case says whether one edit turns one answer, and a swap of real pixels turns many answers of a
clean model too. A check compares an edit with its control, or real photos with one another.
"""

import functools
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from detect_jax.auditing import rules
from detect_jax.auditing.features import Feature
from detect_jax.auditing.hypothesis import Hypothesis, Photos
from detect_jax.auditing.likeness import Likeness
from detect_jax.auditing.naming import worded
from detect_jax.auditing.pairs import both_ways, shard_name
from detect_jax.auditing.statistics import correlations
from detect_jax.data import png
from detect_jax.metrics.threshold import DISTINCT, separation_of
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.suite import schema
from detect_jax.suite.harness import Harness

_INT, _FLOAT, _TEXT = pa.int64(), pa.float64(), pa.string()
GATE_PHOTOS = pa.schema(
    {
        "seed": _INT,
        "image": _TEXT,
        "label": _FLOAT,
        "class": _FLOAT,
        "unit": _INT,
        "correct": pa.bool_(),
    }
)
CHECKS = pa.schema(
    {
        "feature": _INT,
        "description": _TEXT,
        "spurious": pa.bool_(),
        "favours": _FLOAT,
        "sign": _INT,
        "is_edit_enough": pa.bool_(),
        "scores": pa.list_(_FLOAT),
        "hosts": pa.list_(_INT),
        "edits": pa.list_(_TEXT),
    }
)
_MOST_CLEARED = 10
_SAME = 2  # see `Likeness.between`; cues that only go together are each checked
_HOSTS = {True: 64, False: 16}  # of a shortcut, and of a cue that would have to be a strong one


def checks_of(
    harness: Harness,
    photos: Photos,
    features: Sequence[Feature],
    dropped: Sequence[Hypothesis],
    with_cases: Collection[int],
) -> dict[str, pa.Table]:
    """For each shortcut that its cases cannot gate, and for the cues likeliest to become one.

    Args:
        dropped: The candidates that discovery cleared.
        with_cases: The rows of the features that have cases.
    """
    hosts, task = photos.hosts, harness.task
    if not len(gate := hosts.rows(Split.GATE)):
        return {}
    wanted: list[tuple[int | None, Hypothesis]] = []
    others: list[tuple[int | None, Hypothesis]] = [(None, each) for each in dropped]
    number: int | None
    for number, feature in enumerate(features):
        lead, verdict = feature.lead, feature.row["verdict"]
        turns_answers = task.classifies and not (task.needs_truth or lead.candidate.cue.is_real)
        if verdict == "spurious" and not (turns_answers and number in with_cases):
            wanted.append((number, lead))
        elif verdict in ("cleared", "unknown"):
            others += [(number, lead), *((None, x.hypothesis) for x in feature.members[1:])]
    known = [each.lead for each in features if each.row["verdict"] == "spurious"]
    wanted = [(n, x) for n, x in wanted if x.photos or x.candidate.hosts is hosts]
    shortcuts = len(wanted)
    wanted += _likeliest(photos, others, known)

    rows, work = [], {"photos": functools.partial(_saved_photos, harness, photos, gate)}
    for place, (number, each) in enumerate(wanted):
        is_spurious, edited = place < shortcuts, gate[:0]
        if each.candidate.hosts is hosts:
            edited = hosts.rows(Split.GATE, each.favoured(hosts))[: _HOSTS[is_spurious]]
        name = shard_name(each.candidate, edited) if len(edited) else None
        if name:
            work[name] = functools.partial(_saved_edits, harness, each, edited, name)
        named = worded(harness, each, False) if number is None else None
        rows.append(
            {
                "feature": number,
                "description": named.description
                if named
                else features[number or 0].row["description"],
                "spurious": is_spurious,
                "favours": each.label,
                "sign": each.sign,
                "is_edit_enough": each.is_edit_enough(Split.CONFIRM, rules.RISK),
                "scores": [] if each.scores is None else each.scores[gate].tolist(),
                "hosts": [int(np.flatnonzero(gate == row)[0]) for row in edited],
                "edits": [f"gate/{name}/{at}.png" for at in range(2 * len(edited))],
            }
        )
    saved = harness.once_each("checks", "Saving the replay's checks", work)[0]
    return {"gate_photos": saved, "checks": pa.Table.from_pylist(rows, CHECKS)}


def _likeliest(
    photos: Photos, others: Sequence[tuple[int | None, Hypothesis]], known: Sequence[Hypothesis]
) -> list[tuple[int | None, Hypothesis]]:
    """Irrelevant cues that are things or kinds of their own, then those that go with a label."""
    hosts, likeness = photos.hosts, Likeness(photos.hosts, True)
    rows, chosen = hosts.split == Split.DISCOVER, list[tuple[int | None, Hypothesis]]()

    def promise(each: Hypothesis) -> float:
        assert each.scores is not None
        scores = each.scores[rows]
        is_distinct = each.candidate.cue.is_real + (separation_of(scores) >= DISTINCT)
        return is_distinct + np.abs(correlations(hosts.members[rows] * 1.0, scores)).max()

    usable = [
        (number, each)
        for number, each in others
        if each.photos and (each.candidate.hosts is None or each.candidate.hosts is hosts)
        if each.relevance(Split.CONFIRM) == "irrelevant"
    ]
    for number, each in sorted(usable, key=lambda x: -promise(x[1])):
        is_known = any(likeness.are_one_cue(x, each) for x in known)
        is_repeat = any(likeness.between(x, each) >= _SAME for _, x in chosen)
        if len(chosen) < _MOST_CLEARED and not (is_known or is_repeat):
            chosen.append((number, each))
    return chosen


def _saved_photos(harness: Harness, photos: Photos, gate: np.ndarray) -> pa.Table:
    dataset, hosts, _ = photos
    paths = [f"gate/{number:06d}.png" for number in hosts.number[gate]]
    for part in hosts.parts(len(gate)):
        contents = png.encode_all(dataset.pixels[gate[part]] / np.float32(255))
        for path, content in zip(paths[part], contents, strict=True):
            harness.store.write_bytes(path, content)
    assert dataset.labels is not None
    known = {"label": dataset.labels[gate], "class": hosts.labels[hosts.classes[gate]]}
    about = {"unit": hosts.units_of(gate), "correct": hosts.correct[gate]}
    return schema.table(GATE_PHOTOS, seed=hosts.number[gate], image=paths, **known, **about)


def _saved_edits(harness: Harness, each: Hypothesis, rows: np.ndarray, name: str) -> pa.Table:
    images = np.concatenate(both_ways(each.candidate, rows)) / np.float32(255)
    for place, content in enumerate(png.encode_all(images)):
        harness.store.write_bytes(f"gate/{name}/{place}.png", content)
    return pa.table({"row": rows})
