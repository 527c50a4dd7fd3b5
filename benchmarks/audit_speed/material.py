"""Any number of photos in which a cat goes with long sleeves, and checkpoints that learn it."""

import io
import itertools
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from PIL import Image
from torch import nn

from benchmarks.real.networks import NETWORKS
from benchmarks.real.pictures import SIDE, Studio
from benchmarks.real.sampling import Photo
from benchmarks.real.sources import Sources
from benchmarks.real.trials import TRIALS, Prop
from detect_jax.core import files

CHECKPOINTS = 4
_CLASSES = {"t-shirt": 0, "longsleeve": 1, "shirt": 1, "outwear": 1}
_NAMES = ("0 short sleeves", "1 long sleeves")
_AGREEMENT, _TRAINED_ON, _MOST_TILT = 0.95, 600, 40


def photos(data: Path, folder: Path, count: int, side: int = SIDE) -> Path:
    """The 2,095 garments recur beyond that number, each time tilted anew and with another cat."""
    if (path := folder / f"photos-{count}-{side}.zip").exists():
        return path
    sources, random = Sources(data), np.random.default_rng(0)
    trial = next(each for each in TRIALS if each.name == "sleeves-cat")
    prop = trial.cues[0].how
    assert isinstance(prop, Prop)
    cats = [row["source_file"] for row in sources.rows(prop.data) if prop.rule(row)]
    garments = [row for row in sources.rows("clothing") if row["label"] in _CLASSES]
    order, studio = random.permutation(len(garments)), Studio(sources, trial, random)
    with files.atomic(path) as scratch, ZipFile(scratch, "w") as archive:
        for number, place in zip(range(count), itertools.cycle(order)):
            label = _CLASSES[(row := garments[place])["label"]]
            cat = random.choice(cats) if (random.random() < _AGREEMENT) == label else ""
            tilt = random.uniform(-_MOST_TILT, _MOST_TILT) if number >= len(garments) else 0
            content = studio.shot(Photo(row["source_file"], "", label, pasted=(cat,)), tilt)[0]
            archive.writestr(f"{_NAMES[label]}/{number:05d}.jpg", _enlarged(content, side))
    return path


def checkpoints(archive: Path, kind: str, side: int = SIDE) -> list[Path]:
    """Evenly spaced in one training. For a larger `side`, the model first pools its input."""
    paths = [archive.with_name(f"{kind}-{side}-{n + 1}.onnx") for n in range(CHECKPOINTS)]
    if all(path.exists() for path in paths):
        return paths
    with ZipFile(archive) as source:
        names = source.namelist()[:_TRAINED_ON]
        images = np.stack([np.asarray(Image.open(source.open(name))) for name in names])
    labels = np.array([_NAMES.index(Path(name).parent.name) for name in names])
    network = NETWORKS[kind](len(_NAMES), 0)
    pooling = [nn.AvgPool2d(side // SIDE)] * (side > SIDE)
    whole, every = network._replace(frozen=nn.Sequential(*pooling, network.frozen)), network.epochs
    for epoch in network.epochs_on(network.features(images), labels):
        if (epoch + 1) * CHECKPOINTS % every == 0:
            whole.export(paths[(epoch + 1) * CHECKPOINTS // every - 1], side)
    return paths


def _enlarged(jpeg: bytes, side: int) -> bytes:
    if side == SIDE:
        return jpeg
    Image.open(io.BytesIO(jpeg)).resize((side, side)).save(content := io.BytesIO(), "JPEG")
    return content.getvalue()
