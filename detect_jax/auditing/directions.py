"""A source: directions in a generator's style space, each named by the phrase that it moves.

Channels are ranked by how they go with the phrase in the generator's own images, as in StyleSpace
(Wu et al., 2021). As in StyleCLIP (Patashnik et al., 2021), an encoder says what an edit did.
"""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detect_jax.auditing.attributes import Attribute
from detect_jax.auditing.candidate import TYPICAL, Cue, Edited, Scaling
from detect_jax.auditing.generated import Generated
from detect_jax.auditing.hosts import Hosts
from detect_jax.auditing.phrase_search import ALIKE
from detect_jax.auditing.statistics import correlations
from detect_jax.auditing.style_edit import StyleEdit
from detect_jax.core.progress import progress_bar, quietly
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.sample import Sample

SIZES = (8, 32, 128, 512)  # channels, tried in turn until enough of them draw the concept
CHECKED_ON = 8
_DRAWN, _ENOUGH = 0.5, 0.75  # of the gap between images with the concept and those without
_WORTH = 0.15  # of that gap: what more channels must add, since they change more besides
_KEPT = 0.25  # of the gap between the classes: the most that their names may move
_COLLINEAR = 1e-3
_LEADING = 32  # channels, which go under the direction's name


@dataclasses.dataclass(frozen=True)
class Direction:
    """An attribute that the generator can draw. Real photos are still scored by the attribute."""

    attribute: Attribute
    generated: Generated
    edit: StyleEdit
    ends: np.ndarray  # [2, width]: the mean vector of some images without it, and with it

    @property
    def cue(self) -> Cue:
        cue, names = self.attribute.cue, self.generated.space.channels.named(self.leading)
        key = hashlib.sha256(b"".join(x.tobytes() for x in self.edit)).hexdigest()[:12]
        return cue._replace(family="named direction", key=key, members=names)

    @property
    def leading(self) -> np.ndarray:
        return self.edit.channels[:_LEADING]

    @property
    def hosts(self) -> Hosts:
        return self.generated.hosts

    @property
    def learned(self) -> dict[str, np.ndarray]:
        return self.attribute.learned | self.generated.learned(self.edit)

    def score(self, sample: Sample) -> np.ndarray:
        return self.attribute.score(sample)

    def edited(self, rows: np.ndarray, amounts: np.ndarray) -> Edited:
        images, deltas = self.generated.edited(self.edit, rows, amounts)
        return Edited(images, (deltas * self.edit.weights).sum(axis=1, keepdims=True))


class Concept(NamedTuple):
    attribute: Attribute
    text: np.ndarray  # [width]: its words alone, which know nothing of the labels
    names: np.ndarray  # [classes, width], in gaps: the class names that its edit must not move
    apart: np.ndarray | None  # [images, k]: whatever else its channels should not follow
    gap: float = 0.0  # along them, between real photos with it and those without


def directions(
    generated: Generated, sample: Sample, concepts: Sequence[Concept]
) -> list[Direction]:
    """For the concepts that the generator can draw. Of two that are alike, the first is taken.

    Args:
        sample: The first of its images, which are the `discover` split.
    """
    found, known = [], list[np.ndarray]()
    with progress_bar("Finding directions", len(concepts)) as advance:
        for each in concepts:
            scores = sample.once(each.attribute.reader.vectors) @ each.text
            is_new = all(abs(correlations(x, scores)) < ALIKE for x in known)
            if is_new and (drawn := _fewest_channels(generated, sample, each)):
                found.append(drawn)
                known.append(scores)
            advance(1)
    return found


def _fewest_channels(generated: Generated, sample: Sample, concept: Concept) -> Direction | None:
    read, styles = concept.attribute.reader.vectors, generated.styles[: len(sample)]
    names = concept.names
    vectors = sample.once(read) - sample.once(read).mean(axis=0)
    scores, labels = vectors @ concept.text, vectors @ names.T
    scaling = Scaling.of(scores)
    has_it, gap = scaling(scores) > 0.5, max(scaling.gap, concept.gap)
    if has_it.all() or not has_it.any():
        return None
    apart = labels[:, :0] if concept.apart is None else concept.apart - concept.apart.mean(axis=0)
    known = np.column_stack([labels, apart])
    wanted = scores - known @ np.linalg.lstsq(known, scores, _COLLINEAR)[0]
    # The most channels change much else, so they are taken only where the names can check them.
    sizes = SIZES if len(names) else SIZES[:-1]
    rows = generated.hosts.rows(Split.DISCOVER)[:CHECKED_ON]
    amounts, best, most = np.tile([-TYPICAL, TYPICAL], len(rows)), None, _DRAWN
    for size in sorted({min(each, styles.shape[1]) for each in sizes}):
        shares = correlations(styles, wanted)
        ranked = np.argsort(-np.abs(shares), kind="stable")[: min(size, np.count_nonzero(shares))]
        edit = StyleEdit.of(generated.space, ranked, shares[ranked])
        edit = edit.between(styles[~has_it], styles[has_it], gap / scaling.gap)
        with quietly():
            seen = read(Sample(generated.edited(edit, rows.repeat(2), amounts).images))
        ends = seen.reshape(len(rows), 2, -1).mean(axis=0)
        moved, leaked = (ends[1] - ends[0]) @ concept.text, names @ (ends[1] - ends[0])
        if best and moved < (most + _WORTH) * gap:
            break
        if moved > most * gap and np.abs(leaked).max(initial=0) <= _KEPT:
            best, most = Direction(concept.attribute, generated, edit, ends), moved / gap
        if most >= _ENOUGH:
            break
        if (
            len(names) and moved > _DRAWN / 2 * gap
        ):  # the next edit steers against what this did to the classes
            back = np.linalg.lstsq(labels.T @ labels, leaked, _COLLINEAR)[0]
            wanted = wanted - labels @ back * (wanted @ scores) / moved
    return best
