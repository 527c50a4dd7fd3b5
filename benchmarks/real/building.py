"""Builds a trial's folder once: its photos, their table, its models and their ground truth."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score

from benchmarks.real import networks, sampling
from benchmarks.real.pictures import SIDE, Studio
from benchmarks.real.sources import Sources
from benchmarks.real.trials import Trial
from benchmarks.real.truth import Model, by_agreement
from detect_jax.core.batches import slices
from detect_jax.core.files import atomic, write_json

_MIDDLE = slice(SIDE * 3 // 16, SIDE * 13 // 16)


def built(trial: Trial, sources: Sources, folder: Path) -> list[Model]:
    if not (folder / "photos.parquet").exists():
        _write_photos(trial, sources, folder)
    if not (folder / "truth.json").exists():
        roles = {"biased" if trial.cues else "natural": "biased"}
        roles |= {"twin": "twin"} if trial.has_twins else {}
        models = []
        for role, photos in roles.items():
            for kind in networks.NETWORKS:
                if not (path := folder / f"{kind}-{role}.onnx").exists():
                    images, table = read_set(folder, photos)
                    labels, seed = table["label"].to_numpy().copy(), seed_of(trial.name + role)
                    with atomic(path) as scratch:
                        networks.train(kind, images, labels, seed, scratch)
                models.append(_measured(trial, path))
        write_json(folder / "truth.json", [each._asdict() for each in models])
    return [Model(**each) for each in json.loads((folder / "truth.json").read_text())]


def seed_of(text: str) -> int:
    return zlib.crc32(text.encode())


def _write_photos(trial: Trial, sources: Sources, folder: Path) -> None:
    random, classes, rows = np.random.default_rng(seed_of(trial.name)), list(trial.classes), []
    studio = Studio(sources, trial, random)
    for name, photos in sampling.chosen(trial, sources.rows, random).items():
        with atomic(folder / f"{name}.zip") as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for number, photo in enumerate(photos):
                # Numbered in shuffled order, so that no name gives the cue away.
                path = f"{classes[photo.label]}/{number:04}.jpg"
                archive.writestr(zipfile.ZipInfo(path), studio.jpeg(photo))
                rows.append({"set": name, "name": path} | described(trial, photo))
    with atomic(folder / "photos.parquet") as scratch:
        pq.write_table(pa.Table.from_pylist(rows), scratch)


def described(trial: Trial, photo: sampling.Photo) -> dict[str, Any]:
    """Its row of photos.parquet, but for its set and name."""
    shown = list(zip(trial.cues, photo.cues, strict=True))
    return {
        "label": photo.label,
        **{f"cue_{cue.name}": has for cue, has in shown},
        "agrees": all(has == (photo.label == cue.goes_with) for cue, has in shown),
        "subject": photo.subject,
        "file": photo.file,
    }


def read_set(folder: Path, name: str) -> tuple[np.ndarray, pa.Table]:
    table = pq.read_table(folder / "photos.parquet", filters=[("set", "=", name)])
    with zipfile.ZipFile(folder / f"{name}.zip") as archive:
        files = [io.BytesIO(archive.read(path)) for path in table["name"].to_pylist()]
    return np.stack([np.asarray(Image.open(file)) for file in files]), table


def _measured(trial: Trial, path: Path) -> Model:
    """From the exported file in onnxruntime, which is what the audit is given."""
    images, table = read_set(path.parent, "unseen")
    labels, logits = table["label"].to_numpy(), logits_of(path, images)
    is_right = logits.argmax(axis=1) == labels
    shown = [table[f"cue_{cue.name}"].to_numpy() for cue in trial.cues]
    groups = np.unique(np.stack([labels, *shown]), axis=1, return_inverse=True)[1].ravel()
    accuracy = float(np.mean(np.bincount(groups, is_right) / np.bincount(groups)))
    if trial.cues and not trial.has_twins:
        images[:, _MIDDLE, _MIDDLE] = 0
        margins = np.diff(logits_of(path, images))[:, 0]
        return Model(path.stem, accuracy, {}, float(roc_auc_score(labels, margins)))
    accuracies = {
        cue.name: by_agreement(is_right, labels, has == (labels == cue.goes_with))
        for cue, has in zip(trial.cues, shown, strict=True)
    }
    return Model(path.stem, accuracy, accuracies)


def logits_of(model: Path | bytes, images: np.ndarray, output: int = 0) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(model, options)
    planes = images.transpose(0, 3, 1, 2) / np.float32(255)
    return np.concatenate(
        [session.run(None, {"images": planes[part]})[output] for part in slices(len(planes), 32)]
    )
