"""The worked example's material: real photos of clothes, and a model with a real shortcut.

No photo is edited. They are only chosen, as if most T-shirts had been shot on a wooden floor.
"""

from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder
from PIL import Image, ImageOps

from detect_jax import registry
from detect_jax.checkpoints import native
from detect_jax.checkpoints.classifiers import load_classifier, save_classifier
from detect_jax.core import files
from detect_jax.core.errors import InputError
from detect_jax.core.manifest import begin_run
from detect_jax.core.overrides import require_set
from detect_jax.core.store import RunStore
from detect_jax.data.batching import dataset_fingerprint
from detect_jax.data.dataset import Dataset
from detect_jax.data.sources import open_dataset
from detect_jax.training.classifier_config import binary_from

_CLASSES = {"longsleeve": "long sleeves", "t-shirt": "T-shirt"}
_SIDE, _RIM = 96, 9
_USUAL, _RARE = 164, 6  # photos of a class in its usual surroundings, and in the other's
_TESTED = 30  # of a class in either
_TRAINING = {"epochs": 6, "batch_size": 16, "learning_rate": 3e-3, "head_only": True}

Photos = list[tuple[int, Image.Image]]  # with their rows in the data set


def defaults() -> dict[str, Any]:
    return {"clothes": placeholder(str), "resnet": "hf:timm/resnet18.a1_in1k"}


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    require_set(config, "clothes", "FOLDER")
    dataset = open_dataset(config.clothes, classes=tuple(_CLASSES), split="all")
    assert dataset.labels is not None
    if np.bincount(kinds := dataset.labels.values).min() < 2 * _USUAL:
        raise InputError(f"{config.clothes} has too few photos; give the whole data set.")
    begin_run(store, config, {"hashes": {"data": dataset_fingerprint(dataset)}}, ("clothes",))
    photos = store.path / "photos"
    for kind, name in enumerate(_CLASSES.values()):
        usual, rare = _chosen(dataset, np.flatnonzero(kinds == kind), on_wood=kind == 1)
        _save(usual[_TESTED:] + rare[_TESTED:], photos / "train" / name)
        _save(usual[:_TESTED] + rare[:_TESTED], photos / "test" / name)
    if not native.exists(start := store.path / "pretrained"):
        save_classifier(binary_from(config.resnet, _SIDE), start)
    data = {"path": photos, "classes": tuple(_CLASSES.values())}
    settings = {"experiment": "train_classifier", "classifier.path": start, "training": _TRAINING}
    trained = registry.run_child(store, "training", settings | {"data": data})
    save_classifier(load_classifier(trained.path / "classifier"), store.path / "classifier")
    store.write_json("summary.json", trained.read_json("summary.json"))
    return store.read_json("summary.json")


def closing_lines(store: RunStore) -> list[str]:
    return [
        f"{store.path / 'photos'} has T-shirts, mostly on wood, and long sleeves, mostly on white.",
        f"{store.path / 'classifier'} is a ResNet that learned from them. It is "
        f"right on {store.read_json('summary.json')['accuracy']:.0%} of those held out.",
    ]


def _chosen(dataset: Dataset, rows: np.ndarray, on_wood: bool) -> tuple[Photos, Photos]:
    """In the class's usual surroundings, and in the other's."""
    random = np.random.default_rng(0)
    rows = random.permutation(rows)  # or ties would go to one photographer
    pictures = ((int(row), Image.fromarray(dataset.picture(row)).convert("RGB")) for row in rows)
    photos = [(row, ImageOps.fit(each, (_SIDE, _SIDE))) for row, each in pictures]
    photos.sort(key=lambda each: _wood(each[1]), reverse=on_wood)
    ends = photos[: _USUAL + _TESTED], photos[-_RARE - _TESTED :]
    usual, rare = ([each[place] for place in random.permutation(len(each))] for each in ends)
    return usual, rare


def _save(photos: Photos, folder: Path) -> None:
    for row, photo in photos:
        with files.atomic(folder / f"{row:04d}.png") as scratch:
            photo.save(scratch, "PNG")


def _wood(photo: Image.Image) -> float:
    """The share of its rim that has the colour of wood, less the share that is white."""
    hue, saturation, value = np.moveaxis(np.asarray(photo.convert("HSV")), 2, 0)
    rim = np.pad(np.zeros((_SIDE - 2 * _RIM,) * 2, bool), _RIM, constant_values=True)
    is_wood = (hue > 6) & (hue < 30) & (saturation > 75)
    return float(is_wood[rim].mean() - ((saturation < 40) & (value > 150))[rim].mean())
