"""Two DETECT runs, feature by feature: which spurious ones were fixed, remain or are new."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from detect_jax.auditing.record import PHOTOS, Record, Row
from detect_jax.auditing.stored import has_record, open_record
from detect_jax.core.errors import InputError
from detect_jax.core.store import RunStore
from detect_jax.suite.schema import cases_of

STATUSES = ("new", "remains", "weaker", "unclear", "fixed")
_LESS = 0.5  # of a feature's size


class _Run(NamedTuple):
    record: Record
    cases: pa.Table  # of the confidence oracle


class Sighting(NamedTuple):
    """What a feature's channels do in one run."""

    channels: frozenset[tuple[str, int]]  # with their source
    verdict: str
    size: float  # the audit's effect, or without an audit the share of the seeds that it moves
    counts: Row | None


def differences(before: RunStore, after: RunStore) -> list[Row]:
    """A row for each spurious feature of either run. Its `frames` lie in the run `seen_in`."""
    first, second = _opened(before), _opened(after)
    rows, covered = [], frozenset[tuple[str, int]]()
    for feature, here, there in _spurious(first, second):
        covered |= there.channels if there else frozenset()
        status = _status(there, "fixed")
        if status == "remains" and there and there.size <= _LESS * here.size:
            status = "weaker"
        rows.append(_row(status, feature, "before", here, there))
    for feature, here, there in _spurious(second, first):
        if not here.channels & covered:
            rows.append(_row(_status(there, "new"), feature, "after", there, here))
    return sorted(rows, key=lambda row: STATUSES.index(row["status"]))


def _opened(store: RunStore) -> _Run:
    if not has_record(store):
        raise InputError(
            f"{store.path} is no finished run of DETECT. Give its work directory; those of a sweep "
            "or a study are under runs/."
        )
    return _Run(open_record(store), cases_of(store.read_table("cases"), "confidence"))


def _status(there: Sighting | None, if_absent: str) -> str:
    """Absent means that the other run could have shown it, and clears it."""
    if there and there.verdict == "spurious":
        return "remains"
    return if_absent if there and there.verdict == "cleared" else "unclear"


def _row(
    status: str, feature: Row, seen_in: str, before: Sighting | None, after: Sighting | None
) -> Row:
    return {
        "status": status,
        "description": feature["description"],
        "before": before and before.counts,
        "after": after and after.counts,
        "seen_in": seen_in,
        "frames": feature["frames"][:1] + feature["frames"][-1:],
    }


def _spurious(run: _Run, other: _Run) -> Iterator[tuple[Row, Sighting, Sighting | None]]:
    for feature in run.record.features_with("spurious"):
        yield feature, _sighting(run, feature), _counterpart(run, feature, other)


def _counterpart(run: _Run, feature: Row, other: _Run) -> Sighting | None:
    """The same channels, if the other run has them. Otherwise the feature of the same name."""
    space = _space(run.record, feature["source"])
    if space and space == _space(other.record, feature["source"]):
        return _sighting(other, feature)
    for each in other.record.features if feature["named_by"] in ("channel", "words") else ():
        if all(each[key] == feature[key] for key in ("named_by", "description")):
            return _sighting(other, each)
    return None


def _space(run: Record, source: str) -> str | None:
    key = "generator" if source == run.own_source else {PHOTOS: "channels"}.get(source, source)
    return run.manifest["hashes"].get(key)


def _sighting(run: _Run, feature: Row) -> Sighting:
    record, channels = run.record, _channels(feature)
    if not record.searched:
        rows = run.cases.filter(pc.field("channel").isin(feature["channels"])).to_pylist()
        counts = {
            "moved": len({row["seed"] for row in rows}),
            "flipped": len({row["seed"] for row in rows if row["flipped"]}),
            "seeds": record.summary["seeds"]["tested"],
        }
        verdict = "spurious" if any(row["verdict"] == "spurious" for row in rows) else "unknown"
        return Sighting(channels, verdict, counts["moved"] / max(counts["seeds"], 1), counts)
    # The record's order puts the worst verdict first. What it lacks, discovery found too weak.
    lead = (feature["source"], feature["channels"][0])
    for each in record.features:
        # A lesser channel of the cue may be open for reasons of its own.
        shared = channels if each["verdict"] == "spurious" else {lead}
        if shared & _channels(each):
            moved = {"moved": each["seeds"], "flipped": each["flipped_seeds"]}
            counts = moved | {"seeds": each["tested"]}
            return Sighting(
                channels | _channels(each), each["verdict"], each["effect"] or 0, counts
            )
    return Sighting(channels, "cleared", 0, None)


def _channels(feature: Row) -> frozenset[tuple[str, int]]:
    return frozenset((feature["source"], channel) for channel in feature["channels"])
