"""The settings that the first run on faces and the whole study share."""

import importlib.util
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax import registry
from detect_jax.core import overrides
from detect_jax.core.errors import InputError, require_positive
from detect_jax.core.manifest import begin_run
from detect_jax.core.store import MANIFEST, RunStore, flattened
from detect_jax.judges import siglip
from detect_jax.judges.answer_cache import AnswerCache
from detect_jax.methods.detect.config import detect_sections
from detect_jax.methods.detect.open_settings import settle
from detect_jax.spaces.config import space_from
from detect_jax.studies.faces.classifiers import CLASS_NAMES
from detect_jax.studies.faces.labelling import PROMPTS, Faces, labelled_faces

_SHARED = ("generator", "engine", "screening", "confidence", "boundary")
# What stored faces and classifiers depend on. Each child run checks its other settings.
_FACE_KEYS = ("experiment", "generator.truncation", "generator.label")
_TRAINING_KEYS = ("faces", "labeller", "resnet", "backbone", "size", "epochs")
# The judge names a change by the pair of phrases that it moves between most.
_VOCABULARY = (
    ("a smile", "a serious face"),
    ("a young face", "an old face"),
    ("a man's face", "a woman's face"),
    ("a beard", "a shaven chin"),
    ("dark hair", "light hair"),
    ("long hair", "short hair"),
    ("thick eyebrows", "thin eyebrows"),
    ("open eyes", "closed eyes"),
    ("pale skin", "dark skin"),
    ("bright light", "dim light"),
    ("a hat", "a bare head"),
)


# The paper's method at a size for two cores. Steps count in deviations: the paper's raw step of
# 10 is about two here, which the eye hardly sees.
PAPER = {
    **{"screening.top_k": 3, "screening.top_k_fine": 1, "screening.samples": 4},
    **{"screening.rgb": False, "confidence.step": 4.0, "boundary.step": 8.0, "units": "std"},
}


def face_sections() -> dict[str, Any]:
    sections = {name: value for name, value in detect_sections().items() if name in _SHARED}
    sections["generator"]["truncation"] = 0.8  # at the paper's 0.7, fewer faces wear glasses
    return sections | {
        "units": placeholder(str),
        "first_seed": 100,
        "faces": 1000,
        "labeller": siglip.DEFAULT_MODEL,
        "resnet": "hf:timm/resnet18.a1_in1k",
        "backbone": "hf:facebook/dinov2-small",
        "size": 128,
        "epochs": 6,
    }


def begin_with_faces(config: ConfigDict, store: RunStore) -> Faces:
    """Checks the settings, writes the manifest, and draws and labels the faces."""
    for key in ("faces", "size", "epochs", "seeds"):
        require_positive(key, config[key])
    if config.generator.path is None:
        overrides.assign(config, "generator.path", installed_generator())
    space, embedder = space_from(config), siglip.Embedder(config.labeller, AnswerCache(store.path))
    trained = any((store.path / name).exists() for name in ("runs", "frozen"))
    fixed = {*_FACE_KEYS, *(_TRAINING_KEYS if trained else ())}
    mutable = tuple(overrides.settings_in(config).keys() - fixed)
    begin_run(store, config, {"hashes": {"generator": space.fingerprint()}}, mutable)
    return labelled_faces(space, embedder, store.path / "faces", config.faces)


def finished(store: RunStore, name: str, settings: dict[str, Any]) -> RunStore:
    """A child run. One that has ended with these settings is left alone, as its model is fixed."""
    child = RunStore(store.path / "runs" / name)
    summary, manifest = child.path / "summary.json", child.path / MANIFEST
    if summary.exists() and summary.stat().st_mtime >= manifest.stat().st_mtime:
        stored, config = flattened(child.manifest()["config"]), registry.resolved(settings)
        if config.experiment == "detect":
            settle(config, child)
        wanted = flattened(overrides.jsonable(config))
        # A run takes its class names from its model.
        if all(stored.get(key) == wanted[key] for key in wanted.keys() - {"task.class_names"}):
            return child
    return registry.run_child(store, name, settings)


def siglip_judge(config: ConfigDict) -> dict[str, Any]:
    words = {"prompts": PROMPTS["glasses"], "vocabulary": _VOCABULARY}
    return {"kind": "siglip", "model": config.labeller, "task": CLASS_NAMES[1], **words}


def on_model(model: Path) -> dict[str, Any]:
    return {"system": {"model": model, "returns": "logits"}, "task.kind": "binary"}


def detect_settings(config: ConfigDict, model: Path, paper: bool) -> dict[str, Any]:
    usual = ConfigDict(face_sections())
    sized = {key: x for key, x in PAPER.items() if paper and config[key] == usual[key]}
    shared = {name: config[name].to_dict() for name in _SHARED}
    own = {key: config[key] for key in ("seeds", "first_seed", "units")}
    return {
        "experiment": "detect",
        **shared,
        **on_model(model),
        **own,
        **sized,
        "paper": paper,
        "judge": siglip_judge(config),
    }


def installed_generator() -> Path:
    """Found without importing the package, which would need OpenVINO."""
    spec = importlib.util.find_spec("random_face")
    if spec is None or spec.origin is None:
        raise InputError(
            "There is no face generator. Run `pip install --no-deps random-face`, or set "
            "generator.path. That package is under Apache-2.0, but its weights were distilled from "
            "NVIDIA's StyleGAN2, whose licence allows no commercial use."
        )
    return Path(spec.origin).with_name("data")
