"""From a data set's files to photos of one size, as the model gets them."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from detect_jax.core import guesses
from detect_jax.core.errors import InputError
from detect_jax.core.progress import ignore_progress, progress_bar
from detect_jax.data import pictures
from detect_jax.data.batching import first_intact
from detect_jax.data.dataset import Dataset, fixed_order
from detect_jax.systems.loader import Fit, Shape
from detect_jax.systems.preprocess import Preprocess
from detect_jax.systems.resize import Size
from detect_jax.systems.system import System, device_part

SMALLEST_SIDE = 16
_LONGEST_SIDE = 256  # for a model that takes any size
_SIZED_BY, _GREY_AMONG, _ALIKE_AMONG, _THREADS = 32, 500, 2000, 4


stretched = Fit(Preprocess())


def working_shape(dataset: Dataset, system: System) -> tuple[Shape, Fit]:
    """The size that the model's loader resizes to. Small photos of one size stay as they are."""
    fit = Fit(steps := device_part(system).preprocess)
    rows = fixed_order(len(dataset))
    shapes = list(_shapes(dataset, rows[:_SIZED_BY], fit))
    sizes = sorted((shape[:2] for shape in shapes), key=lambda size: (size[0] / size[1], size[0]))
    usual = sizes[len(sizes) // 2]
    if steps.rows:  # they count the pixels of the photo as it is
        height, width = usual
    elif not steps.size:
        scale = min(np.max(sizes), _LONGEST_SIDE) / max(usual)
        height, width = (max(round(side * scale), 1) for side in usual)
        guesses.note(
            f"The model takes any size, and gets the photos at {width} x {height} px. "
            "If it was trained at another, set system.size."
        )
    else:
        height, width = frame = fit.scaled(usual if steps.fit == "cover" else steps.size)
        own = _least_size(usual, fit)
        if own != frame and np.less_equal(own, frame).all():
            others = _shapes(dataset, rows[:_ALIKE_AMONG], fit)
            if all(_least_size(shape[:2], fit) == own for shape in others):
                height, width = own if min(own) >= SMALLEST_SIDE else frame
    if min(height, width) < SMALLEST_SIDE:
        raise InputError(f"The photos would be {width} x {height} px; edits need 16 on each side.")
    # A few colour photos among grey ones may be the very cue.
    tried = itertools.chain(shapes, _shapes(dataset, rows[_SIZED_BY:_GREY_AMONG], fit))
    has_colour = steps.channels != 1 and any(shape[2] == 3 for shape in tried)
    return (height, width, 3 if has_colour else 1), fit


def _least_size(source: Size, fit: Fit) -> Size:
    """The smallest that loses nothing which the model sees."""
    scaled = fit.scaled(source)
    return source if np.less_equal(source, scaled).all() else scaled


def _shapes(dataset: Dataset, rows: np.ndarray, fit: Fit) -> Iterator[Shape]:
    """Of the photos as they are stored, each decoded as coarsely as its format allows."""
    asked: list[Size] = []

    def one_pixel(source: Size) -> Size:
        asked.append(source)
        return 1, 1

    way = dataclasses.replace(fit.decoding(), size_for=one_pixel)
    for row in rows:
        with pictures.decoding(way):
            height, width, planes = first_intact(dataset, row)[1].shape
        # Arrays and deep images come whole.
        height, width = asked[-1] if asked and (height, width) == (1, 1) else (height, width)
        yield height, width, planes


def read_photos(
    dataset: Dataset, rows: np.ndarray, shape: Shape, fit: Fit, *, progress: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """uint8 [n, h, w, c], and bool [rows]: those that are not damaged."""
    pixels, intact = np.empty((len(rows), *shape), np.uint8), np.zeros(len(rows), bool)
    read = fit.loaded(dataset, shape).intact_picture
    count, silent = 0, contextlib.nullcontext(ignore_progress)
    bar = progress_bar("Reading photos", len(rows)) if progress else silent
    with ThreadPoolExecutor(_THREADS) as pool, bar as advance:
        for place, photo in enumerate(pool.map(read, rows)):
            if photo is not None:
                pixels[count], intact[place], count = photo, True, count + 1
            advance(1)
    return pixels[:count], intact
