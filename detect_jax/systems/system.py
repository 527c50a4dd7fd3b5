"""The model under test, split into the part that XLA can fuse and the part that it cannot."""

import dataclasses
import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax.tree_util import Partial
from jax.typing import ArrayLike

from detect_jax.core import devices
from detect_jax.core.batches import images_per_batch, map_in_batches, slices
from detect_jax.core.errors import InputError, first_line
from detect_jax.core.jit import tuned_jit
from detect_jax.models.layers import answers_only
from detect_jax.systems.preprocess import Preprocess

Readout = Callable[[Any], Any]  # hashable, and works on NumPy and JAX arrays alike
HostModel = Callable[[np.ndarray], np.ndarray]

_RAW_BATCH, _POPULATION_BATCH = 256, 1024
_TRIAL_SHAPE = (1, 32, 32, 3)
_COMPARED = 16


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class DevicePart:
    """A pytree, so that weights reach programs as arguments and like models share programs."""

    model: Callable[[jax.Array], Any] | None
    preprocess: Preprocess = dataclasses.field(metadata={"static": True})
    readout: Readout | None = dataclasses.field(default=None, metadata={"static": True})

    @property
    def module(self) -> Any:
        """The NNX module behind the model, or None."""
        if not isinstance(self.model, Partial) or self.model.func is not call_module:
            return None
        return nnx.merge(*self.model.args, copy=True)

    def activations(self, images: jax.Array) -> OrderedDict[str, jax.Array]:
        """Neurons [n, neurons] by layer: a neuron is a channel's mean over all positions."""
        layers = self.module.activations(self.preprocess(images))
        # Unlike a dict, this keeps its order on the way out of a compiled function.
        return OrderedDict(
            (name, x.reshape(len(x), -1, x.shape[-1]).mean(axis=1)) for name, x in layers.items()
        )

    def __call__(self, images: jax.Array, dtype: Any = np.float32) -> jax.Array:
        inputs = self.preprocess(images)
        if self.model is None:
            return inputs
        model = self.model
        if dtype != np.float32:
            model, inputs = jax.tree.map(lambda x: _cast(x, dtype), (model, inputs))
        try:
            outputs = model(inputs)
        except (TypeError, ValueError) as error:
            raise misfit(inputs.shape, error) from error
        return _read(outputs, len(inputs), self.readout)


@dataclasses.dataclass(eq=False)
class System:
    """A model with its preprocessing. Make one with `load_system`.

    Attributes:
        class_names: Those that were stored with the weights, if any.

    Example:
        >>> system = dj.load_system("trained/classifier")
        >>> system.has_gradients, system.traceable, system.has_activations
        (True, True, True)
        >>> names = system.class_names
    """

    _device: DevicePart
    _host: HostModel | None
    _fingerprint: Callable[["System", tuple[int, ...]], str]
    class_names: tuple[str, ...] = ()
    _if_untraceable: "System | None" = None
    # How a task reads the model, and the samples that it was fitted on.
    _trial: tuple[Readout | None, np.ndarray] | None = None
    _box_layout: str | None = None  # a detector's, if its file states it
    # For a translated model: from inputs, its outputs and how to read them, to the original
    # runtime if that answers otherwise.
    _second_opinion: Callable[[np.ndarray, np.ndarray, Readout], HostModel | None] | None = None

    _copies: tuple[DevicePart, DevicePart] | None = None  # a part, and it on all devices

    def __post_init__(self) -> None:
        # Most functions that JAX cannot follow show that at any size.
        if self._device.preprocess.layout != "raw":
            self._try_tracing(jax.ShapeDtypeStruct(_TRIAL_SHAPE, np.float32), final=False)

    @property
    def has_gradients(self) -> bool:
        """False for a black box, which is screened by finite differences."""
        return self._host is None or hasattr(self._host, "pull_back")

    @property
    def traceable(self) -> bool:
        """Whether the model runs inside the engine's XLA programs."""
        return self._host is None

    @property
    def has_activations(self) -> bool:
        """Whether `activations` can give the hidden layers."""
        return hasattr(self._device.module, "activations")

    def __call__(self, images: ArrayLike) -> np.ndarray:
        """Images [n, h, w, c] in [0, 1] to outputs [n, ...], in full float32.

        Example:
            >>> outputs = dj.load_system("trained/classifier")(np.zeros((2, 32, 32, 3)))
            >>> len(outputs)
            2
        """
        return self._answers(images)

    def activations(self, images: ArrayLike) -> dict[str, np.ndarray]:
        """Each hidden layer's neurons [n, neurons], in order. "features" is the head's input.

        Example:
            >>> layers = dj.load_system("trained/classifier").activations(np.zeros((2, 32, 32, 3)))
            >>> len(layers["features"])
            2
        """
        if not self.has_activations:
            raise InputError(
                "This model does not expose its hidden layers. Give it as weights of a network "
                "that we know, or as an NNX module with a method `activations`."
            )
        run = tuned_jit(_run_activations, jax.default_backend())
        inputs, size = self._batched(images)
        return dict(map_in_batches(functools.partial(run, self._device), size, inputs))

    def _answers(self, images: ArrayLike, least: int = 1) -> np.ndarray:
        inputs, size = self._batched(images)
        size = max(size, least)
        if self.traceable:
            return devices.map_rows(_answer, self._placed(), size, inputs)
        # Padding is free on the device, but a host model may charge for every row.
        parts = [inputs[part] for part in slices(len(inputs), size)]
        parts = parts or [np.zeros((1, *inputs.shape[1:]), inputs.dtype)]
        prepared = (devices.map_rows(DevicePart.__call__, self._device, size, x) for x in parts)
        return np.concatenate([finish_on_host(self, each) for each in prepared])[: len(inputs)]

    def _placed(self) -> DevicePart:
        if self._copies is None or self._copies[0] is not self._device:
            self._copies = self._device, devices.everywhere(self._device)
        return self._copies[1]

    def _batched(self, inputs: ArrayLike) -> tuple[np.ndarray, int]:
        """The checked inputs, and how many make a batch."""
        inputs, preprocess = np.asarray(inputs), self._device.preprocess
        if preprocess.layout == "raw":
            self._try_tracing(inputs)
            return inputs, _RAW_BATCH
        if inputs.ndim != 4 or inputs.dtype.kind in "iub":
            raise InputError(
                f"The images are {inputs.dtype} of shape {inputs.shape}; "
                "give [n, height, width, channels] floats in [0, 1]."
            )
        inputs = inputs.astype(np.float32, copy=False)
        self._try_tracing(jax.ShapeDtypeStruct((1, *inputs.shape[1:]), np.float32))
        size = images_per_batch(max(inputs.shape[1:3], preprocess.size or (1, 1)), most=32)
        return inputs, size

    def _try_tracing(self, inputs: Any, final: bool = True) -> None:
        """Turns into the black box if JAX cannot trace the function."""
        if (other := self._if_untraceable) is None:
            return
        part = self._device
        try:
            jax.eval_shape(lambda x: part.model(part.preprocess(x)), inputs)  # type: ignore[misc]
        except Exception as error:  # the user's own Python, given a tracer
            if final or isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
                self._device = dataclasses.replace(part, model=None)
                self._host, self._fingerprint, final = other._host, other._fingerprint, True
        if final:
            self._if_untraceable = None


def misfit(shape: tuple[int, ...], error: Exception) -> InputError:
    return InputError(
        f"The model fails on inputs of shape {shape}: {first_line(error)}. "
        "Check its size, channels and layout options."
    )


def call_module(graph: nnx.GraphDef[Any], state: nnx.State, inputs: jax.Array) -> Any:
    return nnx.merge(graph, state, copy=True)(inputs)


def with_readout(system: System, readout: Readout | None) -> System:
    """The same model, with its outputs reduced where they are made."""
    device = dataclasses.replace(system._device, readout=readout)
    return dataclasses.replace(system, _device=device)


def with_preprocess(system: System, preprocess: Preprocess) -> System:
    device = dataclasses.replace(system._device, preprocess=preprocess)
    return dataclasses.replace(system, _device=device)


def in_one_batch(system: System, images: np.ndarray) -> np.ndarray:
    """As `system(images)`, for a few images that the model is to see together."""
    return system._answers(images, least=len(images))


def box_layout(system: System) -> str | None:
    return system._box_layout


def falls_back(system: System, images: np.ndarray, outputs: np.ndarray, read: Readout) -> bool:
    """Once, gives a translated model back to its own runtime if they differ on these images."""
    if (ask := system._second_opinion) is None or system._device.readout is not None:
        return False
    system._second_opinion, part = None, dataclasses.replace(system._device, model=None)
    count = min(len(images), _COMPARED)
    inputs = devices.map_rows(DevicePart.__call__, part, count, images[:count].astype(np.float32))
    if (host := ask(inputs, outputs[:count], read)) is not None:
        system._device, system._host = part, host
    return host is not None


def remember_trial(system: System, readout: Readout | None, samples: np.ndarray) -> None:
    """From now on, a model that is known by its answers is known by what the task reads."""
    system._trial = readout, samples


def device_part(system: System, image_shape: tuple[int, ...] | None = None) -> DevicePart:
    """With the size of the images to come, a bare function is settled as JAX or not."""
    if image_shape is not None:
        system._try_tracing(jax.ShapeDtypeStruct((1, *image_shape), np.float32))
    return system._device


def values_of(system: System, images: np.ndarray) -> np.ndarray:
    """As `system(images)`, in batches that are large enough for a whole population."""
    if not system.traceable:
        return system(images)
    part = device_part(system)
    size = images_per_batch(
        max(images.shape[1:3], part.preprocess.size or (1, 1)), _POPULATION_BATCH
    )
    return devices.map_rows(DevicePart.__call__, system._placed(), size, images.astype(np.float32))


def working_size(size: tuple[int, ...], system: System, detail: int = 1) -> tuple[int, int]:
    """`size`, shrunk in proportion to no less than `detail` times the model's own."""
    steps = device_part(system).preprocess
    # `rows` counts pixels of the image as it is given.
    own = size if steps.rows or not steps.size else steps.size
    scale = min(detail * max(own[0] / size[0], own[1] / size[1]) / steps.crop, 1.0)
    return round(size[0] * scale), round(size[1] * scale)


def finish_on_host(system: System, from_device: np.ndarray) -> np.ndarray:
    if system._host is None:
        return from_device
    return _read(system._host(from_device), len(from_device), system._device.readout)


def system_fingerprint(system: System, image_shape: tuple[int, ...]) -> str:
    device_part(system, image_shape)
    return system._fingerprint(system, image_shape)


def pull_back(system: System, inputs: np.ndarray, output: np.ndarray) -> np.ndarray:
    """A host model's gradient by its `inputs`, of the lead of one value over another.

    `output` [n, 2] numbers them, with -1 where there is no other.
    """

    def cotangent_of(rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.asarray(_read_gradient(outputs, output[rows], system._device.readout))

    return system._host.pull_back(inputs, cotangent_of)  # type: ignore[union-attr]


@functools.partial(jax.jit, static_argnums=2)
@jax.grad
def _read_gradient(outputs: jax.Array, output: jax.Array, readout: Readout | None) -> jax.Array:
    values = _read(outputs, len(outputs), readout).reshape(len(outputs), -1)
    own, rival = jax.numpy.take_along_axis(values, output, axis=1).T
    return (own - jax.numpy.where(output[:, 1] < 0, 0, rival)).sum()


def _cast(array: Any, dtype: Any) -> Any:
    return array.astype(dtype) if getattr(array, "dtype", None) == np.float32 else array


def _read(outputs: Any, count: int, readout: Readout | None) -> Any:
    if getattr(outputs, "shape", ())[:1] != (count,):
        got = f"shape {outputs.shape}" if hasattr(outputs, "shape") else type(outputs).__name__
        raise InputError(
            f"The model returned {got} for {count} images; make it return one array with a row "
            "for each image."
        )
    outputs = (outputs[:, None] if outputs.ndim == 1 else outputs).astype(np.float32)
    return outputs if readout is None else readout(outputs)


def _answer(part: DevicePart, inputs: jax.Array) -> jax.Array:
    with answers_only(True):
        return part(inputs)


def _run_activations(part: DevicePart, images: jax.Array) -> OrderedDict[str, jax.Array]:
    with jax.default_matmul_precision("highest"):
        return part.activations(images)
