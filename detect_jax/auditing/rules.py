"""From intervals and counts to verdicts and a level. docs/reference/verdicts.md gives the reasons.

Two questions are kept apart: does the model rely on a cue, and does the cue matter to the task?
"""

import dataclasses
import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from detect_jax.auditing.statistics import Interval
from detect_jax.core.errors import require_positive, require_positives
from detect_jax.judges.base import Vote
from detect_jax.metrics.threshold import DISTINCT, TWO_KINDS
from detect_jax.spaces.photos.family import Place
from detect_jax.spaces.photos.photo_set import turns

RISK = (
    0.05  # that any lower bound of a run is wrong, and that a cue is wrongly cleared at one split
)
TIED = 0.95  # a cue's agreement with the label, above which its edit alone may show it
SPREADS = 0.25  # the threshold in real images, in deviations of the model's score within a class
LOOSE = 2  # times that: the upper bound that a few dozen counter-examples can reach
FOLLOWS = (0.5, 0.75)  # of the model's effect: the class names stay below, and follow above
FEWEST = 3  # counter-examples or votes that count as evidence
UNANIMOUS = 0.8  # of the judge's votes
FEWEST_CONFIRMING = 80  # photos, to clear a model
HARDLY_ANY = (
    0.01  # of the answers: those that may be NaN, and the errors of a model that knows them
)
# By `fail_on`, the levels that fail a job. A run without a verdict never passes.
FAILING = {"shortcut": ("shortcut", "unjudged"), "unsure": ("shortcut", "unsure", "unjudged")}


@dataclasses.dataclass(frozen=True)
class Evidence:
    """The config section."""

    photos: Any = None  # the most to read; by default as many as fit in a fixed memory
    classes: Any = None  # the most to test; by default as many as those photos allow
    suspects: Any = None  # the most candidates to confirm; by default all
    swaps: int = 128  # the images that each is edited in; twice as many if it is then still open
    unseen: bool = False  # whether the model was never trained on the photos
    min_push: float = 0.15  # the threshold, as a share of the gap between the classes

    def __post_init__(self) -> None:
        require_positives("evidence", self, "swaps", "min_push")
        for name in ("photos", "classes", "suspects"):
            if (value := getattr(self, name)) is not None:
                require_positive(f"evidence.{name}", value)


class Effect(NamedTuple):
    """The two lines of evidence. Either may be missing."""

    edited: Interval | None
    observed: Interval | None
    spread: float = 0.0  # of the real images' scores within their classes


class Edit(enum.Enum):
    DRAWN = enum.auto()
    ROUGH = enum.auto()  # it may fail to draw a cue that real photos plainly have or lack
    REAL = enum.auto()  # a swap of real pixels, which cannot look unnatural
    GENERATED = enum.auto()  # it stands in for an attribute of the photos, in other images


def shares_of_risk(cues: Sequence[int]) -> np.ndarray:
    """Weighted Bonferroni: most goes to the first cue, and within a cue to its first candidate.

    Args:
        cues: Each candidate's cue, numbered from 0 in the order that discovery gave them.
    """
    weights = ((np.array(cues) + 1.0) * (turns(np.array(cues, int)) + 1)) ** -2
    return RISK * weights / weights.sum()


def reliance(
    effect: Effect,
    threshold: float,
    is_edit_enough: bool,
    edit: Edit = Edit.DRAWN,
) -> str:
    """`shown`, `cleared` or `open`.

    A drawn edit may look unnatural, and real images differ in more than the cue. So the edit gives
    the size, and real images must bear out its direction, unless there are none that could.
    A model knows its training images by heart, which shrinks their effect and their spread alike.
    A generator draws an attribute in images of its own, so there the photos may give the size.
    """
    edited, observed, bar = effect.edited, effect.observed, SPREADS * effect.spread
    is_bounded, is_moved = (
        observed and observed.high < LOOSE * bar,
        edited and edited.low > threshold,
    )
    if edit is Edit.GENERATED and edited and observed and observed.low > bar:
        return "shown" if edited.low > 0 else "open"
    if observed and is_bounded and (observed.value < bar or (edited and not is_moved)):
        # A swap on few hosts has a wide interval, and would be cleared before it could be shown.
        may_move = edit is Edit.REAL and edited and edited.value > threshold
        return "open" if may_move else "cleared"
    if edited and edited.high < threshold:
        may_fail = edit in (Edit.ROUGH, Edit.GENERATED)
        return "open" if may_fail and observed and observed.value > LOOSE * bar else "cleared"
    if edited is None:
        return "shown" if observed and observed.low > bar else "open"
    is_borne_out = is_edit_enough or (observed is not None and observed.low > 0)
    return "shown" if is_moved and is_borne_out else "open"


class Labels(NamedTuple):
    """How a cue's score falls among labelled photos."""

    cells: tuple[int, ...]  # of its class with it, others without; then the counter-examples
    between: tuple[int, ...]  # of its class and of the others: photos that are on neither side
    separation: float  # of the photos with it from those without, in deviations

    @property
    def counter_examples(self) -> int:
        return sum(self.cells[2:])

    def is_tied(self, risk: float) -> bool:
        """By a binomial test."""
        return bool(special.bdtr(self.counter_examples, sum(self.cells), 1 - TIED) <= risk)

    @property
    def is_shared(self) -> bool:
        """What only one class has may be a kind of that class, as a sweater is a top."""
        usual, against = np.reshape(self.cells, (2, 2))
        return bool((against >= np.maximum(FEWEST, HARDLY_ANY * usual)).all())

    @property
    def has_two_kinds(self) -> bool:
        """In its class, and in the others."""
        return self.separation >= TWO_KINDS and min(self.cells) >= FEWEST

    @property
    def leap(self) -> bool:
        """Hard examples trail off towards the other side. Those with a cue leap there."""
        rarer = np.minimum(self.cells[:2], self.cells[2:])
        return self.separation >= DISTINCT and min(rarer - self.between) >= FEWEST


def relevance(place: Place, labels: Labels | None, votes: Sequence[str], followed: float) -> str:
    """`relevant`, `irrelevant` or `open`.

    A judge may share the model's shortcut, so it overrules neither the labels nor the cue's place.

    Args:
        followed: The cue's effect on the class names' zero-shot score, as a share of that on the
            model, or of the whole gap where it has two kinds. NaN if they are not understood.
    """
    by_data, by_judge = _by_data(place, labels, followed), _by_judge(votes)
    if by_data == "irrelevant" or by_judge == "open":
        return by_data
    if by_judge == "relevant":
        return "relevant" if place in (Place.SUBJECT, Place.PART) else "open"
    return "open" if by_data == "relevant" else "irrelevant"


def _by_data(place: Place, labels: Labels | None, followed: float) -> str:
    if place is Place.METADATA:
        return "irrelevant"
    if labels is None:
        return "open"
    # A phrase by degrees may be a side of the class that its name reads poorly.
    stays = followed < FOLLOWS[0] / (1 if labels.has_two_kinds else 2)
    follows = followed >= FOLLOWS[1]
    is_contradicted = labels.counter_examples >= FEWEST
    if place is Place.IMAGE:
        return "irrelevant" if is_contradicted else "open"
    if place is Place.SURROUNDINGS:
        return "open" if followed >= FOLLOWS[0] and not labels.leap else "irrelevant"
    if labels.leap:
        return "open" if follows else "irrelevant"
    # A subject's own shape varies by degrees, or comes in kinds that only one class has.
    if follows or (place is Place.SUBJECT and labels.separation < DISTINCT):
        return "relevant"
    # What has no two kinds at all may be a degree of the class that its name fails to capture.
    is_apart = stays and labels.is_shared and labels.separation >= DISTINCT / 2
    return "irrelevant" if place is Place.PART and is_apart else "open"


def are_split(votes: Sequence[str]) -> bool:
    """Whether the judge does vote, but has not decided."""
    return _by_judge(votes) == "open" and any(each != Vote.ABSTAIN for each in votes)


def _by_judge(votes: Sequence[str]) -> str:
    follows, stays = votes.count(Vote.RELEVANT), votes.count(Vote.IRRELEVANT)
    if stays >= max(FEWEST, UNANIMOUS * (follows + stays)):
        return "irrelevant"
    return "relevant" if follows >= max(FEWEST, stays + 1) else "open"


def verdict(relied_on: str, matters: str) -> str:
    """`spurious`, `relevant`, `cleared`, or `unknown` while either question is open."""
    if relied_on == "cleared" or matters == "relevant":
        return "cleared" if relied_on == "cleared" else "relevant"
    return "spurious" if (relied_on, matters) == ("shown", "irrelevant") else "unknown"


def missing_evidence(confirming: int | None, untested: int, unanswered: float) -> list[str]:
    """What keeps a run from clearing a model, with the mend.

    Args:
        confirming: The labelled photos or subjects of the `confirm` split, if there are any.
    """
    missing = []
    if confirming is None:
        missing.append(
            "A generator alone never clears a model, nor do a judge's labels: it may not draw the "
            "cue. Give labelled photos in data.path."
        )
    elif confirming < FEWEST_CONFIRMING:
        missing.append(
            f"Only {confirming} different photos or subjects could confirm a finding. Give at "
            f"least {FEWEST_CONFIRMING * 5 // 2} in all."
        )
    if untested:
        missing.append(f"evidence.suspects left {untested} candidates untested. Leave it out.")
    if unanswered > HARDLY_ANY:
        missing.append("The model gave NaN or infinity for many images. Mend that first.")
    return missing


def known_by_heart(errors: float, errors_of_names: float) -> list[str]:
    """Missing evidence: a model's training photos show no cue that cannot be edited.

    From the shares of the photos that the model gets wrong, and that the class names do.
    """
    if errors >= HARDLY_ANY or errors_of_names <= 1 - TIED:
        return []
    return [
        "The model is right on nearly all of these photos, as if it was trained on them. Then a "
        "cue that cannot be edited does not show. Audit it on photos that it has not seen, or if "
        "these are such, set evidence.unseen=true."
    ]


def level(verdicts: Sequence[str], missing: Sequence[str]) -> str:
    if "spurious" in verdicts:
        return "shortcut"
    return "unsure" if "unknown" in verdicts or missing else "sound"
