"""Runs a tower in batches of one size on all local devices, for the inputs that are not cached."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from detect_jax.core import devices
from detect_jax.core.batches import slices
from detect_jax.core.errors import InputError, require_choice, require_positive
from detect_jax.core.progress import Advance
from detect_jax.encoders.cache import FeatureCache, usual_folder
from detect_jax.encoders.folders import Checkpoint
from detect_jax.encoders.transformer import Spec, Tree, resized_positions

Images = np.ndarray | Sequence[np.ndarray]  # each uint8 [h, w, c], of any size
Side = int | tuple[int, int]  # in pixels: a square's, or (height, width)
# Weights and a batch of inputs, to an array with a row for each input under each name.
Program = Callable[[Spec, Tree, jax.Array], dict[str, jax.Array]]

_TOKENS_PER_BATCH = {"cpu": 1024}  # on each device
_TOKENS_ELSEWHERE = 8192
_BATCHES_PER_WRITE = 16
_ROWS_PER_READ = 256


def product_type(precision: str) -> Any:
    """The type of the products' inputs."""
    require_choice("precision", precision, ("auto", "float32", "bfloat16"))
    is_short = devices.has_bfloat16() if precision == "auto" else precision == "bfloat16"
    return np.dtype(jnp.bfloat16 if is_short else np.float32)


@dataclasses.dataclass(frozen=True)
class _Specified:
    program: Program
    spec: Spec

    def __call__(self, weights: Tree, inputs: jax.Array) -> dict[str, jax.Array]:
        return self.program(self.spec, weights, inputs)


class Tower:
    """A program with its weights, which are read when the first input is missing from the cache.

    Args:
        settings: All that decides the results, apart from the weights' file and the inputs.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        program: Program,
        spec: Spec,
        read: Callable[[], Tree],
        settings: object,
        cached: bool,
    ) -> None:
        self._checkpoint, self._program, self._spec, self._read = checkpoint, program, spec, read
        self._settings, self._cached = (program.__name__, spec, settings), cached

    @functools.cached_property
    def weights(self) -> Tree:
        with self._checkpoint.reading():
            return devices.everywhere(self._read())

    def release(self) -> None:
        """Frees the weights until they are next needed."""
        vars(self).pop("weights", None)

    def encode(
        self,
        inputs: Images,
        record: np.dtype,
        tokens: int,
        advance: Advance,
        prepare: Callable[[np.ndarray], np.ndarray] = np.asarray,
        adapt: Callable[[Tree], Tree] = lambda weights: {},
        variant: object = None,
    ) -> dict[str, np.ndarray]:
        """The fields of `record`, each with a row for every input.

        Args:
            tokens: How many an input becomes.
            prepare: Makes an input what the program takes.
            adapt: Gives the weights that this call replaces.
            variant: What decides `prepare` and `adapt`.
        """
        fields = {name: record[name] for name in record.names or ()}
        results = {name: np.empty(len(inputs), kind) for name, kind in fields.items()}
        cache = FeatureCache(usual_folder() if self._cached else None)
        identity = self._checkpoint.identity if self._cached else ""
        prefix = json.dumps([identity, self._settings, record.descr, variant], default=_plain)
        rows: dict[bytes, list[int]] = {}
        for row, each in enumerate(inputs):
            content = f"{prefix} {each.shape}".encode() + each.tobytes()
            rows.setdefault(hashlib.sha256(content).digest(), []).append(row)

        def take(values: dict[bytes, bytes]) -> None:
            count = 0
            for key, value in values.items():
                count += len(places := rows.pop(key))
                for name, result in results.items():
                    result[places] = np.frombuffer(value, record)[name]
            advance(count)

        keys = list(rows)
        for part in slices(len(keys), _ROWS_PER_READ):
            take(cache.get(keys[part]))
        if keys := list(rows):
            size, weights = self._batch_size(tokens), self.weights
            weights = weights | devices.everywhere(adapt(weights))
            for part in slices(len(keys), size * devices.count() * _BATCHES_PER_WRITE):
                prepared = np.stack([prepare(inputs[rows[key][0]]) for key in keys[part]])
                computed = self._records(weights, prepared, size, record)
                cache.put(values := dict(zip(keys[part], computed, strict=True)))
                take(values)
        return results

    def _batch_size(self, tokens: int) -> int:
        most = _TOKENS_PER_BATCH.get(jax.default_backend(), _TOKENS_ELSEWHERE)
        return 2 ** int(np.clip(np.round(np.log2(most / tokens)), 0, 6))

    def _records(
        self, weights: Tree, inputs: np.ndarray, size: int, record: np.dtype
    ) -> Iterator[bytes]:
        program, records = _Specified(self._program, self._spec), np.empty(len(inputs), record)
        with self._checkpoint.reading():  # weights that do not fit their config
            jax.eval_shape(program, weights, inputs[:1])
        for name, output in devices.map_rows(program, weights, size, inputs).items():
            if not np.isfinite(output).all():
                with self._checkpoint.reading():
                    raise InputError("its features are not finite; download or save it again")
            records[name] = output
        return (each.tobytes() for each in records)


def _plain(value: Any) -> Any:
    """An array's `repr` would depend on NumPy's print options."""
    return value.tolist() if isinstance(value, np.ndarray) else str(value)


def grid_of(side: Side, patch: int) -> tuple[int, int]:
    """The rows and columns of whole patches in `side`, and at least one."""
    height, width = side if isinstance(side, tuple) else (side, side)
    require_positive("side", min(height, width))
    return max(int(height) // patch, 1), max(int(width) // patch, 1)


def encode_images(
    tower: Tower,
    images: Images,
    record: np.dtype,
    grid: tuple[int, int],
    patch: int,
    advance: Advance,
    *,
    resample: int,
    antialias_positions: bool,
    margin: int = 0,
) -> dict[str, np.ndarray]:
    """Each image is stretched whole over the grid, by Pillow, as transformers' processors do.

    Args:
        margin: Pixels at the right and the bottom that lie beyond the grid.
    """
    for image in images:
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] > 4 or not image.size:
            raise InputError(
                f"An encoder got an image of {image.dtype} {list(image.shape)}; give images as "
                "uint8 [height, width, channels], with 1 to 4 channels."
            )

    def prepare(image: np.ndarray) -> np.ndarray:
        picture = Image.fromarray(image[..., :3] if image.shape[2] > 2 else image[..., 0])
        height, width = grid[0] * patch, grid[1] * patch
        picture = picture.resize((width + margin, height + margin), resample)
        return np.asarray(picture.convert("RGB"))[:height, :width]

    def adapt(weights: Tree) -> Tree:
        positions = np.asarray(weights["positions"])
        return {"positions": resized_positions(positions, grid, antialias_positions)}

    variant = (grid, int(resample), antialias_positions, margin)
    return tower.encode(images, record, grid[0] * grid[1], advance, prepare, adapt, variant)


def normalisation(processor: dict[str, Any], mean: Any, std: Any) -> dict[str, np.ndarray]:
    """The "mean" and "std" of pixels in [0, 1]. Those given hold where the folder names none."""
    found = {"mean": processor.get("image_mean", mean), "std": processor.get("image_std", std)}
    found = found if processor.get("do_normalize", True) else {"mean": 0, "std": 1}
    return {name: np.full(3, value, np.float32) for name, value in found.items()}
