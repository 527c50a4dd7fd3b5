"""A feature's name: its source's, a phrase that holds, a judge's, or a guess from the pixels."""

from typing import NamedTuple

import numpy as np

from detect_jax.auditing.candidate import ANYWHERE, EXTREME, WITHOUT
from detect_jax.auditing.describe import describe_change
from detect_jax.auditing.hypothesis import Hypothesis
from detect_jax.auditing.outlines import THUMBNAIL, shrunk
from detect_jax.auditing.record import Row
from detect_jax.auditing.region_swaps import Swap
from detect_jax.spaces.photos.family import Place
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.suite.harness import Harness


class Wording(NamedTuple):
    description: str
    named_by: str
    absent: str
    present: str

    def columns(self, sign: int) -> Row:
        """`direction` is what makes the model say the favoured class."""
        one, other = (self.present, self.absent)[::sign]
        if self.named_by == "words":
            direction = one if other == WITHOUT else f"{one}, rather than {other},"
            direction = f"the lack of {other}" if one == WITHOUT else direction
        elif self.named_by == "channel":
            direction = f"a change from “{other}” to “{one}”"
        else:
            direction = "this change" if sign > 0 else "the reverse change"
        return {"description": self.description, "named_by": self.named_by, "direction": direction}

    def shown_by(self, way: float) -> str | None:
        """For the caption of an edit. Other names tell a change, which a picture may undo."""
        if self.named_by in ("words", "channel"):
            return self.present if way > 0 else self.absent
        return None if way > 0 else "the reverse change"


def worded(harness: Harness, lead: Hypothesis, is_pictured: bool, is_open: bool = False) -> Wording:
    cue = lead.candidate.cue
    if cue.description:
        return Wording(cue.description, cue.named_by, cue.absent, cue.present)
    if found := _by_phrases(lead, is_open):
        return found
    if cue.phrase_places or (hosts := lead.candidate.hosts) is None:
        kind = cue.family if cue.phrase_places else "pattern"
        return Wording(f"an unnamed {kind}", "nobody", cue.absent, cue.present)
    is_tried = lead.pairs is not None and len(lead.pairs.rows)
    rows = lead.clearest_hosts() if is_tried else hosts.rows(Split.DISCOVER)[:4]
    ends = (lead.candidate.edited(rows, np.full(len(rows), x)).images for x in (-EXTREME, EXTREME))
    without, with_it = (images / np.float32(255) for images in ends)
    if harness.judge and is_pictured and (name := harness.judge.name_change(without, with_it)):
        return Wording(name, "judge", cue.absent, cue.present)
    is_shape = cue.place is Place.SUBJECT and lead.relevance(Split.CONFIRM) == "relevant"
    guess = describe_change(shrunk(without, THUMBNAIL), shrunk(with_it, THUMBNAIL), is_shape)
    return Wording(guess, "pixels", cue.absent, cue.present)


def _by_phrases(lead: Hypothesis, is_open: bool) -> Wording | None:
    if lead.scores is None or not (lead.photos and lead.photos.names):
        return None
    candidate, phrases = lead.candidate, lead.photos.names.phrases
    name = phrases.name_for(lead.scores, candidate.cue.phrase_places or ANYWHERE)
    # A subject that fills the photo drowns the phrases for what lies behind it.
    if not name and is_open and isinstance(candidate, Swap):
        rows = map(lead.photos.hosts.rows, (Split.DISCOVER, Split.CONFIRM))
        chosen_on, checked_on = map(candidate.without_subjects, rows)
        if chosen_on and checked_on:
            name = phrases.name_for_scenes(chosen_on, checked_on)
    if not name:
        return None
    is_behind = name.place == "surroundings" and lead.place is Place.SURROUNDINGS
    present = (
        f"{name.present} behind it" if is_behind and "back" not in name.present else name.present
    )
    return Wording(present, "words", name.absent or WITHOUT, present)
