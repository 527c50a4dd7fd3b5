"""The one stored record of what a run found. docs/reference/formats.md describes its columns."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from detect_jax.core.task_settings import make_task
from detect_jax.core.tasks import Task
from detect_jax.spaces.photos import copies
from detect_jax.suite import schema

Row = dict[str, Any]
VERDICTS = ("spurious", "unknown", "relevant", "cleared")  # in the table's order
SOURCES = ("generator", "photos", "regions", "words", "metadata")
GENERATOR, PHOTOS, REGIONS, WORDS, METADATA = SOURCES
GENERATED = (GENERATOR, WORDS)  # whose edits are in a generator's images

_INT, _FLOAT, _TEXT, _FLAG = pa.int64(), pa.float64(), pa.string(), pa.bool_()
_INTERVAL = pa.struct({"value": _FLOAT, "low": _FLOAT, "high": _FLOAT})
_EXAMPLE = pa.struct(
    {"image": _TEXT, "name": _TEXT, "label": _FLOAT, "correct": _FLAG, "prediction": _FLOAT}
)
_TALLY = {"photos": _INT, "subjects": _INT, "correct": _INT}
_GROUP = pa.struct(
    {
        "favoured": _FLAG,
        "agrees": _FLAG,
        "present": _FLAG,
        "cue": _TEXT,
        **_TALLY,
        "given": _INT,
        "examples": pa.list_(_EXAMPLE),
    }
)
FEATURES = pa.schema(
    {
        "verdict": _TEXT,
        "run_verdict": _TEXT,
        "description": _TEXT,
        "named_by": _TEXT,
        "source": _TEXT,
        "channels": pa.list_(_INT),
        "names": pa.list_(_TEXT),
        "place": _TEXT,
        "favours": _FLOAT,
        "direction": _TEXT,
        "reliance": _TEXT,
        "relevance": _TEXT,
        "effect": _FLOAT,
        "edited": _INTERVAL,
        "observed": _INTERVAL,
        "observed_threshold": _FLOAT,
        "reflected": _FLAG,
        "tested": _INT,
        "seeds": _INT,
        "flipped_seeds": _INT,
        "correct_agreeing": _INT,
        "correct_swapped": _INT,
        "votes_relevant": _INT,
        "votes_irrelevant": _INT,
        "votes_abstain": _INT,
        "groups": pa.list_(_GROUP),
        "pairs": pa.list_(pa.list_(pa.struct([*_EXAMPLE, ("favoured", _FLAG)]))),
        "counter_examples": pa.list_(_EXAMPLE),
        "example": _TEXT,
        "frames": pa.list_(_TEXT),
        "overlays": pa.list_(_TEXT),
        "edit_shows": _TEXT,
        "frame_deltas": pa.list_(_FLOAT),
        "frame_scores": pa.list_(_FLOAT),
        "frame_predictions": pa.list_(_FLOAT),
    }
)
QUESTIONS = pa.schema(
    {
        "question": _TEXT,
        "kind": _TEXT,
        "answer": _TEXT,
        "feature": _INT,
        "goes_with": _INT,
        "bound": _FLOAT,
        "matches": pa.list_(_EXAMPLE),
        "table": pa.list_(pa.struct({"value": _TEXT, "label": _FLOAT, **_TALLY})),
    }
)
GATE = pa.schema({"signature": pa.list_(pa.uint8()), "radius": _FLOAT})


@dataclasses.dataclass(frozen=True)
class Record:
    """A finished DETECT run. The headline, report, review, repair and comparisons read this."""

    manifest: dict[str, Any]
    summary: dict[str, Any]
    features: list[Row]
    questions: Sequence[Row] = ()

    @property
    def task(self) -> Task:
        return make_task(**self.manifest["config"]["task"])

    @property
    def own_source(self) -> str:
        """That whose channels `cases.parquet` counts."""
        return own_source(self.manifest["config"])

    @property
    def searched(self) -> dict[str, Any] | None:
        """None unless the audit gave the verdicts, and not single channels' votes."""
        return self.summary["searched"]

    @property
    def has_judge(self) -> bool:
        return self.manifest["resolved"]["judge"] != "none"

    @property
    def judged(self) -> bool:
        return bool(self.has_judge or self.searched or self.summary["corrections"])

    def used(self, oracle: str) -> bool:
        return self.manifest["resolved"]["oracles"] in ("both", oracle)

    @property
    def lead(self) -> Row | None:
        """The gravest feature. Where single channels' votes decide, that which flips most seeds."""
        found = self.features_with("spurious") or self.features_with("unknown")
        return max(found, key=lambda x: 0 if self.searched else x["flipped_seeds"], default=None)

    def features_with(self, verdict: str) -> list[Row]:
        return [feature for feature in self.features if feature["verdict"] == verdict]


def own_source(config: Any) -> str:
    return GENERATOR if config["generator"]["path"] else PHOTOS


def hashes_of(photos: np.ndarray) -> list[str]:
    """Of uint8 photos as a run reads them, so that their scores are found under any name."""
    return [hashlib.sha256(each.tobytes()).hexdigest()[:16] for each in photos]


def in_gate(gate: pa.Table, photos: np.ndarray) -> np.ndarray:
    """Bool [n]: whether uint8 photos are among the gate's, or copies of them."""
    if not len(gate):
        return np.zeros(len(photos), bool)
    known = (schema.matrix(gate, "signature"), schema.column(gate, "radius"))
    return copies.are_copies(copies.signatures(photos), *known).sum(axis=1) > 0


def whole(feature: Row) -> Row:
    """With every column. Lists that it lacks are empty."""
    return {each.name: [] if pa.types.is_list(each.type) else None for each in FEATURES} | feature


def reviewed(feature: Row, said: dict[int, str]) -> str:
    """Its verdict, given a reviewer's by channel. Their word on one channel holds for all."""
    return next((said[c] for c in feature["channels"] if c in said), feature["run_verdict"])


def counted_verdicts(run: Record) -> dict[str, int]:
    """Of the audit's features, or of the channels where their votes decide."""
    voted = run.summary["channels"]
    return {
        verdict: len(run.features_with(verdict)) if run.searched else voted[verdict]
        for verdict in ("relevant", "spurious")
    }
