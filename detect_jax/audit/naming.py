"""A feature's name: its source's, a phrase that holds, a judge's, or a guess from the pixels."""

from typing import NamedTuple

import numpy as np

from detect_jax.audit.candidate import EXTREME
from detect_jax.audit.describe import describe_change
from detect_jax.audit.hypothesis import Hypothesis
from detect_jax.audit.outlines import THUMBNAIL, shrunk
from detect_jax.audit.pictures import clearest_hosts
from detect_jax.audit.record import REGIONS, WORDS, Row
from detect_jax.spaces.photos.family import Place
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.suite.harness import Harness

# By a cue's family: the places of the phrases that may name it.
_PLACES = {"scene": ("surroundings", "subject"), "object": ("object", "subject")}
_ANYWHERE = ("surroundings", "object", "subject", "image")


class Wording(NamedTuple):
    description: str
    named_by: str
    absent: str
    present: str

    def columns(self, sign: int) -> Row:
        """`direction` is what makes the model say the favoured class."""
        one, other = (self.present, self.absent)[::sign]
        if self.named_by == "words":
            direction = one if other == "without it" else f"{one}, rather than {other},"
            direction = f"the lack of {other}" if one == "without it" else direction
        elif self.named_by == "channel":
            direction = f"a change from “{other}” to “{one}”"
        else:
            direction = "this change" if sign > 0 else "the reverse change"
        return {"description": self.description, "named_by": self.named_by, "direction": direction}


def worded(harness: Harness, lead: Hypothesis, is_pictured: bool) -> Wording:
    cue = lead.candidate.cue
    if cue.description:
        named_by = "words" if cue.source == WORDS else "channel"
        return Wording(cue.description, named_by, cue.absent, cue.present)
    if found := _by_phrases(lead):
        return found
    if cue.source == REGIONS or lead.pairs is None or not len(lead.pairs.rows):
        kind = cue.family if cue.source == REGIONS else "pattern"
        return Wording(f"an unnamed {kind}", "nobody", cue.absent, cue.present)
    rows = clearest_hosts(lead)
    ends = (lead.candidate.edited(rows, np.full(len(rows), x)).images for x in (-EXTREME, EXTREME))
    without, with_it = (images / np.float32(255) for images in ends)
    if harness.judge and is_pictured and (name := harness.judge.name_change(without, with_it)):
        return Wording(name, "judge", cue.absent, cue.present)
    is_shape = cue.place is Place.SUBJECT and lead.relevance(Split.CONFIRM) == "relevant"
    guess = describe_change(shrunk(without, THUMBNAIL), shrunk(with_it, THUMBNAIL), is_shape)
    return Wording(guess, "pixels", cue.absent, cue.present)


def _by_phrases(lead: Hypothesis) -> Wording | None:
    if lead.scores is None or not (lead.photos and lead.photos.names):
        return None
    places = _PLACES.get(lead.candidate.cue.family, _ANYWHERE)
    if not (name := lead.photos.names.phrases.name_for(lead.scores, places)):
        return None
    is_behind = name.place == "surroundings" and lead.place is Place.SURROUNDINGS
    present = (
        f"{name.present} behind it" if is_behind and "back" not in name.present else name.present
    )
    return Wording(present, "words", name.absent or "without it", present)
