"""From a data set's files to photos of one size, as the model gets them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from detect_jax.core import guesses
from detect_jax.core.errors import InputError
from detect_jax.core.progress import progress_bar
from detect_jax.data import pictures
from detect_jax.data.batching import first_intact
from detect_jax.data.dataset import Dataset, fixed_order
from detect_jax.systems.preprocess import Preprocess
from detect_jax.systems.system import System, device_part

Shape = tuple[int, int, int]
Fit = Callable[[np.ndarray, Shape], np.ndarray]  # a picture of any size to one of this shape

SMALLEST_SIDE = 16
_LONGEST_SIDE = 256  # for a model that takes any size
_SIZED_BY, _THREADS = 32, 4


def working_shape(dataset: Dataset, system: System) -> tuple[Shape, Fit]:
    """No finer than the model sees, and cropped only where the model would crop."""
    steps = device_part(system).preprocess
    shapes = [first_intact(dataset, row)[1].shape for row in fixed_order(len(dataset))[:_SIZED_BY]]
    by_aspect = sorted(shapes, key=lambda shape: (shape[0] / shape[1], shape[0]))
    usual = np.array(by_aspect[len(shapes) // 2][:2])
    if steps.rows:  # they count the pixels of the photo as it is
        size = usual
    elif not steps.size:
        size = usual * min(_LONGEST_SIDE / usual.max(), 1)
        guesses.note(
            f"The model takes any size, and gets the photos at {size[1]:.0f} x {size[0]:.0f} px. "
            "If it was trained at another, set system.size."
        )
    elif steps.fit == "stretch":
        size = np.minimum(usual, steps.size)
    elif steps.fit == "letterbox":
        size = usual * min(*(steps.size / usual), 1)
    else:
        size = np.divide(steps.size, steps.crop) * min(*(usual * steps.crop / steps.size), 1)
    height, width = np.maximum(np.round(size), 1).astype(int).tolist()
    if min(height, width) < SMALLEST_SIDE:
        raise InputError(f"The photos would be {width} x {height} px; edits need 16 on each side.")
    planes = 1 if steps.channels == 1 else max(shape[2] for shape in shapes)
    return (height, width, planes), fit_for(steps)


def fit_for(steps: Preprocess) -> Fit:
    """Crops only where the model would."""
    crops = steps.size and steps.fit.startswith("crop") and not steps.rows
    return pictures.fitted if crops else stretched


def stretched(pixels: np.ndarray, shape: Shape) -> np.ndarray:
    same_size = pixels.shape[:2] == shape[:2]
    return pictures.fitted(pixels if same_size else pictures.stretched(pixels, shape[:2]), shape)


def read_photos(
    dataset: Dataset, rows: np.ndarray, shape: Shape, fit: Fit
) -> tuple[np.ndarray, np.ndarray]:
    """uint8 [n, h, w, c], and bool [rows]: those that are not damaged."""
    pixels, readable = np.empty((len(rows), *shape), np.uint8), np.zeros(len(rows), bool)

    def read(row: int) -> np.ndarray | None:
        picture = dataset.intact_picture(row)
        return None if picture is None else fit(picture, shape)

    count = 0
    with ThreadPoolExecutor(_THREADS) as pool, progress_bar("Reading photos", len(rows)) as advance:
        for place, photo in enumerate(pool.map(read, rows)):
            if photo is not None:
                pixels[count], readable[place], count = photo, True, count + 1
            advance(1)
    return pixels[:count], readable
