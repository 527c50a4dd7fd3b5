"""The eyeglasses classifiers: their training faces, their training, and their accuracy by group."""

import dataclasses
import itertools
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx
from ml_collections import ConfigDict

from detect_jax import registry
from detect_jax.checkpoints import native
from detect_jax.checkpoints.classifiers import (
    StoredClassifier,
    model_path,
    save_classifier,
)
from detect_jax.checkpoints.ports.family import IMAGENET
from detect_jax.core.batches import slices
from detect_jax.core.errors import InputError
from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.metrics.proportion import share_with_interval
from detect_jax.models.presets import fresh_stack, perceptron
from detect_jax.models.vit import ViT
from detect_jax.models.weights import weights_of, with_weights
from detect_jax.studies.faces.dinov2 import read_backbone
from detect_jax.studies.faces.labelling import Faces
from detect_jax.systems.loading import load_system, system_of
from detect_jax.training.arrays import fit
from detect_jax.training.classifier_config import binary_from
from detect_jax.training.loop import Hyperparameters, cosine_decay

CLASSIFIERS = {
    "fair": "a ResNet, fine-tuned whole, with as many smiles in either class",
    "frozen": "a frozen DINOv2 with a two-layer head, on the same faces as the fair ResNet",
    "planted": "a ResNet, fine-tuned whole, where glasses go with a smile in 95% of the faces",
}
AGREEMENT = 0.95
CLASS_NAMES = ("no eyeglasses", "eyeglasses")
GROUPS = {
    f"{'glasses' if glasses else 'no glasses'}, {'smile' if smile else 'no smile'}": (
        glasses,
        smile,
    )
    for glasses, smile in itertools.product((True, False), repeat=2)
}
_TEST_SHARE, _FEWEST = 0.25, 10
_HIDDEN = 512  # as in the paper's head on SWAG


def split(faces: Faces) -> tuple[Faces, Faces]:
    """Those to train on, and those that no classifier sees."""
    unseen = np.arange(len(faces)) % round(1 / _TEST_SHARE) == 0
    return faces.rows(~unseen), faces.rows(unseen)


def training_faces(pool: Faces, planted: bool) -> Faces:
    """Planted or not, the same number with glasses as without. Only the smiles differ."""
    glasses = np.flatnonzero(pool.glasses)
    smiling, plain = len(pool.group(True, True)), len(pool.group(False, False))
    size = min(int(min(smiling, plain) / AGREEMENT), len(glasses))
    if size < _FEWEST:
        raise InputError(
            f"SigLIP finds {smiling} smiling faces with glasses to train on, and {plain} with "
            f"neither; {_FEWEST} of each are needed. Raise `faces`, and check that the generator "
            "draws faces."
        )
    agreeing, natural = round(AGREEMENT * size), int(pool.smile[glasses[:size]].sum())
    smiles = (
        {True: agreeing, False: size - agreeing}
        if planted
        else dict.fromkeys((True, False), natural)
    )
    wanted = {(g, s): smiles[g] if s else size - smiles[g] for g, s in GROUPS.values()}
    return pool.rows(np.sort(np.concatenate([pool.group(*key)[:n] for key, n in wanted.items()])))


def data_section(store: RunStore, name: str, faces: Faces) -> dict[str, Any]:
    """Copies the faces into a folder for each class, and returns the section that reads them."""
    shutil.rmtree(folder := store.path / "sets" / name, ignore_errors=True)
    for label, kind in enumerate(CLASS_NAMES):
        (folder / kind).mkdir(parents=True)
        for path in faces.paths[faces.glasses == label]:
            shutil.copy(path, folder / kind)
    return {"path": folder, "classes": CLASS_NAMES}


def trained(store: RunStore, config: ConfigDict, name: str, pool: Faces) -> Path:
    """Trains the classifier `name` unless the store has it, and returns its folder."""
    faces = training_faces(pool, planted=name == "planted")
    if name == "frozen":
        if not native.exists(folder := store.path / "frozen"):
            save_classifier(_head_on_backbone(config, faces), folder)
        return folder
    save_classifier(binary_from(config.resnet, config.size), start := store.path / "pretrained")
    settings = {
        "experiment": "train_classifier",
        "data": data_section(store, name, faces),
        "classifier.path": start,
        "training": {
            "epochs": config.epochs,
            "batch_size": 16,
            "learning_rate": 4e-4,
            "mirror": True,
        },
    }
    return registry.run_child(store, f"train-{name}", settings).path / "classifier"


def accuracy_by_group(model: Path, faces: Faces) -> dict[str, Any]:
    """For all faces and for each group: their number, and the accuracy with its interval."""
    system = load_system(model)
    parts = [system(png.read_all(faces.paths[part].tolist())) for part in slices(len(faces), 64)]
    right = (np.concatenate(parts)[:, 0] > 0) == faces.glasses
    groups = {"all": right} | {name: right[faces.group(*key)] for name, key in GROUPS.items()}
    return {
        name: {"faces": len(hits), "accuracy": share_with_interval(int(hits.sum()), len(hits))}
        for name, hits in groups.items()
    }


def _head_on_backbone(config: ConfigDict, faces: Faces) -> StoredClassifier:
    """The backbone is frozen, so its features are computed once."""
    spec, backbone = read_backbone(model_path(config.backbone), config.size)
    head = fresh_stack(perceptron(spec.width, (_HIDDEN,), 1), seed=0)

    def classifier(hidden: tuple[int, ...], weights: dict[str, np.ndarray]) -> StoredClassifier:
        whole = dataclasses.replace(spec, hidden=hidden, outputs=1)
        model = with_weights(lambda: ViT(whole, nnx.Rngs(0)), backbone | weights)
        steps = {"size": spec.size, "channels": 3, "resize": "bicubic"} | IMAGENET
        return StoredClassifier(model, steps, CLASS_NAMES)

    bare = system_of(
        classifier((), {"head.kernel": np.zeros((spec.width, 1)), "head.bias": np.zeros(1)})
    )
    features = [
        bare.activations(png.read_all(faces.paths[part].tolist()))["features"]
        for part in slices(len(faces), 64)
    ]
    settings = Hyperparameters(epochs=30, batch_size=16, schedule=cosine_decay)
    head = fit(head, np.concatenate(features), faces.glasses.astype(np.int32), settings)
    named = {k.replace("weighted.dense0", "neck.layers.0"): v for k, v in weights_of(head).items()}
    return classifier((_HIDDEN,), named)
