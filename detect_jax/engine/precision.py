"""How many bits the generator and the model under test compute with."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from detect_jax.systems.system import DevicePart


@dataclasses.dataclass(frozen=True)
class Precision:
    generator_dtype: Any
    model_dtype: Any

    @property
    def generator_matmul(self) -> str:
        return _matmul(self.generator_dtype)

    def run(self, system: DevicePart, images: jax.Array) -> jax.Array:
        with jax.default_matmul_precision(_matmul(self.model_dtype)):
            return system(images, self.model_dtype)


def _matmul(dtype: Any) -> str:
    # Left alone, float32 means TF32 on recent GPUs and bfloat16 on TPUs.
    return "highest" if dtype == jnp.float32 else "default"


PRECISIONS = {
    "float32": Precision(jnp.float32, jnp.float32),
    # The fast renderer rounds only an edit's change, so even a small step survives this.
    "mixed": Precision(jnp.bfloat16, jnp.float32),
    "bfloat16": Precision(jnp.bfloat16, jnp.bfloat16),
}
