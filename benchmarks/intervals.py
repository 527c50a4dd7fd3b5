"""How often the 95% interval of a selection run holds the pool's true accuracy.

python -m benchmarks.intervals DATA WORKDIR [POOLS]

DATA is the selection study's folder. WORKDIR may be a study's, whose models are then reused.
"""

import collections
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

import detect_jax as dj
from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import make_task
from detect_jax.experiments.demo import WEIGHTS
from detect_jax.report.terminal import aligned
from detect_jax.selection import worklist
from detect_jax.selection.demo_inputs import demo_inputs
from detect_jax.selection.observing import observe
from detect_jax.selection.pool import NO_REFERENCE, Pool
from detect_jax.selection.study.config import plan_from
from detect_jax.selection.study.runner import SUBJECTS, testbeds

BUDGET, SHARE, DEMO_SEEDS = 100, 0.2, 1000
FAULT_HUNT = "faults (a fifth at random)"
SAMPLERS = ("random", "deepest", "deepreduce", "ces", "pace")


class Outcome(NamedTuple):
    covered: bool
    error: float
    width: float


def outcome(metric: str, pool: Pool, reference: Pool, wrong: np.ndarray, seed: int) -> Outcome:
    """What a run with this `seed` reports, against the truth of faults [pool]."""
    share = 0.0
    if metric == FAULT_HUNT:
        metric, share = "lsa" if pool.probabilities is None else "deepgini", SHARE
    work = worklist.choose(metric, pool, reference, BUDGET, share, seed)
    found = worklist.estimate(work, np.ones(BUDGET, bool), wrong[work.row], len(pool))
    truth, low, high = 1 - wrong.mean(), found["low"], found["high"]
    return Outcome(low - 1e-9 <= truth <= high + 1e-9, found["accuracy"] - truth, high - low)


def on_study(data: Path, store: RunStore, pools: int) -> Iterator[tuple[str, str, Outcome]]:
    """By metric and setting. Each trial has a pool and a seed of its own."""
    config = dj.default_config("selection_study")
    config.descriptors = "learned"
    plan = plan_from(config)
    for name, source in SUBJECTS.items():
        for bed in testbeds(store, data, plan, name, list(source.shifts)):
            for repeat in range(pools):
                random = plan.random(bed.names, repeat)
                rows = bed.setting.pool_rows(plan.pool_size, random)
                seen = (bed.seen.rows(rows), bed.reference, bed.wrong[rows])
                setting, seed = " ".join(bed.names.values()), int(random.integers(2**31))
                for metric in (FAULT_HUNT, *SAMPLERS):
                    yield metric, setting, outcome(metric, *seen, seed)


def on_demo() -> list[Outcome]:
    inputs, system = demo_inputs(WEIGHTS)[0], dj.load_system(WEIGHTS / "biased")
    pool = observe(system, make_task("binary"), [inputs.arrays["inputs"]])
    wrong = pool.predictions != inputs.labels
    return [outcome(FAULT_HUNT, pool, NO_REFERENCE, wrong, seed) for seed in range(DEMO_SEEDS)]


def row_of(title: str, settings: dict[str, list[Outcome]]) -> list[str]:
    covered, error, width = np.concatenate(list(settings.values())).T
    span = stats.binomtest(int(covered.sum()), len(covered)).proportion_ci()
    held = {name: sum(each.covered for each in own) for name, own in settings.items()}
    worst = min(held, key=held.__getitem__)
    return [
        title,
        f"{covered.mean():.1%} ({span.low:.1%} to {span.high:.1%}) of {len(covered)}",
        f"{held[worst]} of {len(settings[worst])}, {worst}",
        *(f"{100 * x:.1f}" for x in (error.mean(), np.abs(error).mean(), width.mean())),
    ]


def main(data: str, workdir: str, pools: str = "25") -> None:
    found: dict[str, dict[str, list[Outcome]]] = {}
    for metric, setting, each in on_study(Path(data), RunStore(workdir), int(pools)):
        found.setdefault(metric, collections.defaultdict(list))[setting].append(each)
    found["the bundled pool"] = {"demo": on_demo()}
    header = ["choice", "coverage", "worst setting", "bias", "mean error", "width"]
    print(*aligned([header, *(row_of(*item) for item in found.items())]), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
