"""Our engine, as a contender."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

import detect_jax as dj
from benchmarks.workloads import MEAN, MODEL_SIZE, STD, Workload
from detect_jax.data import png
from detect_jax.models.resnet import ResNet
from detect_jax.models.weights import with_weights
from detect_jax.spaces.stylegan2.generator import StyleGAN2


def networks(workload: Workload) -> tuple[dj.Generator, dj.System]:
    generator = with_weights(
        lambda: StyleGAN2(workload.generator, jnp.zeros), workload.generator_weights()
    )
    model = with_weights(lambda: ResNet(workload.model, nnx.Rngs(0)), workload.model_weights())
    return generator, dj.load_system(model, size=MODEL_SIZE, mean=MEAN, std=STD)


class Engine:
    def __init__(self, workload: Workload, precision: str, **options: Any) -> None:
        generator, self.system = networks(workload)
        self.prober = dj.Prober(generator, self.system, **options)
        self.precision = precision

    def evaluate(self, styles: np.ndarray, edits: dj.Edits, exact: bool = False) -> np.ndarray:
        """`exact` is for boundary search, which always runs in float32 on 8-bit images."""
        if exact:
            return self.prober.evaluate(styles, edits, eight_bit=True)
        small_step = np.abs(edits.delta).max() < 1
        precision = "mixed" if small_step and self.precision == "bfloat16" else self.precision
        return self.prober.evaluate(styles, edits, precision=precision)

    def gradient(self, styles: np.ndarray) -> np.ndarray:
        return self.prober.gradient(styles, precision=self.precision)

    def finish_cases(self, styles: np.ndarray, edits: dj.Edits) -> None:
        """Checks each case again as it is saved, and encodes it, as a run does."""
        self.system(saved := png.as_saved(self.prober.render(styles, edits)))
        png.encode_all(saved)

    def peak_device_bytes(self) -> int | None:
        return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
