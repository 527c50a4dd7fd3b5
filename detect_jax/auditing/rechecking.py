"""Runs a suite's checks on another model. docs/reference/replay.md gives the rules."""

import itertools
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from detect_jax.auditing import rules
from detect_jax.auditing.candidate import degrees_of, four_groups, sides_of
from detect_jax.auditing.checks import CHECKS
from detect_jax.auditing.hosts import Hosts, Images, observe, with_reflections
from detect_jax.auditing.record import Row
from detect_jax.auditing.statistics import (
    Estimate,
    edit_effect,
    observed_effect,
    spread_within,
    towards,
)
from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.sample import truths_at
from detect_jax.suite import truths
from detect_jax.suite.harness import Harness
from detect_jax.suite.schema import column

_DOUBT = 0.25  # the benefit of it that a known shortcut gets: its lower bound's risk


def checked(harness: Harness, suite: RunStore) -> dict[str, Any]:
    """For the replay's summary."""
    checks, gate = (
        suite.table_or_empty("checks", CHECKS).to_pylist(),
        suite.read_table("gate_photos"),
    )
    paths, seeds = column(gate, "image"), column(gate, "seed")

    def read(names: Any) -> np.ndarray:
        return np.stack([png.read_bytes(suite.inside(name)) for name in names])

    height, width, planes = read(paths[:1]).shape[1:]
    images = Images(
        f"gate-{zlib.crc32(repr(gate.to_pydict()).encode())}",  # a suite may be made anew
        seeds,
        np.full(len(gate), Split.DISCOVER),
        (height, width, planes),
        lambda rows: read(paths[rows]),
        column(gate, "label"),
        given_classes=column(gate, "class"),
        units=column(gate, "unit"),
        truths=truths.of_seeds(suite, seeds),
    )
    hosts = observe(harness, images)
    if not all(each["hosts"] for each in checks):
        hosts = with_reflections(harness, hosts)
    threshold = suite.read_json("summary.json")["searched"]["threshold"]
    ways = len(hosts.labels) * (2 - hosts.mirrored) * sum(not each["spurious"] for each in checks)
    results = []
    for check in checks:
        rows, changes = np.array(check["hosts"], int).repeat(2), [np.zeros((0, len(hosts.labels)))]
        for part in hosts.parts(len(rows)):
            edits = read(check["edits"][part]) / np.float32(255)
            values = harness.ask(edits, truths_at(hosts.truths, rows[part]))
            changes.append(harness.task.class_margins(values, hosts.labels) / hosts.gaps)
        scores = np.concatenate(changes)
        found = _results(
            check, hosts, scores[1::2] - scores[::2], threshold, rules.RISK / max(ways, 1)
        )
        results.append(max(found, key=lambda x: (x["outcome"] == "failed", x["effect"] or 0)))
    was_right = column(gate, "correct")
    lost = {"right_before": int(was_right.sum()), "lost": int((was_right & ~hosts.correct).sum())}
    return {"checks": results, "gate_photos": lost}


def _results(
    check: Row, hosts: Hosts, changes: np.ndarray, threshold: float, risk: float
) -> Iterator[Row]:
    """A shortcut in its own direction, and a cleared cue towards every class."""
    ways = itertools.product(hosts.labels.tolist(), (1,) if hosts.mirrored else (1, -1))
    for label, sign in [(check["favours"], check["sign"])] if check["spurious"] else ways:
        edited, observed, spread = _estimates(check, hosts, sign * changes, label, sign)
        line, bar = edited or observed, threshold if edited else rules.SPREADS * spread
        if line is None:
            outcome = "untested"
        elif not np.isfinite(line.value):
            outcome = "failed"
        elif check["spurious"]:
            # A repair may have learned the edits, so real photos have their say too.
            seen = observed.interval(rules.RISK, 0.5).low if observed else 0
            is_seen = seen > rules.LOOSE * rules.SPREADS * spread
            outcome = "failed" if line.interval(_DOUBT, 0.5).low > bar or is_seen else "passed"
        else:
            by_edit, in_photos = (x and x.interval(risk, rules.RISK) for x in (edited, observed))
            effect = rules.Effect(by_edit, in_photos, spread)
            reliance = rules.reliance(effect, threshold, check["is_edit_enough"])
            outcome = "failed" if reliance == "shown" else "passed"
        yield {key: check[key] for key in ("feature", "description", "spurious")} | {
            "outcome": outcome,
            "favours": label,
            "edited": edited is not None,
            "effect": line.value if line and np.isfinite(line.value) else None,
            "limit": bar,
        }


def _estimates(
    check: Row, hosts: Hosts, changes: np.ndarray, label: float, sign: int
) -> tuple[Estimate | None, Estimate | None, float]:
    if label not in hosts.labels:
        return None, None, 0.0
    number, rows = int(np.searchsorted(hosts.labels, label)), np.array(check["hosts"], int)
    own, units = hosts.members[:, number], hosts.units_of(slice(None))
    # The gate's photos may have trained this model too, and then only an edit or a mirror tells.
    scores = (hosts if len(rows) else hosts.reflected or hosts).scores[:, number]
    moved = towards(changes, number, hosts.members[rows], hosts.gaps)
    edited, observed = edit_effect(moved, own[rows], units[rows]), None
    if check["scores"]:
        sides = sign * sides_of(shown := np.array(check["scores"]))
        if len(np.unique(units[np.logical_or(*four_groups(own, sides)[2:])])) >= rules.FEWEST:
            observed = observed_effect(scores, sign * degrees_of(shown), hosts.classes, own, units)
    return edited, observed, spread_within(scores, hosts.classes, own)
