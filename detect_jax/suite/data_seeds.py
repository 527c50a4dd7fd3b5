"""Seeds that are images of a data set, with their labels as the task numbers them."""

import dataclasses
import logging

import numpy as np

from detect_jax.core.tasks import Task
from detect_jax.data.batching import Shape, read_batch
from detect_jax.data.dataset import Dataset, fixed_order
from detect_jax.data.task_labels import as_predictions
from detect_jax.suite.generation import SeedReader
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
        spread = np.linspace(0, len(dataset) - 1, _SAMPLES).astype(int)
        channels = max(dataset.picture(index).shape[2] for index in spread)
        if system is None:
            return cls(dataset, (*dataset.picture(0).shape[:2], channels))
        height, width = working_size(dataset.picture(0).shape[:2], system)
        return cls(dataset, (height, width, device_part(system).preprocess.channels or channels))

    def numbers(self, count: int) -> np.ndarray:
        return fixed_order(len(self.dataset))[:count]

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
