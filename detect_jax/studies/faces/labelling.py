"""Generated faces as a data set. SigLIP says who wears glasses and who smiles."""

import dataclasses
from pathlib import Path

import numpy as np
from PIL import Image

from detect_jax.core import files
from detect_jax.core.batches import slices
from detect_jax.core.prefetching import prefetching
from detect_jax.core.progress import progress_bar
from detect_jax.data import png
from detect_jax.engine.whole_images import whole_images
from detect_jax.judges.siglip import Embedder
from detect_jax.spaces.base import EditSpace

# For each attribute, a sentence for its absence and one for its presence.
PROMPTS = {
    "glasses": ("a portrait of a person.", "a portrait of a person wearing eyeglasses."),
    "smile": (
        "a portrait of a person with a neutral expression.",
        "a portrait of a smiling person.",
    ),
}
FIRST_SEED = 1_000_000  # far from the seeds that DETECT tests
_SIDE, _AT_ONCE = 224, 8  # SigLIP sees no more
_BATCH = 32
SURE = 1.0  # nearer to zero than this, a logit gives no label


@dataclasses.dataclass(frozen=True)
class Faces:
    """Model-labelled. Each array is [n]."""

    paths: np.ndarray
    glasses: np.ndarray
    smile: np.ndarray

    def __len__(self) -> int:
        return len(self.paths)

    def rows(self, rows: np.ndarray | slice) -> "Faces":
        return Faces(self.paths[rows], self.glasses[rows], self.smile[rows])

    def group(self, glasses: bool, smile: bool) -> np.ndarray:
        return np.flatnonzero((self.glasses == glasses) & (self.smile == smile))


def attribute_logits(embedder: Embedder, paths: list[Path]) -> dict[str, np.ndarray]:
    """For each attribute [n], positive where SigLIP finds it."""
    parts = [embedder.images(png.read_all(paths[part])) for part in slices(len(paths), _BATCH)]
    return {
        name: np.concatenate(parts) @ np.diff(embedder.texts(prompts), axis=0)[0]
        for name, prompts in PROMPTS.items()
    }


def labelled_faces(space: EditSpace, embedder: Embedder, folder: Path, count: int) -> Faces:
    """Those of `count` faces that SigLIP is sure of. What `folder` holds is not drawn again."""
    numbers, render = FIRST_SEED + np.arange(count), whole_images(space)
    paths = np.array([folder / f"{number}.png" for number in numbers])
    parts = list(slices(count, _AT_ONCE))

    def drawn(place: int) -> np.ndarray:
        part = parts[place]
        if not all(path.exists() for path in paths[part]):
            for path, image in zip(paths[part], render(space.styles(numbers[part])), strict=True):
                small = png.to_picture(image).resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
                with files.atomic(path) as scratch:
                    small.save(scratch, "PNG")
        return png.read_all(list(paths[part]))

    with (
        progress_bar("Drawing and labelling faces", count) as advance,
        prefetching(drawn, len(parts)) as read,
    ):
        for place in range(len(parts)):
            advance(len(embedder.images(read(place))))  # which it keeps
    glasses, smile = attribute_logits(embedder, list(paths)).values()
    return Faces(paths, glasses > 0, smile > 0).rows(np.minimum(abs(glasses), abs(smile)) >= SURE)
