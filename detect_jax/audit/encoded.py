"""The sources that see through pretrained encoders: regions and words."""

import dataclasses
import logging
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from detect_jax.audit.attributes import attributes
from detect_jax.audit.candidate import Candidate
from detect_jax.audit.hypothesis import Photos
from detect_jax.audit.phrases import Phrases
from detect_jax.audit.region_swaps import region_swaps
from detect_jax.audit.zero_shot import zero_shot
from detect_jax.core.tasks import Task
from detect_jax.encoders import dinov2, siglip
from detect_jax.encoders.folders import EncoderUnavailableError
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
    missing: list[str]  # what was not searched, with the mend


def seen_by(settings: Encoders, photos: Photos, task: Task) -> Seen:
    dataset, hosts, _ = photos
    candidates, missing = list[Candidate](), list[str]()
    if min(dataset.shape[:2]) < SMALLEST_SIDE or not hosts.rows(Split.CONFIRM).size:
        return Seen(photos, candidates, missing)

    def loaded(key: str, load: Callable[[str], _Encoder]) -> _Encoder | None:
        if str(name := getattr(settings, key)) == "none":
            missing.append(f"No {key} were searched. Leave out encoders.{key}=none.")
            return None
        try:
            return load(name)
        except EncoderUnavailableError as error:
            logger.warning("%s The setting is encoders.%s.", error, key)
            missing.append(
                f"No {key} were searched, since their encoder could not be fetched. Run again with "
                f"a network, or give its folder in encoders.{key}."
            )
            return None

    patches, words = loaded("regions", dinov2.Dinov2), loaded("words", siglip.Siglip)
    names = None
    if words:
        names = zero_shot(Phrases(words, dataset), hosts, list(map(task.describe, hosts.labels)))
    if patches:
        layout = learn_layout(
            patches, dataset.pixels, dataset.classes, dataset.rows(Split.DISCOVER)
        )
        knows_subject = names is not None and bool(names.understood.mean() >= 0.5)
        candidates += region_swaps(layout, hosts, knows_subject)
    if names:
        edited = [each.score(dataset.pixels) for each in candidates]
        candidates += attributes(names, hosts, [each for each in edited if each is not None])
    return Seen(photos._replace(names=names), candidates, missing)
