"""Seeds that are images of a data set, with their labels as the task numbers them."""

import dataclasses
import itertools
import logging

import numpy as np
from ml_collections import ConfigDict

from detect_jax.core.batches import images_per_batch
from detect_jax.core.errors import InputError
from detect_jax.core.tasks import Task
from detect_jax.data.batching import Shape, read_batch, some_pictures
from detect_jax.data.dataset import Dataset, fixed_order
from detect_jax.data.task_labels import as_predictions, labels_for_model
from detect_jax.suite.generation import SeedReader
from detect_jax.systems.config import fitted_task
from detect_jax.systems.loader import Fit
from detect_jax.systems.system import System, device_part, working_size

_SAMPLES = 16

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class DataSeeds:
    """A seed's number is its image's place in the data set."""

    dataset: Dataset
    shape: Shape

    @classmethod
    def for_model(cls, dataset: Dataset, system: System | None) -> "DataSeeds":
        """The images keep the first one's shape, shrunk if the model would discard detail."""
        if system is not None:
            dataset = Fit(device_part(system).preprocess).loaded(dataset)
        spread = np.linspace(0, len(dataset) - 1, _SAMPLES).astype(int)
        shapes = [picture.shape for picture in some_pictures(dataset, spread)]
        channels = max(shape[2] for shape in shapes)
        if system is None:
            return cls(dataset, (*shapes[0][:2], channels))
        height, width = working_size(shapes[0][:2], system)
        return cls(dataset, (height, width, device_part(system).preprocess.channels or channels))

    def numbers(self, count: int) -> np.ndarray:
        """The first `count` in a fixed order, passing over damaged images."""
        order = fixed_order(len(self.dataset))
        intact = (number for number in order if self.dataset.intact_picture(number) is not None)
        return np.fromiter(itertools.islice(intact, count), int)

    def images(self, numbers: np.ndarray) -> np.ndarray:
        return read_batch(self.dataset, numbers, self.shape).images / np.float32(255)

    def samples(self) -> np.ndarray:
        return self.images(self.numbers(_SAMPLES))

    def reader(self, labels: np.ndarray) -> SeedReader:
        return lambda numbers: (self.images(numbers), labels[numbers])

    def labels(self, task: Task, outputs: int) -> np.ndarray:
        """[all images], NaN throughout if the data's labels are not this task's."""
        labels = self.dataset.labels
        matched = None if labels is None else as_predictions(labels, task, outputs)
        if labels is not None and matched is None:
            logger.warning("The data's labels do not fit the model's outputs, and are ignored.")
        return np.full(len(self.dataset), np.nan) if matched is None else matched.astype(float)

    def checked_labels(self, system: System, task: Task, section: ConfigDict) -> np.ndarray:
        """`labels`, in the class order that the model's predictions bear out."""
        samples = self.samples()
        task = fitted_task(task, system, section, samples)
        labels = self.labels(task, task.read(system(samples)).shape[1])
        if section.get("checks") is False or np.isnan(labels).all():
            return labels

        def values(images: np.ndarray) -> np.ndarray:
            return task.read(system(images / np.float32(255)))

        size = images_per_batch(self.shape)
        try:
            return labels_for_model(self.dataset, task, values, size, self.shape).astype(float)
        except InputError as error:
            raise InputError(
                f"{error} system.checks=false takes the labels as they are."
            ) from error
