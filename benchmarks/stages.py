"""The four timed stages, written once for every contender."""

import dataclasses
from typing import NamedTuple, Protocol

import numpy as np

from benchmarks.workloads import Workload
from detect_jax.engine.root_finding import Point
from detect_jax.methods.detect import screening
from detect_jax.methods.detect.boundary import refine
from detect_jax.methods.detect.settings import Boundary, Confidence, Screening
from detect_jax.spaces.edits import Edits, no_edits, select

STAGES = ("finite_difference", "mining", "smoothgrad", "boundary")
_START_MARGIN = 3.0  # a boundary case starts this many logits from the boundary


class Contender(Protocol):
    def evaluate(self, styles: np.ndarray, edits: Edits, exact: bool = False) -> np.ndarray: ...

    def gradient(self, styles: np.ndarray) -> np.ndarray: ...

    def finish_cases(self, styles: np.ndarray, edits: Edits) -> None: ...

    def peak_device_bytes(self) -> int | None: ...


class Sample(NamedTuple):
    """How much of each stage is run."""

    every_channel: int  # finite differences take every n-th channel
    every_candidate: int
    seeds: int
    cases: int
    thinning: int  # whole-image contenders cost the same for any edit, so they take every n-th


class Cases(NamedTuple):
    """Edits that flip a model whose boundary lies halfway along their change."""

    edits: Edits
    before: np.ndarray
    after: np.ndarray


@dataclasses.dataclass(frozen=True)
class Stages:
    """Each stage returns one row per item that it is timed by."""

    workload: Workload
    sample: Sample
    contender: Contender
    rows: slice
    search: str = "false_position"

    def edits(self, stage: str) -> Edits:
        if stage == "finite_difference":
            return self.workload.finite_differences(self.sample.every_channel)
        return self.workload.candidates(
            self.sample.seeds, self.sample.every_candidate, Confidence().step
        )

    def prepare(self, stage: str) -> None:
        """Caches the seed of finite differences, and any other seed for the rest.

        Mining and boundary search pay for their seeds' features. All 7,424 or 9,088 differences
        share one seed's, which a sample of them would overcharge.
        """
        styles = self.workload.styles(0 if stage == "finite_difference" else 10_000, 1)
        self.contender.evaluate(styles, no_edits(*styles.shape))

    def finite_difference(self) -> np.ndarray:
        edits = select(self.edits("finite_difference"), self.rows)
        return self.contender.evaluate(self.workload.styles(0, 1), edits)

    def mining(self) -> np.ndarray:
        return self.contender.evaluate(self._styles(), select(self.edits("mining"), self.rows))

    def smoothgrad(self) -> np.ndarray:
        styles, settings = self._styles(), Screening()
        sigma = np.full(styles.shape[1], settings.sigma, np.float32)
        noise = screening.seeded_noise(np.arange(len(styles)), settings.samples, sigma)
        return self.contender.gradient(np.concatenate(styles[:, None] + noise)[self.rows])

    def boundary(self, cases: Cases) -> np.ndarray:
        """The queries that each case took."""
        styles, edits = self._styles(), select(cases.edits, self.rows)
        before, after = cases.before[self.rows], cases.after[self.rows]

        def margins(rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
            tried = select(edits, rows)._replace(delta=steps)
            scores = self.contender.evaluate(styles, tried, exact=True)[:, 0]
            return _START_MARGIN * (1 - 2 * (scores - before[rows]) / (after - before)[rows])

        ends = np.full(len(before), _START_MARGIN)
        settings = Boundary(method=self.search)
        found = refine(margins, Point(0 * ends, ends), Point(edits.delta, -ends), settings)
        self.contender.finish_cases(styles, edits._replace(delta=found.x))
        return found.queries[:, None]

    def strongest_cases(self, mined: np.ndarray) -> Cases:
        """The mined edits that move the model most, as those that really flip one do."""
        styles, edits = self._styles(), select(self.edits("mining"), self.rows)
        before = self.contender.evaluate(styles, no_edits(*styles.shape))[edits.seed, 0]
        rows = np.argsort(-np.abs(mined[:, 0] - before))[: self.sample.cases]
        return Cases(select(edits, rows), before[rows], mined[rows, 0])

    def _styles(self) -> np.ndarray:
        return self.workload.styles(0, self.sample.seeds)
