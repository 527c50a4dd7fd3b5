"""The sources that see through pretrained encoders: regions and words."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from detect_jax.auditing.asked import word_question
from detect_jax.auditing.attributes import Attribute, attributes, not_cut_out, object_picker
from detect_jax.auditing.candidate import Candidate
from detect_jax.auditing.hypothesis import Photos
from detect_jax.auditing.phrases import Phrases
from detect_jax.auditing.questions import Question
from detect_jax.auditing.region_swaps import region_swaps
from detect_jax.auditing.zero_shot import zero_shot
from detect_jax.core.sharing import shared
from detect_jax.core.tasks import Task
from detect_jax.encoders import dinov2, siglip
from detect_jax.encoders.folders import EncoderUnavailableError
from detect_jax.regions.colours import ColourPatches
from detect_jax.regions.layout import learn_layout
from detect_jax.spaces.photos.photo_set import Split

SMALLEST_SIDE = 48  # below it a patch is a few pixels, which the other channels move one by one
_Encoder = TypeVar("_Encoder")

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Encoders:
    """The config section. Each is a folder, "hf:OWNER/MODEL" or "none"."""

    regions: str = dinov2.DEFAULT_MODEL
    words: str = siglip.DEFAULT_MODEL


class Seen(NamedTuple):
    photos: Photos  # with what their class names mean
    candidates: list[Candidate]
    questions: list[Question]
    missing: list[str]  # what was not searched, with the mend
    attributes: Sequence[Attribute] = ()  # also those that a region stands for


def seen_by(settings: Encoders, photos: Photos, task: Task, ask: Sequence[str]) -> Seen:
    dataset, hosts, _ = photos
    candidates, missing, names = list[Candidate](), list[str](), None
    questions = [Question(text, "words", None) for text in ask]
    if not hosts.rows(Split.CONFIRM).size:
        return Seen(photos, candidates, questions, missing)

    is_large, is_masked = min(dataset.shape[:2]) >= SMALLEST_SIDE, hosts.truths is not None
    patches = loaded(settings, "regions", dinov2.Dinov2, missing) if is_large else None
    words = loaded(settings, "words", siglip.Siglip, missing) if is_large or ask else None
    phrases = shared((words, dataset.sample), lambda: Phrases(words, dataset)) if words else None
    if phrases and is_large:
        names = zero_shot(phrases, hosts, list(map(task.class_name, hosts.labels)))
        names = dataclasses.replace(names, is_about_scenes=names.is_about_scenes and not is_masked)
    described = attributes(names, hosts) if names else []
    if patches or is_masked:
        picker = object_picker(described, phrases) if patches else None
        about = (dataset.sample, dataset.classes, dataset.rows(Split.DISCOVER))
        layout = learn_layout(patches or ColourPatches(), *about, picker)
        is_named = names is not None and bool(names.understood.mean() >= 0.5)
        candidates += region_swaps(layout, hosts, is_masked or is_named, task)
    if phrases:
        questions = [word_question(text, phrases, candidates) for text in ask]
        candidates += not_cut_out(described, phrases, candidates)
    return Seen(photos._replace(names=names), candidates, questions, missing, described)


def loaded(
    settings: Encoders, key: str, load: Callable[[str], _Encoder], missing: list[str]
) -> _Encoder | None:
    """None where it is turned off or cannot be had, which is then added to what is `missing`."""
    if str(name := getattr(settings, key)) == "none":
        missing.append(f"No {key} were searched. Leave out encoders.{key}=none.")
        return None
    try:
        return shared((key, str(name)), lambda: load(name))
    except EncoderUnavailableError as error:
        logger.warning("%s The setting is encoders.%s.", error, key)
        missing.append(
            f"No {key} were searched, since their encoder could not be fetched. Run again with "
            f"a network, or give its folder in encoders.{key}."
        )
        return None
