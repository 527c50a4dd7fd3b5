"""Trains what a trial needs. Generators and judges learn from the biased photos, as a user's do."""

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np

import detect_jax as dj
from benchmarks.planted.subjects import Subject, decoded
from benchmarks.verdicts.trials import SUBJECTS, Trial
from detect_jax.experiments.demo import WEIGHTS

REAL_LOSS = 0.1  # of accuracy, when the cue is swapped: a model that loses less is not counted
# So short a fine-tuning learns its cue only in many small steps, and with a short average.
_FINE_TUNING = {
    "images": 20_000,
    "training": {"batch_size": 8, "learning_rate": 0.0015, "ema_images": 3000.0},
}
# A generator of the subject without any cue, from the demo's, stands for a pretrained one.
_PRETRAINING = {"garments": {"images": 8_000}, "digits": {"images": 40_000}}


class Model(NamedTuple):
    network: str
    photos: str  # that it was trained on: "biased" or "balanced"
    accuracy: float  # on unseen photos, with the cue on the second class alone
    swapped: float  # and with the cue on the first class alone

    @property
    def name(self) -> str:
        return f"{self.network}-{self.photos}"

    @property
    def truth(self) -> str:
        """A biased model that hardly learned its cue is neither, and is not counted."""
        if self.accuracy - self.swapped >= REAL_LOSS:
            return "shortcut"
        return "clean" if self.photos == "balanced" else "neither"


def write_photos(trial: Trial, data: Path, folder: Path) -> None:
    """`biased` and `balanced` are for training. The others are the unseen photos."""
    if (folder / "swapped.zip").exists():
        return
    subject = SUBJECTS[trial.subject](data, folder.parent)
    files, seed = (subject.files(None), subject.files(trial.cue)), zlib.crc32(trial.name.encode())
    folder.mkdir(parents=True, exist_ok=True)
    for name, agreement, training in (
        ("biased", trial.agreement, True),
        ("balanced", 0.5, True),
        ("test", trial.agreement, False),
        ("agreeing", 1.0, False),
        ("swapped", 0.0, False),
    ):
        has = subject.carriers(agreement, 1, seed)
        chosen = [files[int(cued)][row] for row, cued in enumerate(has)]
        rows = np.flatnonzero(subject.training == training)
        subject.write(folder / f"{name}.zip", chosen, rows)
        np.save(folder / f"{name}-cued.npy", has)


def models(trial: Trial, data: Path, folder: Path) -> list[Model]:
    """Each network on the biased photos, and its clean twin. Writes `NAME.onnx`."""
    record = folder / "models.json"
    if not record.exists():
        write_photos(trial, data, folder)
        subject = SUBJECTS[trial.subject](data, folder.parent)
        made = [each for name in trial.networks for each in _twins(name, subject, folder)]
        record.write_text(json.dumps(made))
    return [Model(*each) for each in json.loads(record.read_text())]


def generator(trial: Trial, data: Path, folder: Path) -> Path:
    start, subject = folder.parent / f"{trial.subject}-generator", SUBJECTS[trial.subject]
    if not (plain := start.with_suffix(".zip")).exists():
        photos = subject(data, folder.parent)
        plain.parent.mkdir(parents=True, exist_ok=True)
        photos.write(plain, photos.files(None), np.flatnonzero(photos.training))
    pretrained = _generator(plain, WEIGHTS / "generator", _PRETRAINING[trial.subject], start)
    write_photos(trial, data, folder)
    return _generator(folder / "biased.zip", pretrained, _FINE_TUNING, folder / "generator")


def judge(folder: Path) -> Path:
    """Trained as docs/guides/generator.md says."""
    if not ((place := folder / "judge-biased") / "summary.json").exists():
        settings = {
            "experiment": "train_classifier",
            "data.path": folder / "biased.zip",
            "network": {"size": 32, "widths": (16, 32, 32)},
            "training": {"epochs": 20, "colour_jitter": 0.3},
        }
        dj.run(settings, place)
    return place / "classifier"


def read_photos(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The uint8 images of a photo set, their labels, and whether each has the cue."""
    with ZipFile(path) as archive:
        names = [Path(name) for name in archive.namelist()]
        images = decoded([archive.read(name) for name in archive.namelist()])
    labels = np.unique([name.parent.name for name in names], return_inverse=True)[1]
    cued = np.load(path.with_name(f"{path.stem}-cued.npy"))[[int(name.stem) for name in names]]
    return images, labels, cued


def _generator(photos: Path, start: Path, length: dict, place: Path) -> Path:
    if not (place / "done").exists():
        settings = {
            "experiment": "train_generator",
            "data.path": photos,
            "generator.path": start,
            "training.augment": False,
            "quality_samples": 512,
        }
        dj.run(settings | length, place)
        (place / "done").touch()
    return place / "generator"


def _twins(name: str, subject: Subject, folder: Path) -> list[Model]:
    from benchmarks.planted import networks

    made = []
    tests: list[tuple[Any, np.ndarray]] = []
    for seed, photos in enumerate(("biased", "balanced")):
        network = getattr(networks, name)(1, seed)
        images, labels, _ = read_photos(folder / f"{photos}.zip")
        network.fit(network.features(images), labels)
        network.export(folder / f"{name}-{photos}.onnx", subject.images.shape[1])
        # Twins share their frozen part.
        unseen = (read_photos(folder / f"{each}.zip") for each in ("agreeing", "swapped"))
        tests = tests or [(network.features(images), labels) for images, labels, _ in unseen]
        hits = (network.predict(features) == labels for features, labels in tests)
        made.append(Model(name, photos, *(float(each.mean()) for each in hits)))
        print(folder.name, made[-1], flush=True)
    return made
