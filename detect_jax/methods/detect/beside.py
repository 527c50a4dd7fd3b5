"""The run on photos beside a run with a generator: on the user's, or on generated ones."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from ml_collections import ConfigDict

from detect_jax.core.overrides import assign, settings_in
from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.methods.detect.config import detect_sections
from detect_jax.methods.detect.context import Context
from detect_jax.methods.detect.evidence.weighing import Weighed
from detect_jax.methods.detect.joint.swapping import FIRST_SAMPLE, drawn
from detect_jax.methods.detect.outlines import shrunk
from detect_jax.methods.detect.photo_setup import photos_that_fit
from detect_jax.methods.detect.stored_run import REAL
from detect_jax.spaces.generator import LatentSpace
from detect_jax.spaces.photos.album import Album, album_of
from detect_jax.spaces.photos.reading import SMALLEST_SIDE
from detect_jax.suite import schema
from detect_jax.systems.system import device_part

MOST_GENERATED, _LARGEST_SIDE = 1600, 512
_KEPT = ("seeds", "first_seed", "system", "task", "channels", "evidence", "engine", "hosts")
_PATHS = ("image", "original", "example")


class Beside(NamedTuple):
    name: str
    store: RunStore
    album: Album
    weighed: Weighed

    def table(self, name: str) -> pa.Table:
        """One of its tables, with paths as the run above it reads them."""
        table, folder = self.store.read_table(name), f"runs/{self.name}/"
        rows = table.to_pylist()
        for row in rows:
            row |= {key: folder + row[key] for key in _PATHS if key in row}
            if "frames" in row:
                row |= {"frames": [folder + path for path in row["frames"]], "source": self.name}
        return pa.Table.from_pylist(rows, table.schema)


def config_beside(config: ConfigDict, name: str) -> ConfigDict:
    """Steps and layers are the generator's, and the photos' verdicts need no judge."""
    beside = ConfigDict({"experiment": "detect", **detect_sections()}).lock()
    kept = (*_KEPT, *(("data",) if name == REAL else ()))
    for key, value in settings_in(config).items():
        if key.partition(".")[0] in kept:
            assign(beside, key, value)
    beside.oracles = "confidence"
    if name != REAL:  # a generator repeats its own flaws, which pass for marks and suspects
        beside.channels.marks = 0
        beside.evidence.suspects *= 2
    return beside


def side_seen(context: Context) -> int:
    """The side to which a generator's image may be shrunk, since the model does so anyway."""
    steps, own = device_part(context.system).preprocess, min(context.space.image_shape[:2])
    return int(max(steps.size) / steps.crop) if steps.size and not steps.rows else own


def generated_album(context: Context) -> Album | None:
    """Untruncated images, model-labelled by the judge. None if they cannot stand in for photos."""
    space, judge, task = context.space, context.judge, context.task
    assert isinstance(space, LatentSpace)
    if judge is None or judge.costly or not task.classifies or task.locates:
        return None
    side = side_seen(context)
    shape = shrunk(np.zeros((1, *space.image_shape), np.float32), side).shape[1:]
    if not SMALLEST_SIDE <= min(shape[:2]) <= _LARGEST_SIDE:
        return None
    count = context.settings.evidence.photos or min(photos_that_fit(shape), MOST_GENERATED)

    def labelled() -> pa.Table:
        styles, pixels, labels = space.untruncated().styles(FIRST_SAMPLE + np.arange(count)), [], []
        for _, images in drawn(context, styles):
            labels.append(judge.label(images))
            pixels += [image.tobytes() for image in png.to_bytes(shrunk(images, side))]
        return pa.table({"label": np.concatenate(labels), "pixels": pixels})

    # They are kept, since another machine may not draw them to the last bit.
    (table,) = context.once_each("samples", "Drawing images to probe", {str(count): labelled})
    pixels = np.frombuffer(b"".join(table["pixels"].to_pylist()), np.uint8).reshape(-1, *shape)
    return album_of(pixels, schema.column(table, "label"))
