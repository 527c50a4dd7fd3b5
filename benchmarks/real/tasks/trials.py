"""The trials of the other tasks. They were fixed before any of their audits was run."""

import zlib
from typing import NamedTuple

from benchmarks.real.trials import TRIALS, Row, Rule, Trial

_NAMED = {trial.name: trial for trial in TRIALS}


class TaskTrial(NamedTuple):
    """For a regression, the two classes are the lower and the upper half of the subject's tilt."""

    photos: Trial
    kinds: tuple[str, ...]


def _tilted(name: str, like: str) -> TaskTrial:
    trial = _NAMED[like]

    def half(number: int) -> Rule:
        def belongs(row: Row) -> bool:
            is_used = any(rule(row) for rule in trial.classes.values())
            return is_used and zlib.crc32(row["source_file"].encode()) % 2 == number

        return belongs

    halves = {"lower": half(0), "higher": half(1)}
    tilted = trial._replace(name=name, classes=halves, agreement=0.95, sizes=(220, 220))
    return TaskTrial(tilted, ("regression",))


TASK_TRIALS = (
    *(
        TaskTrial(_NAMED[name], ("detection", "segmentation"))
        for name in ("cats-forest", "tops-buildings", "bottles-shoes")
    ),
    _tilted("tilted-cats-forest", "cats-forest"),
    _tilted("tilted-tops-buildings", "tops-buildings"),
    _tilted("tilted-sleeves-cat", "sleeves-cat"),
)
