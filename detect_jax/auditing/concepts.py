"""What a generator is asked to draw: the attributes of the photos, or else of its own images."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detect_jax.auditing.attributes import Attribute, attribute_of
from detect_jax.auditing.candidate import Scaling
from detect_jax.auditing.directions import Concept, Direction, directions
from detect_jax.auditing.discovery import is_weak
from detect_jax.auditing.following import with_following
from detect_jax.auditing.generated import Generated
from detect_jax.auditing.hypothesis import Hypothesis, Photos
from detect_jax.auditing.phrases import Phrases
from detect_jax.auditing.statistics import centred, correlations
from detect_jax.encoders.siglip import Siglip
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.sample import Sample

DISCOVERED_ON = 256  # images. With fewer, chance ranks the channels
MOST_CONCEPTS = 4
_NEARLY = 0.7


class _Drawn(NamedTuple):
    """A generator's `discover` split, as `Phrases` reads photos."""

    sample: Sample
    classes: np.ndarray

    def rows(self, split: Split) -> np.ndarray:
        return np.arange(len(self.sample))


def directions_for_photos(
    generated: Generated, photos: Photos, found: Sequence[Attribute], threshold: float
) -> list[Direction]:
    """For the attributes that the photos leave in doubt. The class names check each edit."""
    if not (names := photos.names) or not names.understood.any():
        return []
    phrases, rows, concepts = names.phrases, photos.dataset.rows(Split.DISCOVER), []
    within = centred(phrases.vectors[rows], photos.dataset.classes[rows])
    hypotheses = [(Hypothesis.of(each, photos, 0), each) for each in found]
    for hypothesis, each in sorted(hypotheses, key=lambda pair: -pair[0].closeness()):
        is_class = with_following(hypothesis).relevance(Split.DISCOVER) == "relevant"
        if not (is_class or is_weak(hypothesis, threshold)):
            text = phrases.directions[each.cue.channels[0]]
            # What the names make of it within a class is their own bias, and no change of class.
            held, scores = names.directions[names.understood], within @ text
            held = held - np.outer(held @ (scores @ within) / (scores @ scores), text)
            gap = Scaling.of(phrases.vectors[rows] @ text).gap
            concepts.append(Concept(each, text, held, None, gap))
    return directions(generated, _discovered(generated).sample, concepts) if concepts else []


def directions_for_answers(generated: Generated, words: Siglip) -> list[Direction]:
    """For the phrases that tell most of the model's answers. A judge says which are the task."""
    phrases = Phrases(words, drawn := _discovered(generated))
    count, seen, concepts = len(drawn.sample), np.flatnonzero(phrases.seen), []
    scores, said = phrases.scores[:, seen], np.nan_to_num(generated.hosts.scores[:count])
    # Many phrases echo a cue. One that follows a few channels closely is likely to name it.
    drawable = np.array([np.abs(correlations(generated.styles[:count], x)).max() for x in scores.T])
    left = np.column_stack([scores, said]) - np.r_[scores.mean(axis=0), said.mean(axis=0)]
    earlier = np.zeros((count, 0))
    for _ in range(min(MOST_CONCEPTS, len(seen))):
        fits = np.array([correlations(left[:, : len(seen)], x) for x in left[:, len(seen) :].T])
        best = int(np.argmax(np.linalg.norm(fits, axis=0) * drawable))
        # It is turned so that its presence, which gets the name, favours the last class.
        text = phrases.directions[seen[best]] * (-1 if fits[-1, best] < 0 else 1)
        attribute = attribute_of(phrases, int(seen[best]), text, slice(None))
        concepts.append(Concept(attribute, text, phrases.texts[:0], earlier))
        sides = Scaling.of(scores[:, best])(scores[:, best]) > 0.5
        known, drawable[best] = np.column_stack([left[:, best], sides - sides.mean()]), 0
        left, earlier = left - known @ np.linalg.lstsq(known, left)[0], np.c_[earlier, sides]
    found = directions(generated, drawn.sample, concepts)
    named = [_named_by_edit(each, phrases) for each in found]
    return list({each.cue.channels: each for each in reversed(named)}.values())[::-1]


def _named_by_edit(found: Direction, phrases: Phrases) -> Direction:
    """By the plainest of the phrases that it brings out most."""
    without, with_it = found.ends
    # Among its alternatives a phrase may hardly gain, as eyeglasses do beside goggles.
    texts = phrases.texts - phrases.texts.mean(axis=0)
    scores = phrases.vectors @ texts.T
    gains = texts @ (with_it - without) / scores.std(axis=0)
    gains *= phrases.seen * correlations(scores, phrases.vectors @ found.attribute.direction).clip(
        0
    )
    plainness = phrases.texts @ (with_it + (with_it - without))
    phrase = int(np.where(gains >= _NEARLY * gains.max(), plainness, -np.inf).argmax())
    attribute = attribute_of(phrases, phrase, found.attribute.direction, slice(None))
    return dataclasses.replace(found, attribute=attribute)


def _discovered(generated: Generated) -> _Drawn:
    hosts = generated.hosts
    rows = np.arange(np.flatnonzero(hosts.split == Split.DISCOVER).max() + 1)
    return _Drawn(Sample(hosts.read(rows)), hosts.classes[rows])
