"""A shortcut's cases: its cue, edited against a trustworthy label, until the model wavers."""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from detect_jax.auditing import shared_edits
from detect_jax.auditing.candidate import EXTREME
from detect_jax.auditing.features import Feature
from detect_jax.auditing.hypothesis import Hypothesis
from detect_jax.auditing.outlines import intact
from detect_jax.auditing.pairs import COSTLY_PAIRS, hosts_of, shard_name
from detect_jax.core.batches import slices
from detect_jax.core.tasks import Task
from detect_jax.data import png
from detect_jax.spaces.photos.family import Place
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.sample import truths_at
from detect_jax.suite import schema
from detect_jax.suite.cases import record, with_errors
from detect_jax.suite.corrections import Corrections
from detect_jax.suite.harness import Harness
from detect_jax.suite.seeds import Seeds, original_path

# With more, a mild shortcut fails too few cases. With flips alone, only the hardest hosts are left.
_MARGIN_LEFT = 1 / 3


def cases_of(harness: Harness, features: Sequence[Feature], split: Split, most: int) -> pa.Table:
    """Of each spurious feature that has an edit, on at most that many hosts of the split."""
    work, numbers = {}, []
    for number, feature in enumerate(features):
        lead = feature.lead
        if feature.row["verdict"] == "spurious" and (hosts := lead.candidate.hosts):
            rows = hosts.rows(split, lead.favoured(hosts))[:most]
            name = shard_name(lead.candidate, rows, float(lead.label), lead.sign)
            work[name] = functools.partial(_cases, harness, lead, rows)
            numbers.append(number)
    made = harness.once_each("shortcut_cases", "Making the shortcuts' cases", work)
    tables = [
        schema.with_columns(t, feature=[n] * len(t)) for n, t in zip(numbers, made, strict=True)
    ]
    joined = pa.concat_tables([schema.SHORTCUT_CASES.empty_table(), *tables])
    return relabelled(joined, Corrections.read(harness.store), harness.task)


def relabelled(cases: pa.Table, corrections: Corrections, task: Task) -> pa.Table:
    given = zip(cases["image"].to_pylist(), cases["judge_label"].to_pylist(), strict=True)
    labels = [corrections.labels.get(image, label) for image, label in given]
    return with_errors(schema.with_columns(cases, label=labels), task)


def _cases(harness: Harness, lead: Hypothesis, rows: np.ndarray) -> pa.Table:
    hosts, tables = hosts_of(lead.candidate), [schema.SHORTCUT_CASES.empty_table()]
    if hosts.given_labels is None and harness.judge is None:  # nobody could label a case
        return tables[0]
    is_costly = hosts.given_labels is None and harness.judge and harness.judge.costly
    for part in slices(len(rows), COSTLY_PAIRS) if is_costly else hosts.parts(len(rows)):
        if not (is_costly and sum(map(len, tables)) >= 2 * COSTLY_PAIRS):
            tables.append(_some_cases(harness, lead, rows[part]))
    return pa.concat_tables(tables)


def _some_cases(harness: Harness, lead: Hypothesis, rows: np.ndarray) -> pa.Table:
    task, hosts, cue = harness.task, hosts_of(lead.candidate), lead.candidate.cue
    edited, deltas = shared_edits.edited(lead.candidate, rows, EXTREME * lead.way_against(rows))
    edited, originals = edited / np.float32(255), hosts.read(rows) / np.float32(255)
    before, said = task.reference(values := hosts.values[rows]), hosts.predictions[rows]
    margin, truths = task.margin(values, before), truths_at(hosts.truths, rows)
    kept = task.margin(harness.ask(edited, truths), before) < _MARGIN_LEFT * margin
    # A swap of real pixels keeps the subject, however little of the picture that is.
    kept &= intact(originals, edited) | (cue.is_real and cue.place is Place.SURROUNDINGS)
    labels = np.full(len(rows), np.nan) if hosts.given_labels is None else hosts.given_labels[rows]
    if hosts.given_labels is None and (judge := harness.judge) and kept.any():
        first, second = judge.label(originals[kept]), judge.label(edited[kept])
        labels[kept] = np.where(task.agrees(second, first), first, np.nan)
    if not (kept := kept & task.agrees(said, labels)).any():
        return schema.SHORTCUT_CASES.empty_table()
    seeds = Seeds(hosts.number[rows], originals, before, margin, said, labels, truths=truths)
    seeds = seeds.rows(kept)
    for number, image in zip(seeds.number, seeds.images, strict=True):
        harness.store.write_bytes(original_path(number), png.encode(image))
    layer, _, place = cue.names[0].rpartition(":")
    table, _, _ = record(
        harness,
        seeds,
        edited[kept],
        lambda images, *_: np.ones(len(images), bool),
        lambda _: f"shortcut_{cue.source}_{cue.key}",
        layer=layer,
        channel=cue.channels[0],
        layer_channel=int(place),
        delta=deltas[kept, 0],
        oracle="confidence",
        evaluations=0,
        **dict.fromkeys(("verdict", "judge_verdict"), "spurious"),
        **dict.fromkeys(("label", "judge_label"), labels[kept]),
    )
    more = {"channels": [cue.channels] * len(table), "deltas": list(deltas[kept])}
    return schema.table(schema.SHORTCUT_CASES, **table.to_pydict(), **more)
