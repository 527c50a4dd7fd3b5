"""Loads and saves generators of every kind."""

from pathlib import Path

import jax.numpy as jnp

from detect_jax.checkpoints import containers, native
from detect_jax.core.errors import InputError
from detect_jax.core.files import PathLike, existing_path
from detect_jax.models.weights import weights_of, with_weights
from detect_jax.spaces.generator import Generator
from detect_jax.spaces.stylegan2 import reader
from detect_jax.spaces.stylegan2.generator import StyleGAN2
from detect_jax.spaces.stylegan2.spec import GeneratorSpec


def load_generator(path: PathLike) -> Generator:
    """Loads a StyleGAN2 generator, running nothing that the file contains.

    Args:
        path: A pickle of NVIDIA's PyTorch or TensorFlow code, a rosinality `.pt` file, or a
            folder written by `save_generator`. The format is found from the content.
    """
    path = existing_path(path, "generator")
    with containers.reading(path, "generator"):
        if path.is_dir():
            weights, description = native.load(path, "generator")
            spec = native.spec_from_json(GeneratorSpec, description["spec"])
            return with_weights(lambda: StyleGAN2(spec, jnp.zeros), weights)
        if (found := reader.read_generator(containers.read_container(path), path)) is None:
            raise InputError(
                "it holds no StyleGAN2 generator. Give a pickle of NVIDIA's code (G_ema or Gs) "
                "or a rosinality file (g_ema)"
            )
        return found


def save_generator(generator: Generator, path: PathLike) -> None:
    """Writes a folder that `load_generator` reads."""
    description = {"kind": "generator", "spec": native.spec_to_json(generator.spec)}
    native.save(Path(path), weights_of(generator), description)
