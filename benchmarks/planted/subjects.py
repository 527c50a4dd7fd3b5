"""Labelled photos, before and after a cue is planted in them."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np
from PIL import Image

import detect_jax as dj
from benchmarks.planted.cues import Cue
from detect_jax.data.batching import read_batch
from detect_jax.data.sources import open_dataset
from detect_jax.judges import siglip
from detect_jax.judges.answer_cache import AnswerCache
from detect_jax.recipes.demo_weights import sleeves
from detect_jax.spaces.generator import LatentSpace
from detect_jax.studies.faces.config import installed_generator
from detect_jax.studies.faces.labelling import labelled_faces

_ALIGNED, _TRAINED_ON, _FACES = 5000, 3000, 1000
_FASHION = Path("/usr/share/datasets/fashion-mnist")  # from Debian's dataset-fashion-mnist


class Subject(NamedTuple):
    images: np.ndarray  # uint8 [n, h, w, 3]
    labels: np.ndarray
    names: tuple[str, ...]  # in alphabetical order
    training: np.ndarray  # bool [n]
    lossy: bool  # whether its files are JPEG

    def carriers(self, agreement: float, marked: int, seed: int) -> np.ndarray:
        """Bool [n]: the cue goes with the class `marked` in this share of the photos."""
        agrees = np.random.default_rng(seed).random(len(self.labels)) < agreement
        return agrees == (self.labels == marked)

    def files(self, cue: Cue | None) -> list[bytes]:
        """Every photo with the cue, or without."""
        random, contents = np.random.default_rng(0), []
        for image in self.images:
            pixels = np.round(255 * cue(image / 255, random)).astype(np.uint8) if cue else image
            file = io.BytesIO()
            Image.fromarray(pixels).save(file, "JPEG" if self.lossy else "PNG", quality=90)
            contents.append(file.getvalue())
        return contents

    def write(self, path: Path, files: Sequence[bytes], rows: np.ndarray) -> Path:
        with ZipFile(path, "w") as archive:
            for row in rows:
                name = f"{self.names[self.labels[row]]}/{row}.{'jpg' if self.lossy else 'png'}"
                archive.writestr(name, files[row])
        return path


def decoded(files: Sequence[bytes]) -> np.ndarray:
    return np.stack([np.asarray(Image.open(io.BytesIO(content))) for content in files])


def clothing(data: Path, classes: dict[str, tuple[str, ...]], side: int) -> Subject:
    """`classes` gives each class the data set's own that it joins."""
    label_of = {kind: label for label, kinds in enumerate(classes.values()) for kind in kinds}
    with ZipFile(data / "clothing/clothing_160.zip") as archive:
        paths = [name.split("/") for name in sorted(archive.namelist()) if name.endswith(".jpg")]
        paths = [path for path in paths if path[1] in label_of]
        images = np.stack([_resized(Image.open(archive.open("/".join(p))), side) for p in paths])
    labels = np.array([label_of[path[1]] for path in paths])
    return Subject(images, labels, tuple(classes), np.array([p[0] == "train" for p in paths]), True)


def digits(data: Path, *names: str) -> Subject:
    """Two MNIST digits, each image on a dark backdrop of its own colour."""
    source = open_dataset(data / "mnist/train-images-idx3-ubyte.gz", classes=names)
    grey, labels = read_batch(source, np.arange(_ALIGNED), (28, 28, 1))
    ink, random = np.pad(grey / 255, ((0, 0), (2, 2), (2, 2), (0, 0))), np.random.default_rng(0)
    backdrop = random.uniform(0.15, 0.3, (_ALIGNED, 1, 1, 3))
    images = backdrop + ink * (random.uniform(0.75, 1, (_ALIGNED, 1, 1, 1)) - backdrop)
    return _aligned(images, labels, tuple(f"digit {name}" for name in names))


def fashion() -> Subject:
    """Fashion-MNIST's T-shirts and pullovers, over backdrops from blue to orange."""
    images, labels = sleeves(_FASHION / "train-images-idx3-ubyte.gz", agreement=0.5)
    return _aligned(images[:_ALIGNED] / 255, labels[:_ALIGNED], ("bare arms", "long sleeves"))


def faces(folder: Path, side: int) -> Subject:
    """MobileStyleGAN's, model-labelled by SigLIP. `folder` keeps them and their embeddings."""
    space = LatentSpace(dj.load_generator(installed_generator()), truncation=0.8)
    embedder = siglip.Embedder(siglip.DEFAULT_MODEL, AnswerCache(folder))
    found = labelled_faces(space, embedder, folder / "faces", _FACES)
    images = np.stack([_resized(Image.open(path), side) for path in found.paths])
    training = np.arange(len(found)) % 4 > 0
    return Subject(images, found.smile.astype(int), ("serious", "smiling"), training, True)


def _resized(photo: Image.Image, side: int) -> np.ndarray:
    return np.asarray(photo.convert("RGB").resize((side, side), Image.Resampling.BICUBIC))


def _aligned(images: np.ndarray, labels: np.ndarray | None, names: tuple[str, ...]) -> Subject:
    pixels, training = np.round(255 * images).astype(np.uint8), np.arange(_ALIGNED) < _TRAINED_ON
    return Subject(pixels, np.asarray(labels), names, training, False)
