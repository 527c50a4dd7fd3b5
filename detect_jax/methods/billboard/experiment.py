"""DeepBillboard: a printable billboard that makes a steering model turn."""

import dataclasses
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder
from PIL import ImageColor

from detect_jax.core.errors import InputError, require_choice
from detect_jax.core.manifest import finish_run
from detect_jax.core.overrides import require_set
from detect_jax.core.store import RunStore
from detect_jax.core.words import listed
from detect_jax.methods.billboard.corners import read_drive_by
from detect_jax.methods.billboard.drives import run_billboards
from detect_jax.methods.billboard.page import billboard_finding, write_billboard_page
from detect_jax.methods.billboard.scene import scene_of
from detect_jax.methods.billboard.search import PALETTE, BillboardSettings, Site
from detect_jax.models.weights import fingerprint
from detect_jax.report import outline
from detect_jax.suite.config import (
    begin_generation,
    generation_sections,
    model_under_test,
    require_abilities,
)
from detect_jax.systems.system import working_size

_DETAIL = 2  # frames keep twice the model's resolution, so that the board has soft edges there
_SAMPLES = 16
_MUTABLE_KEYS = ("frames", "corners", "billboard.speed", "billboard.interval", "billboard.radians")

closing_lines = outline.closing_with(billboard_finding)


def defaults() -> dict[str, Any]:
    colours = {"palette": placeholder(str), "colour": placeholder(str)}
    optional = {"speed": placeholder(float)}
    return {
        "frames": placeholder(str),
        "corners": placeholder(str),
        **generation_sections("regression"),
        "billboard": dataclasses.asdict(BillboardSettings()) | colours | optional,
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    options = config.billboard.to_dict()
    palette, painted = (_colours(name, options.pop(name)) for name in ("palette", "colour"))
    settings = BillboardSettings(**options)
    if len(palette) == 1 or len(painted) > 1:
        raise InputError("billboard.palette takes two colours or more, and billboard.colour one.")
    require_choice("task.kind", config.task.kind, ("regression",))
    require_set(config, "frames", "frames/")
    require_set(config, "corners", "corners.csv")
    drive = read_drive_by(config.frames, config.corners)
    model = model_under_test(config, "DeepBillboard", "gradients")
    frame_size = working_size(drive.frame(0).shape[:2], model[0], _DETAIL)
    scene, size = scene_of(drive, frame_size, painted[0] if len(painted) else None, settings.scale)

    hashes = {"drive": fingerprint((scene.frames, drive.corners, drive.angles))}
    samples = scene.frames[:_SAMPLES]
    # A bare function may show only on images of this size that JAX cannot trace it.
    model[0](samples)
    require_abilities(model[0], config.system.model, "DeepBillboard", "gradients")
    harness = begin_generation(config, store, model, samples, hashes, mutable=_MUTABLE_KEYS)
    site = Site(scene, size, palette if len(palette) else PALETTE)
    summary = run_billboards(harness, settings, site, drive.angles)
    return finish_run(store, summary, write_billboard_page)


def _colours(name: str, text: str | None) -> np.ndarray:
    """[n, 3] in [0, 1]."""
    try:
        colours = [ImageColor.getrgb(colour)[:3] for colour in listed(text)]
    except ValueError as error:
        raise InputError(
            f"billboard.{name} is {text!r}; give colours by name or as #e6801a, with commas."
        ) from error
    return np.array(colours, np.float32).reshape(-1, 3) / 255
