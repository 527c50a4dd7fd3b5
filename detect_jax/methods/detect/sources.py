"""Gathers a run's candidates for the audit: from its photos, its generator, or both."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from detect_jax.auditing import concepts
from detect_jax.auditing.attributes import Attribute
from detect_jax.auditing.encoded import SMALLEST_SIDE, Seen, loaded, seen_by
from detect_jax.auditing.generated import Generated, generated
from detect_jax.auditing.hosts import UNUSED, Images, observe, with_reflections
from detect_jax.auditing.hypothesis import Photos
from detect_jax.auditing.metadata import column_questions
from detect_jax.auditing.photo_channels import photo_channels
from detect_jax.auditing.record import GENERATOR, PHOTOS
from detect_jax.auditing.run import Proposed
from detect_jax.core.graded import NOTHING
from detect_jax.core.tasks import Task
from detect_jax.core.words import some_of
from detect_jax.encoders import siglip
from detect_jax.methods.detect import mining
from detect_jax.methods.detect.class_choice import Choice
from detect_jax.methods.detect.context import Context
from detect_jax.methods.detect.joint_edits import DISCOVERED_ON, joint_edits
from detect_jax.spaces.generator import LatentSpace
from detect_jax.spaces.photos.photo_set import FEWEST_IN_CLASS, PhotoSet, Split
from detect_jax.spaces.photos.space import PhotoSpace

_BESIDE_A_GENERATOR = 3 * 2**30  # the first photo's number, where seeds have the low ones


def proposed_by(
    context: Context,
    space: PhotoSpace | None,
    classes: Choice | None,
    screened: pa.Table,
    first_seed: int,
) -> tuple[Proposed, Generated | None]:
    """`space` has the run's photos, and `screened` the candidates of DETECT's seeds."""
    seen = _of_photos(context, space, classes) if space else None
    proposed = Proposed([], None, GENERATOR)
    if seen:
        own_source = PHOTOS if context.space is space else GENERATOR
        proposed = Proposed(seen.candidates, seen.photos, own_source, seen.missing, seen.questions)
    if context.space is space:
        return proposed, None
    return _with_generator(context, proposed, seen.attributes if seen else (), screened, first_seed)


def _of_photos(context: Context, space: PhotoSpace, classes: Choice | None) -> Seen:
    dataset, are_seeds, settings = space.dataset, context.space is space, context.settings
    hosts = observe(context, _images(dataset, are_seeds))
    is_known = classes and not settings.evidence.unseen
    seen = Seen(
        Photos(dataset, with_reflections(context, hosts) if is_known else hosts), [], [], []
    )
    if classes:
        seen = seen_by(settings.encoders, seen.photos, context.task, settings.ask)
        seen.questions.extend(column_questions(seen.photos))
        seen.missing.extend(_untested(classes, context.task))
    everything = np.ones(space.channels.channels, bool)
    wanted = mining.screened_channels(context) if are_seeds else everything
    seen.candidates.extend(photo_channels(space, seen.photos.hosts, wanted))
    return seen


def _with_generator(
    context: Context,
    proposed: Proposed,
    attributes: Sequence[Attribute],
    screened: pa.Table,
    first_seed: int,
) -> tuple[Proposed, Generated]:
    space, settings, photos = context.space, context.settings, proposed.photos
    assert isinstance(space, LatentSpace)
    missing, words, usual = list(proposed.missing), None, None
    if photos:
        usual = photos.dataset.pixels[: len(photos.dataset.rows(Split.DISCOVER))]
    is_labelled = photos and photos.hosts.given_labels is not None
    if not is_labelled and min(space.image_shape[:2]) >= SMALLEST_SIDE:
        words = loaded(settings.encoders, "words", siglip.Siglip, missing)
    count = concepts.DISCOVERED_ON if words or attributes else DISCOVERED_ON
    sizes = (count, settings.evidence.swaps, settings.evidence.swaps)
    drawn = generated(context, space, context.pictures, first_seed, sizes, usual)
    if not len(drawn.hosts.rows(Split.DISCOVER)):
        return proposed, drawn
    found = concepts.directions_for_answers(drawn, words) if words else []
    if photos and attributes:
        found = concepts.directions_for_photos(
            drawn, photos, attributes, settings.evidence.min_push
        )
    named = {int(channel) for each in found for channel in each.leading}
    candidates = [x for x in proposed.candidates if all(x is not y.attribute for y in found)]
    candidates += [*found, *joint_edits(context, drawn, screened, usual, named)]
    return proposed._replace(candidates=candidates, missing=missing), drawn


def _images(dataset: PhotoSet, are_seeds: bool) -> Images:
    return Images(
        PHOTOS,
        np.arange(len(dataset)) + (0 if are_seeds else _BESIDE_A_GENERATOR),
        np.where(dataset.is_copy, UNUSED, dataset.split),
        dataset.shape,
        dataset.read,
        dataset.labels,
        given_classes=None if dataset.labels is None else dataset.class_labels[dataset.classes],
        units=dataset.units,
        truths=dataset.sample.truths,
    )


def _untested(classes: Choice, task: Task) -> list[str]:
    # Photos without an object are welcome, but no class that a detector could be blamed for.
    few = [task.class_name(x) for x in classes.too_few if not (task.locates and x == NOTHING)]
    said = [
        f"Too few photos to test {some_of(few)}: a class needs {FEWEST_IN_CLASS}. Add photos, or "
        "leave it out with data.classes."
    ] * bool(few)
    if len(classes.passed_over):
        said.append(
            f"Only the {len(classes.tested)} classes whose cues look strongest were tested "
            f"({some_of(list(map(task.class_name, classes.tested)))}), and "
            f"{len(classes.passed_over):,} others were not. Raise evidence.classes and "
            "evidence.photos, or pick others with data.classes."
        )
    return said


def names_of(space: PhotoSpace | None, cases: pa.Table, are_seeds: bool) -> pa.Table:
    """The cases, with the `name` of the photo that each was made from."""
    first, names = 0 if are_seeds else _BESIDE_A_GENERATOR, space.dataset.names if space else ()
    own = [
        names[x - first] if 0 <= x - first < len(names) else None for x in cases["seed"].to_pylist()
    ]
    return cases.append_column("name", pa.array(own, pa.string()))


def described(space: PhotoSpace, classes: Choice | None) -> dict[str, Any]:
    """The photos, for the summary. It names none of them."""
    dataset, data = space.dataset, space.dataset.unread[-1].data
    known, places = data.dataset.annotations, data.places
    placed = None
    if known and places is not None:
        placed = {"format": known.format, "names": known.names, "places": places.tolist()}
    return {
        "annotations": placed,
        "given": dataset.given,
        "read": len(dataset),
        **{split.name.lower(): len(dataset.rows(split)) for split in Split},
        "copies": int(dataset.is_copy.sum()),
        "unreadable": len(dataset.unreadable),
        "has_test_split": dataset.has_test_split,
        "shape": list(dataset.shape),
        "channels": space.source,
        "classes": classes and {name: x.tolist() for name, x in classes._asdict().items()},
    }
