"""Knows a model by its answers to a few images, where its weights or its code cannot be seen."""

import numpy as np

from detect_jax.core.fingerprints import Fingerprint
from detect_jax.models.weights import fingerprint
from detect_jax.systems.preprocess import Preprocess
from detect_jax.systems.system import DevicePart, HostModel, System, with_readout

_NUMBERS = 6
_TOLERANCE = 1e-3  # far above float32's rounding on another device


def host_system(
    model: HostModel, preprocess: Preprocess, class_names: tuple[str, ...] = ()
) -> System:
    """If `model` has a method `weights`, those are hashed too."""
    return System(DevicePart(None, preprocess), model, _fingerprint, class_names)


def _fingerprint(system: System, image_shape: tuple[int, ...]) -> str:
    weights = fingerprint(getattr(system._host, "weights", list)())
    return answers_fingerprint(system, image_shape, weights)


def answers_fingerprint(
    system: System, image_shape: tuple[int, ...], weights_hash: str
) -> Fingerprint:
    """The numbers are stored and compared within a tolerance: no rounding is safe from noise."""
    readout, samples = system._trial or (None, None)
    reader, inputs = with_readout(system, readout), fixed_inputs(system, image_shape)
    values = reader(inputs)
    if samples is not None and (values == values[0]).all():  # a detector sees nothing in noise
        values = reader(inputs := samples[: len(inputs)])
    numbers, weights = _summary(values), weights_hash[:16]

    def near(stored: str) -> bool:
        theirs, *rest = stored.split(" ")
        if theirs != weights or len(rest) != _NUMBERS:
            return False
        noise = np.linalg.norm(_summary(reader(inputs)) - numbers)
        distance = np.linalg.norm(np.array(rest, float) - numbers)
        return bool(distance <= _TOLERANCE * np.linalg.norm(numbers) + 4 * noise)

    text = " ".join([weights, *(f"{x:.6g}" for x in numbers)])
    return Fingerprint(text, near=near)


def fixed_inputs(system: System, shape: tuple[int, ...]) -> np.ndarray:
    """Noise, also dark and bright; or samples, for a model of tokens. Stored runs depend on it."""
    if system._trial and system._trial[1].dtype.kind == "i":
        return system._trial[1][:3]
    noise = np.random.RandomState(0).rand(*shape)
    return np.stack([noise, noise / 4, 1 - noise / 4]).astype(np.float32)


def _summary(values: np.ndarray) -> np.ndarray:
    """Random projections, which keep the distance between two models' answers."""
    flat = np.nan_to_num(values.astype(float), posinf=0, neginf=0).ravel()
    return np.array(
        [flat @ np.random.RandomState(seed).standard_normal(len(flat)) for seed in range(_NUMBERS)]
    )
