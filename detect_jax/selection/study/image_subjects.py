"""Digits (MNIST, and USPS as the natural shift) and steering (Udacity)."""

import math
from pathlib import Path

import numpy as np

from detect_jax.core.errors import InputError
from detect_jax.core.task_settings import make_task
from detect_jax.data.batching import read_batch
from detect_jax.data.dataset import fixed_order
from detect_jax.data.driving import read_drive, split_by_time
from detect_jax.data.pictures import fitted
from detect_jax.data.sources import open_dataset
from detect_jax.models import presets
from detect_jax.selection.observing import as_floats
from detect_jax.selection.retraining import Examples
from detect_jax.selection.study.attacks import perturbed
from detect_jax.selection.study.corruptions import IN_PLACE, MOVING, corrupted_images
from detect_jax.selection.study.subject import TEST_POOLS, SampleSizes, Subject, sample_of

DIGIT = (16, 16, 1)  # USPS's own size
FRAME = (42, 56)
SKY = 20  # rows that are cut off: with them the network learns the scenery by heart
TOLERANCE = math.radians(10)


def digits(folder: Path, sizes: SampleSizes) -> Subject:
    test = _digits(folder / "mnist/t10k-images-idx3-ubyte.gz", TEST_POOLS * sizes.pool)
    return Subject(
        make_task("multiclass"),
        presets.lenet(5, input_shape=DIGIT),
        epochs=10,
        training=_digits(folder / "mnist/train-images-idx3-ubyte.gz", sizes.training),
        test=test,
        corrupted=lambda rows, random: corrupted_images(
            test.inputs[rows], IN_PLACE + MOVING, random
        ),
        attack=(perturbed, 0.3),
        # These digits fill their frame, and MNIST's have a margin of a fifth of their size.
        foreign={"natural": _digits(folder / "usps/usps.npz", sizes.pool, margin=3)},
    )


def steering(folder: Path, sizes: SampleSizes) -> Subject:
    """The last fifth of the drive is never trained on: it is the temporal shift."""
    source = folder / "udacity_ch2"
    drive = read_drive(source / "frames_160x120.zip", source / "CH2_final_evaluation.csv", FRAME)
    frames = Examples(as_floats(drive.frames[:, SKY:]), drive.angles)
    later = len(drive.angles) * 4 // 5
    training_rows, test_rows = split_by_time(later, test_share=0.33, block=40)
    seen = frames.rows(training_rows)
    mirrored = Examples(seen.inputs[:, :, ::-1], -seen.labels)
    test = sample_of(frames.rows(test_rows), TEST_POOLS * sizes.pool)
    return Subject(
        make_task("regression", tolerance=TOLERANCE),
        presets.dave2((FRAME[0] - SKY, FRAME[1]), width=0.25),
        epochs=12,
        training=sample_of(seen.joined(mirrored), sizes.training),
        test=test,
        corrupted=lambda rows, random: corrupted_images(test.inputs[rows], IN_PLACE, random),
        attack=(perturbed, 8 / 255),
        foreign={"temporal": sample_of(frames.rows(slice(later, None)), sizes.pool)},
    )


def _digits(path: Path, count: int, margin: int = 0) -> Examples:
    dataset = open_dataset(path, split="test")
    if dataset.labels is None:
        raise InputError(f"{path} comes without labels; put their file beside it.")
    images, labels = read_batch(dataset, fixed_order(len(dataset))[:count], DIGIT)
    if margin:
        padded = np.pad(images, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
        images = np.stack([fitted(image, DIGIT) for image in padded])
    return Examples(as_floats(images), np.array(dataset.labels.names, np.int32)[labels])
