"""A pool or a training set as the user has it: images, arrays, or a model's stored answers."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from detect_jax.core.batches import slices
from detect_jax.core.errors import InputError
from detect_jax.core.files import PathLike, existing_path
from detect_jax.core.store import RunStore
from detect_jax.core.tasks import Task
from detect_jax.data import png
from detect_jax.data.batching import (
    Shape,
    dataset_fingerprint,
    read_batch,
    read_batches,
    some_pictures,
    without_damaged,
)
from detect_jax.data.dataset import Dataset
from detect_jax.data.sources import open_dataset
from detect_jax.data.task_labels import labels_for_model
from detect_jax.models.weights import fingerprint
from detect_jax.selection.array_inputs import holds_arrays, read_arrays
from detect_jax.systems.loader import Fit
from detect_jax.systems.system import System, device_part

_BATCH_VALUES = 2**22
_CHECKED_AT_ONCE = 32
_LARGEST_KEPT_SIDE = 512


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Image files are read as they are needed.

    Attributes:
        labels: Those that came with the inputs: text as it was typed, or a number that is a
            class's index or a regression's target. One row of several is of attributes.
        arrays: Of `inputs`, `outputs`, `activations` and `descriptors`, those that were stored.
    """

    names: Sequence[str]
    labels: np.ndarray | None = None
    dataset: Dataset | None = None
    arrays: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    model_labelled: bool = False

    def __len__(self) -> int:
        return len(self.names)

    @property
    def readable(self) -> bool:
        """Whether the inputs themselves are there, and not only a model's answers to them."""
        return self.dataset is not None or "inputs" in self.arrays

    @property
    def are_images(self) -> bool:
        shape = np.shape(self.arrays.get("inputs", ()))
        return self.dataset is not None or (len(shape) == 4 and shape[3] in (1, 3))

    def fingerprint(self) -> str:
        pixels = "" if self.dataset is None else dataset_fingerprint(self.dataset)
        return fingerprint(dict(self.arrays), "\n".join([pixels, *self.names]))

    def decoded_for(self, system: System) -> "Inputs":
        if self.dataset is None:
            return self
        fit = Fit(device_part(system).preprocess)
        return dataclasses.replace(self, dataset=fit.loaded(self.dataset))

    def shape(self, model_size: tuple[int, int] | None) -> tuple[int, ...]:
        """Of one input. Images of one modest size keep it, and the model resizes them its way."""
        if self.dataset is None:
            return self.arrays["inputs"].shape[1:]
        spread = np.unique(np.linspace(0, len(self) - 1, 16).astype(int))
        shapes = [picture.shape for picture in some_pictures(self.dataset, spread)]
        size = shapes[0][:2]
        kept = {shape[:2] for shape in shapes} == {size} and max(size) <= _LARGEST_KEPT_SIDE
        return (*(size if kept else model_size or size), max(shape[2] for shape in shapes))

    def read(self, rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        if self.dataset is not None:
            return read_batch(self.dataset, rows, _image_shape(shape)).images
        if (own := self.arrays["inputs"].shape[1:]) != shape:
            raise InputError(
                f"The training inputs have shape {own} and the pool's {shape}; store both alike."
            )
        return self.arrays["inputs"][rows]

    def batches(self, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        size = int(np.clip(_BATCH_VALUES // np.prod(shape), 1, 1024))
        rows = np.arange(len(self))
        if self.dataset is None:
            return (self.read(rows[part], shape) for part in slices(len(rows), size))
        order = (rows[part] for part in slices(len(rows), size))
        return (batch.images for batch in read_batches(self.dataset, order, _image_shape(shape)))

    def intact(self, rows: np.ndarray) -> np.ndarray:
        if self.dataset is None:
            return rows
        return rows[np.array([self.dataset.intact_picture(x) is not None for x in rows], bool)]


def open_inputs(
    path: PathLike,
    labels: PathLike | None = None,
    columns: Sequence[str] = (),
    classes: Sequence[str] = (),
    split: str = "test",
    max_value: float | None = None,
    is_pool: bool = True,
) -> Inputs:
    """A DETECT run's folder, a file of arrays, or anything that `open_dataset` opens.

    A pool loses its damaged images. In training data, their neighbours stand in for them.
    """
    source = None if str(path).startswith("tfds:") else existing_path(path, "data set")
    if source and (source / "cases.parquet").exists():
        return _suite(source)
    if source and holds_arrays(source):
        if labels or columns or classes:
            raise InputError(f"{source} holds arrays; store their labels in it, as `labels`.")
        arrays = read_arrays(source)
        names = arrays.pop("names").tolist()
        return Inputs(names, arrays.pop("labels", None), arrays=arrays)
    dataset = open_dataset(path, labels, columns, classes, split, max_value)
    dataset = without_damaged(dataset) if is_pool else dataset
    files, own = dataset.file_names, dataset.labels
    names = [files[at] if files else str(at) for at in dataset.positions.tolist()]
    if own is None:
        return Inputs(names, None, dataset)
    own = own.as_columns()  # a model need not know the columns' names
    values = own.values if own.are_attributes else np.array(own.names)[own.values]
    return Inputs(names, values, dataset)


def with_numerals_in_order(
    task: Task, system: System, pool: Inputs, shape: tuple[int, ...]
) -> Task:
    """ImageFolder makes the folder 10 class 2. Numerals that are no indices become class names."""
    labels = pool.dataset and pool.dataset.labels
    if not labels or task.class_names or task.yes_or_no or not task.classifies:
        return task
    names = list(labels.names)
    if not all(map(str.isdecimal, names)) or names == sorted(names):
        return task
    assert pool.dataset is not None

    def values(images: np.ndarray) -> np.ndarray:
        return task.read(system(images / np.float32(255)))

    numbers = labels_for_model(pool.dataset, task, values, _CHECKED_AT_ONCE, _image_shape(shape))
    name_of = dict(zip(numbers.tolist(), (names[own] for own in labels.values), strict=True))
    if all(int(name) == number for number, name in name_of.items()):
        return task
    ordered = tuple(name_of.get(number, f"class {number}") for number in range(len(names)))
    return dataclasses.replace(task, class_names=ordered)


def _suite(folder: Path) -> Inputs:
    cases = RunStore(folder).read_table("cases")
    if "image" not in cases.column_names or not len(cases):
        raise InputError(f"{folder} has no test images; give a run that found some.")
    labels = {case["image"]: case.get("label") for case in cases.to_pylist()}
    names = list(labels)

    def picture(position: int) -> np.ndarray:
        return png.read_bytes(existing_path(RunStore(folder).inside(names[position]), "image"))

    dataset = Dataset(picture, np.arange(len(names)))
    return Inputs(names, np.array(list(labels.values()), float), dataset, model_labelled=True)


def _image_shape(shape: tuple[int, ...]) -> Shape:
    if len(shape) != 3:
        raise InputError(f"The training data are images and the pool's inputs have shape {shape}.")
    return shape[0], shape[1], shape[2]
