"""The settings of a DETECT run, and the loaded parts that they describe."""

import dataclasses
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.auditing.encoded import Encoders
from detect_jax.auditing.rules import FAILING, Evidence
from detect_jax.core.errors import InputError, require_choice, require_positive
from detect_jax.core.hosts import hosts_section
from detect_jax.core.overrides import require_set
from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import make_task
from detect_jax.core.words import listed
from detect_jax.data.batching import dataset_fingerprint
from detect_jax.data.config import data_section
from detect_jax.data.dataset import Dataset
from detect_jax.data.sources import open_dataset
from detect_jax.engine.config import check_precision, chosen_precision, engine_section
from detect_jax.engine.prober import Prober, replace_system
from detect_jax.engine.reduced_images import ReducedImages, reduction_for
from detect_jax.judges import config as judge
from detect_jax.judges.classifier import ClassifierJudge
from detect_jax.methods.detect import screening
from detect_jax.methods.detect.class_choice import Choice
from detect_jax.methods.detect.context import Context
from detect_jax.methods.detect.open_settings import settle
from detect_jax.methods.detect.photo_setup import photos_for
from detect_jax.methods.detect.settings import (
    RANGE,
    SCREENING_METHODS,
    Boundary,
    Confidence,
    DetectSettings,
    Screening,
)
from detect_jax.spaces.base import EditSpace
from detect_jax.spaces.config import generator_section, space_from
from detect_jax.spaces.photos.learning import Channels, photo_space
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.space import PhotoSpace
from detect_jax.suite.config import (
    MUTABLE_KEYS,
    harness_from,
    harness_sections,
    seed_numbers,
)
from detect_jax.systems.config import system_from, task_for
from detect_jax.systems.loader import Fit
from detect_jax.systems.system import System, device_part

MUTABLE_DETECT_KEYS = (
    *(*MUTABLE_KEYS, "min_votes", "hosts.", "photos.path", "photos.max_error"),
    *(
        "channels.own",
        "evidence.suspects",
        "evidence.min_push",
        "evidence.unseen",
        "boundary.per_seed",
    ),
    *("finding_only", "show_names", "encoders.", "ask", "fail_on", "data.masks"),
    *("screening.method", "oracles"),  # compared as they resolved
    *("engine.", "resolved.precision"),  # it follows the machine, and cases are checked in float32
)
_SAMPLES = 16  # the same seeds in every run, so that a model is always read the same way


class Loaded(NamedTuple):
    context: Context
    identity: dict[str, Any]  # for the manifest
    system: System  # with its raw outputs
    numbers: np.ndarray  # of the seeds or photos
    projected: Dataset | None  # photos to project into the generator
    photos: PhotoSpace | None  # the user's, whether or not a generator gives the seeds
    classes: Choice | None  # of labelled photos

    @property
    def is_audited(self) -> bool:
        """Otherwise single channels' votes decide, if anything does."""
        settings, photos = self.context.settings, self.photos
        is_labelled = photos is not None and photos.dataset.labels is not None
        is_judged = self.context.judge is not None and not settings.paper
        return settings.uses("confidence") and (is_labelled or is_judged)


def detect_sections() -> dict[str, Any]:
    return {
        "seeds": 32,
        "first_seed": 0,
        "data": data_section(audited=True),
        "ask": placeholder(object),
        "fail_on": placeholder(str),
        "channels": dataclasses.asdict(Channels()) | {"own": placeholder(object)},
        "evidence": dataclasses.asdict(Evidence())
        | {key: placeholder(int) for key in ("photos", "classes", "suspects")},
        "encoders": dataclasses.asdict(Encoders()),
        "generator": generator_section(),
        **harness_sections("binary"),
        "photos": {"path": placeholder(str), "steps": 300, "max_error": 0.1},
        "engine": engine_section(),
        "hosts": hosts_section(),
        "screening": dataclasses.asdict(Screening())
        | {"layers": placeholder(object), "rgb": placeholder(bool)},
        "confidence": dataclasses.asdict(Confidence()) | {"step": placeholder(float)},
        "boundary": dataclasses.asdict(Boundary()) | {"step": placeholder(float)},
        "oracles": "auto",
        "units": placeholder(str),
        "paper": placeholder(bool),
        "exhaustive": placeholder(bool),
        "finding_only": False,
        "show_names": False,
        "min_votes": DetectSettings.min_votes,
    }


def load(
    config: ConfigDict,
    store: RunStore,
    learning: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Loaded:
    """What needs no weights is checked first.

    `learning` is entered while the photos' channels are learned.
    """
    settle(config, store)
    on_photos = _edits_photos(config)
    settings = _checked_settings(config, on_photos)
    projected = open_dataset(config.photos.path) if config.photos.path else None
    numbers = _seeds_among(config, len(projected)) if projected else seed_numbers(config)
    system = system_from(config.system)
    dataset, data_hash, classes = (
        photos_for(config, system, store) if config.data.path else (None, None, None)
    )
    task, count, labels = task_for(config, system), _SAMPLES, None
    if task.needs_truth and not (
        on_photos and classes and judge.judge_kind(config.judge) == "none"
    ):
        raise InputError(
            "Labelled boxes and masks are compared with the model on photos alone. Give them with "
            "data.path, and leave out generator.path and the judge."
        )
    # A photo that is moved would leave its boxes behind.
    config.channels.geometry &= not task.needs_truth
    generator = None if on_photos else space_from(config)
    if dataset and on_photos:
        numbers = _seeds_among(config, len(dataset.rows(Split.DISCOVER)))
        count, labels = min(count, len(dataset)), dataset.labels
        numbers = numbers[:0] if task.needs_truth else numbers  # DETECT's stages know no truth
    with learning():
        photos = photo_space(dataset, Channels(**config.channels), store) if dataset else None
    space: EditSpace | None = generator or photos
    assert space is not None
    screening.check_layers(space.channels, settings.screening)

    engine = {key: config.engine[key] for key in ("fast", "batch_size", "memory_gb")}
    # Only a guess at what a model returns needs many samples.
    count = count if config.system.returns == "auto" or config.judge.model else 1
    prober = Prober(space, system, **engine)
    if dataset and on_photos:
        samples = dataset.pixels[:count] / np.float32(255)
    else:
        samples = prober.render(space.styles(np.arange(count)))
    harness, hashes = harness_from(config, store, (system, task), samples)
    precision = chosen_precision(config.engine.precision, space)
    settings = dataclasses.replace(_with_screening_for(system, settings), precision=precision)
    replace_system(prober, harness.system)
    if not settings.paper:
        harness.task = harness.task.by_margin()
        if isinstance(harness.judge, ClassifierJudge):
            harness.judge.count_by_margin()
    hashes |= {"generator": space.fingerprint(), "data": data_hash}
    hashes |= {"photos": projected and dataset_fingerprint(projected)}
    hashes |= {"channels": photos and photos.fingerprint()}
    resolved = {
        "screening": settings.screening.method,
        "oracles": settings.oracles,
        "judge": judge.judge_kind(config.judge),
        "returns": harness.task.returns,
        "precision": settings.precision,
    }
    identity = {"hashes": hashes, "resolved": resolved, "space": space.channels.described()}
    identity["loader"] = Fit(device_part(system).preprocess).settings
    context = Context(**vars(harness), space=space, prober=prober, settings=settings, labels=labels)
    context.has_labelled_photos = bool(dataset and dataset.labels is not None)
    # A reference model or a validator may take only the generator's own size.
    if generator and not (harness.validator or (harness.judge and not harness.judge.costly)):
        factor = reduction_for(generator, device_part(system).preprocess)
        context.reduced = ReducedImages(generator, factor) if factor > 1 else None
    return Loaded(context, identity, system, numbers, projected, photos, classes)


def _seeds_among(config: ConfigDict, photos: int) -> np.ndarray:
    if not len(numbers := seed_numbers(config, photos)):
        raise InputError(f"There are {photos} photos to take seeds from; lower first_seed.")
    return numbers


def _checked_settings(config: ConfigDict, on_photos: bool) -> DetectSettings:
    methods = ("auto", RANGE) if on_photos else SCREENING_METHODS
    require_choice("screening.method", config.screening.method, methods)
    if on_photos:
        require_choice("oracles", config.oracles, ("auto", "both", "confidence"))
    require_set(config, "system.model", "model.onnx")
    for key in ("photos.steps", "photos.max_error"):
        require_positive(key, config[key])
    require_positive("generator.truncation", config.generator.truncation, or_zero=True)
    # A target's name may come with the weights.
    tolerance = config.task.tolerance if config.task.tolerance is not None or not on_photos else 1
    make_task(**config.task.to_dict() | {"target": None, "tolerance": tolerance})
    if config.fail_on is not None:
        require_choice("fail_on", config.fail_on, FAILING)
    if config.ask and (not config.data.path or str(config.encoders.words) == "none"):
        raise InputError(
            "ask looks for its words in labelled photos, with SigLIP. Give data.path, and leave "
            "out encoders.words=none."
        )
    judge.check_judge(config)
    check_precision(config.engine.precision)
    Channels(**config.channels)
    has_verdicts = config.data.path or judge.judge_kind(config.judge) != "none"
    automatic = "both" if has_verdicts else "misclassification"
    settings = DetectSettings(
        Screening(**config.screening),
        Confidence(**config.confidence),
        Boundary(**config.boundary),
        Evidence(**config.evidence),
        Encoders(**config.encoders),
        oracles=automatic if config.oracles == "auto" else config.oracles,
        units=config.units,
        paper=config.paper,
        exhaustive=config.exhaustive,
        min_votes=config.min_votes,
        ask=tuple(dict.fromkeys(map(str, listed(config.ask)))),
    )
    return _within_range(settings) if on_photos else settings


def _edits_photos(config: ConfigDict) -> bool:
    """Whether the photos themselves are the edit space, and no generator."""
    if config.generator.path is not None and config.generator.path != "":
        if config.data.path and config.paper:
            raise InputError(
                "The paper's method reads no photos. Leave out data.path, or run with paper=false "
                "in a new --workdir."
            )
        return False
    if not config.data.path:
        raise InputError(
            "There is nothing to edit. Add --config.data.path=photos for labelled photos, or "
            "--config.generator.path=G.pkl."
        )
    if config.photos.path:
        raise InputError("photos.path is projected into a generator; give one in generator.path.")
    return True


def _within_range(settings: DetectSettings) -> DetectSettings:
    """A photo's channels end where real photos do, so no step goes further."""
    near, far = (
        min(s.step, screening.FULL_RANGE) for s in (settings.confidence, settings.boundary)
    )
    return dataclasses.replace(
        settings,
        screening=dataclasses.replace(settings.screening, method=RANGE),
        confidence=dataclasses.replace(settings.confidence, step=near),
        boundary=dataclasses.replace(settings.boundary, step=far),
        units="std",
    )


def _with_screening_for(system: System, settings: DetectSettings) -> DetectSettings:
    name = settings.screening.method
    if name == "auto":
        # Summed over seeds, one gradient ranks channels nearly as ten draws do.
        noise = settings.screening.samples, settings.screening.sigma
        smooth = settings.exhaustive or noise != (Screening.samples, Screening.sigma)
        by_gradients = "smoothgrad" if smooth else "gradient"
        name = by_gradients if system.has_gradients else "finite_difference"
    if name in ("gradient", "smoothgrad") and not system.has_gradients:
        raise InputError(
            f"screening.method={name} needs gradients, and this model is a black box. "
            "Use finite_difference, or give the model as weights, or as a JAX or PyTorch module."
        )
    chosen = dataclasses.replace(settings.screening, method=name)
    return dataclasses.replace(settings, screening=chosen)
