"""Builds a trial's folder once: its labelled photos as users hold them, and its models."""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image

from benchmarks.real import sampling
from benchmarks.real.building import described, logits_of, seed_of
from benchmarks.real.pictures import SIDE, Studio
from benchmarks.real.sources import Sources
from benchmarks.real.tasks import networks
from benchmarks.real.tasks.networks import MOST_TILT, Truths
from benchmarks.real.tasks.trials import TaskTrial
from benchmarks.real.truth import Model, by_agreement
from detect_jax.core.files import write_csv, write_json
from detect_jax.data.annotation_writers import Item, write_annotated
from detect_jax.data.annotations import Objects
from detect_jax.data.shapes import Drawing

_FORMATS = {"detection": "yolo", "segmentation": "masks", "regression": "masks"}


class Shots(NamedTuple):
    images: np.ndarray  # uint8 [n, h, w, 3]
    truths: Truths
    table: pa.Table


def built(task: TaskTrial, sources: Sources, folder: Path) -> list[Model]:
    """Its models are called KIND-biased and KIND-twin."""
    if not (folder / "truth.json").exists():
        sets, backbone, models = _shots(task, sources), networks.Backbone().eval(), []
        _write_photos(task, sets["biased"], folder)
        for role in ("biased", "twin"):
            features = networks.features_of(backbone, sets[role].images)
            for kind in task.kinds:
                head = networks.trained(kind, features, sets[role].truths, seed_of(kind + role))
                networks.export(backbone, head, path := folder / f"{kind}-{role}.onnx")
                models.append(_measured(task, head, path, sets["unseen"]))
        write_json(folder / "truth.json", [each._asdict() for each in models])
    return [Model(**each) for each in json.loads((folder / "truth.json").read_text())]


def _shots(task: TaskTrial, sources: Sources) -> dict[str, Shots]:
    trial, found = task.photos, {}
    random, turning = (np.random.default_rng(seed_of(trial.name + x)) for x in ("", "tilt"))
    studio = Studio(sources, trial, random)
    for name, photos in sampling.chosen(trial, sources.rows, random).items():
        labels = np.array([each.label for each in photos])
        tilts = (
            (labels + turning.random(len(labels))) * MOST_TILT / 2 * ("regression" in task.kinds)
        )
        signed = tilts * turning.choice((-1, 1), len(tilts))
        files, outlines = zip(*map(studio.shot, photos, signed), strict=True)
        masks = np.stack([outline() for outline in outlines])
        boxes = [Image.fromarray(mask).getbbox() or (0, 0, SIDE, SIDE) for mask in masks]
        known = (labels, masks, np.array(boxes, np.float32), tilts.astype(np.float32))
        rows = [
            {"set": name, "name": f"{number:04}"} | described(trial, photo)
            for number, photo in enumerate(photos)
        ]
        images = np.stack([np.asarray(Image.open(io.BytesIO(each))) for each in files])
        found[name] = Shots(
            images, Truths(*map(torch.from_numpy, known)), pa.Table.from_pylist(rows)
        )
    return found


def _write_photos(task: TaskTrial, shots: Shots, folder: Path) -> None:
    labels, masks, boxes, tilts = (each.numpy() for each in shots.truths)
    names = shots.table["name"].to_pylist()
    for kind in task.kinds:
        classes = labels * (kind != "regression")
        objects = map(
            Objects, boxes[:, None] / SIDE, classes[:, None], np.zeros((len(names), 1), bool)
        )
        painted = (masks * (classes[:, None, None] + 1)).astype(np.int16)
        items: Iterable[Item] = zip(names, shots.images, objects, painted, strict=True)
        if kind == "detection":  # plain boxes, without outlines
            items = ((*x[:3], Drawing(x[2], [()]).painted((SIDE, SIDE))) for x in items)
        write_annotated(folder / kind, _FORMATS[kind], list(task.photos.classes), items)
    if "regression" in task.kinds:
        rows = [{"file": f"{x}.png", "tilt": f"{y:.1f}"} for x, y in zip(names, tilts, strict=True)]
        write_csv(folder / "tilts.csv", rows)
    pq.write_table(shots.table, folder / "photos.parquet")


def _measured(task: TaskTrial, head: networks.Head, path: Path, unseen: Shots) -> Model:
    outputs = torch.from_numpy(logits_of(path, unseen.images))
    is_right, labels = head.is_right(outputs, unseen.truths).numpy(), unseen.truths.labels.numpy()
    accuracies = {
        cue.name: by_agreement(is_right, labels, unseen.table["agrees"].to_numpy())
        for cue in task.photos.cues
    }
    return Model(path.stem, float(is_right.mean()), accuracies)
