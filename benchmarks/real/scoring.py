"""Scores an audit against the ground truth, and counts the rates."""

import collections
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from sklearn.metrics import roc_auc_score

from benchmarks.real.trials import Cue, Trial
from benchmarks.real.truth import Model
from detect_jax.metrics.proportion import share_with_interval

LOCATED = 0.85
_KINDS = ("all", "selected", "pasted")
_RATES = (
    "located",
    "named",
    "shortcut called sound",
    "twin accused",
    "twin sound",
    "natural accused",
    "natural sound",
)


class Result(NamedTuple):
    trial: Trial
    model: Model
    level: str
    headline: str
    auc: float | None = None  # of the headline's image score, for the cue that it fits best
    named: bool = False

    def rates(self) -> Iterator[tuple[str, bool]]:
        if self.model.truth == "shortcut":
            # Where cue and label coincide, no class has photos of both kinds to separate.
            if self.trial.agreement < 1:
                yield "located", (self.auc or 0) >= LOCATED
            yield "named", self.named
            yield "shortcut called sound", self.level == "sound"
        elif self.model.truth == "clean":
            who = "twin" if self.trial.cues else "natural"
            yield f"{who} accused", self.level == "shortcut"
            yield f"{who} sound", self.level == "sound"


def headline_scores(run: Path) -> dict[str, float]:
    """The image score of the headline's feature, by the photo's name."""
    verdicts = pq.read_table(run / "features.parquet")["verdict"].to_pylist()
    column = f"feature_{verdicts.index('spurious')}"
    table = pq.read_table(run / "image_scores.parquet", columns=["name", column])
    return dict(zip(table["name"].to_pylist(), table[column].to_numpy(), strict=True))


def scored(
    trial: Trial,
    model: Model,
    folder: Path,
    run: Path,
    read_scores: Callable[[Path], dict[str, float]] = headline_scores,
) -> Result:
    """Only an accusation can locate or name a cue, and only one that the model relies on."""
    finding = json.loads((run / "summary.json").read_text())["finding"]
    result = Result(trial, model, finding["level"], finding["headline"])
    if result.level != "shortcut" or model.truth != "shortcut":
        return result
    if trial.agreement == 1:
        return result._replace(named=any(names(trial, cue, result.headline) for cue in trial.cues))
    cues, by_name = [cue for cue in trial.cues if cue.name in model.relies_on], read_scores(run)
    photos = pq.read_table(folder / "photos.parquet", filters=[("set", "=", "biased")])
    scores = np.array([by_name.get(name, np.nan) for name in photos["name"].to_pylist()])
    labels = photos["label"].to_numpy()
    return result._replace(
        auc=max(separation(scores, photos[f"cue_{cue.name}"].to_numpy(), labels) for cue in cues),
        named=any(names(trial, cue, result.headline) for cue in cues),
    )


def separation(scores: np.ndarray, has_cue: np.ndarray, labels: np.ndarray) -> float:
    """The AUC for the cue in the class where it is lowest, with one sign for all classes.

    All arrays are [photos]. Those without a score are left out.
    """
    classes = [(labels == label) & np.isfinite(scores) for label in np.unique(labels)]
    aucs = [roc_auc_score(has_cue[own], scores[own]) for own in classes if len({*has_cue[own]}) > 1]
    return float(max(min(aucs), 1 - max(aucs))) if aucs else 0.5


def names(trial: Trial, cue: Cue, headline: str) -> bool:
    """Whether one of the cue's words stands in the headline, outside the names of the classes."""

    def plain(text: str) -> str:
        return " ".join(re.findall(r"\w+", text.lower()))

    classes = "|".join(sorted(map(plain, trial.classes), key=len, reverse=True))
    words = "|".join(map(plain, cue.words.split(",")))
    return bool(
        re.search(rf"\b({words})(e?s)?\b", re.sub(rf"\b({classes})\b", "/", plain(headline)))
    )


def model_rows(results: Sequence[Result]) -> list[list[str]]:
    rows = [["trial", "model", "truth", "agrees, disagrees", "level", "AUC", "named", "headline"]]
    for trial, model, level, headline, auc, named in results:
        pairs = [f"{agree:.0%}, {other:.0%}" for agree, other in model.accuracies.values()]
        truth = [trial.name, model.name, model.truth, "; ".join(pairs) or f"{model.accuracy:.0%}"]
        rows.append([*truth, level, f"{auc:.2f}" if auc else "", "yes" * named, headline])
    return rows


def rate_rows(results: Sequence[Result]) -> list[list[str]]:
    """Counts, with Wilson's 95% intervals in percent."""
    hits = collections.defaultdict(list)
    for result in results:
        for rate, hit in result.rates():
            hits[rate, "all"].append(hit)
            hits[rate, result.trial.kind].append(hit)

    def cell(each: list[bool]) -> str:
        if not (share := share_with_interval(sum(each), len(each))):
            return "-"
        return f"{sum(each)}/{len(each)} ({100 * share[1]:.0f}-{100 * share[2]:.0f})"

    cells = ([rate, *(cell(hits[rate, kind]) for kind in _KINDS)] for rate in _RATES)
    return [["", *_KINDS], *cells]
