"""YOLOv8 of any size: a cross-stage backbone, a feature pyramid, and an anchor-free head."""

import dataclasses

import einops
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from detect_jax.models.layers import ConvNorm, max_pool

NORM_EPSILON = 1e-3
_STRIDES = (8, 16, 32)


@dataclasses.dataclass(frozen=True)
class YoloSpec:
    """The field names are stored in checkpoints: add to them, never rename them."""

    widths: tuple[int, ...]  # at strides 2, 4, 8, 16 and 32
    depths: tuple[int, ...]  # of the backbone's four stages, then of the pyramid's four
    box_width: int
    class_width: int
    outputs: int  # classes
    bins: int = 16  # a box's side is the mean of a distribution over this many cells
    image_channels: int = 3


class ConvAct(ConvNorm):
    def __init__(self, inputs: int, outputs: int, size: int, stride: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, outputs, size, stride, epsilon=NORM_EPSILON, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return jax.nn.silu(super().__call__(x))


class CspStage(nnx.Module):
    """Half of the channels pass a chain of bottlenecks, and every link's output is kept."""

    def __init__(self, inputs: int, outputs: int, depth: int, skips: bool, rngs: nnx.Rngs) -> None:
        half, self.skips = outputs // 2, skips
        self.enter = ConvAct(inputs, outputs, 1, 1, rngs)
        self.chain = nnx.List(
            [nnx.List([ConvAct(half, half, 3, 1, rngs) for _ in range(2)]) for _ in range(depth)]
        )
        self.leave = ConvAct((2 + depth) * half, outputs, 1, 1, rngs)

    def __call__(self, *inputs: jax.Array) -> jax.Array:
        parts = list(jnp.split(self.enter(jnp.concatenate(inputs, axis=3)), 2, axis=3))
        for first, second in self.chain:
            y = second(first(parts[-1]))
            parts.append(parts[-1] + y if self.skips else y)
        return self.leave(jnp.concatenate(parts, axis=3))


class PyramidPool(nnx.Module):
    """Joins maxima over windows of 1, 5, 9 and 13 cells."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.enter = ConvAct(width, width // 2, 1, 1, rngs)
        self.leave = ConvAct(2 * width, width, 1, 1, rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(max_pool(parts[-1], size=5, stride=1))
        return self.leave(jnp.concatenate(parts, axis=3))


class Branch(nnx.Module):
    def __init__(self, inputs: int, width: int, outputs: int, rngs: nnx.Rngs) -> None:
        self.convs = nnx.List(
            [ConvAct(inputs, width, 3, 1, rngs), ConvAct(width, width, 3, 1, rngs)]
        )
        self.last = nnx.Linear(width, outputs, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.last(self.convs[1](self.convs[0](x)))


class Yolo(nnx.Module):
    def __init__(self, spec: YoloSpec, rngs: nnx.Rngs) -> None:
        self.spec, (*_, fine, middle, coarse) = spec, spec.widths
        halved = zip(
            (spec.image_channels, *spec.widths[:-1], fine, middle),
            (*spec.widths, fine, middle),
            strict=True,
        )
        self.halvings = nnx.List([ConvAct(*widths, 3, 2, rngs) for widths in halved])
        shapes = [(width, width) for width in spec.widths[1:]]
        shapes += [(coarse + middle, middle), (middle + fine, fine)]
        shapes += [(fine + middle, middle), (middle + coarse, coarse)]
        self.stages = nnx.List(
            [CspStage(*shape, spec.depths[i], i < 4, rngs) for i, shape in enumerate(shapes)]
        )
        self.context = PyramidPool(coarse, rngs)
        levels = (fine, middle, coarse)
        self.boxes = nnx.List([Branch(w, spec.box_width, 4 * spec.bins, rngs) for w in levels])
        self.classes = nnx.List([Branch(w, spec.class_width, spec.outputs, rngs) for w in levels])

    def __call__(self, images: jax.Array) -> jax.Array:
        """[n, h, w, c] in [0, 1], with sides that 32 divides, to [n, 4 + classes, boxes].

        A box is its centre and size in pixels, then each class's probability.
        """
        decoded = [
            self._decoded(self.boxes[level](x), self.classes[level](x), _STRIDES[level])
            for level, x in enumerate(self._pyramid(images))
        ]
        return jnp.concatenate(decoded, axis=2)

    def _pyramid(self, images: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        halve, stages = self.halvings, self.stages
        levels = [halve[0](images)]
        for index in range(4):
            levels.append(stages[index](halve[index + 1](levels[-1])))
        coarse = self.context(levels[4])
        middle = stages[4](_doubled(coarse), levels[3])
        fine = stages[5](_doubled(middle), levels[2])
        middle = stages[6](halve[5](fine), middle)
        return fine, middle, stages[7](halve[6](middle), coarse)

    def _decoded(self, sides: jax.Array, logits: jax.Array, stride: int) -> jax.Array:
        chances = jax.nn.softmax(sides.reshape(*sides.shape[:3], 4, self.spec.bins))
        before, after = jnp.split((chances * np.arange(self.spec.bins)).sum(axis=4), 2, axis=3)
        cells = np.stack(np.meshgrid(range(sides.shape[2]), range(sides.shape[1])), axis=2) + 0.5
        box = [(cells + (after - before) / 2) * stride, (before + after) * stride]
        joined = jnp.concatenate([*box, jax.nn.sigmoid(logits)], axis=3)
        return einops.rearrange(joined, "n h w c -> n c (h w)")


def _doubled(x: jax.Array) -> jax.Array:
    return einops.repeat(x, "n h w c -> n (h 2) (w 2) c")
