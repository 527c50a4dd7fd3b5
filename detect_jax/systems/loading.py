"""Finds the right adapter for whatever the user calls a model."""

import os
import re
from pathlib import Path
from typing import Any

from detect_jax.checkpoints import containers, image_processors
from detect_jax.checkpoints.classifiers import StoredClassifier, load_classifier, model_path
from detect_jax.checkpoints.model_folder import HUB_PREFIX
from detect_jax.core import guesses
from detect_jax.core.errors import InputError, first_line
from detect_jax.core.http_client import is_url
from detect_jax.core.importing import FUNCTION_NAME, imported
from detect_jax.systems import torch_model
from detect_jax.systems.jax_model import jax_system
from detect_jax.systems.onnx_model import onnx_system
from detect_jax.systems.served_model import served_system
from detect_jax.systems.system import System


def load_system(model: Any, **options: Any) -> System:
    """Wraps a model so that it takes NHWC floats in [0, 1].

    Args:
        model: The weights of a network that we know, as a file, a folder or "hf:OWNER/MODEL"; an
            ONNX, TorchScript or exported file; the URL of a served model; a JAX or Python function,
            an NNX or PyTorch module; or "package.module:function", which returns any of these.
        **options: Preprocessing (`rows`, `size`, `fit`, `crop`, `resize`, `antialias`, `channels`,
            `bgr`, `mean`, `std`, `layout`); how its files are decoded (`alpha`, `exif`); `output`
            to pick one of several; `checks`; for ONNX `runtime`; and for a served model
            `batch_size`, `timeout`, `retries` and `max_queries`.

    Example:
        >>> from_file = dj.load_system("M.onnx", mean=0.5, std=0.5)
        >>> mean_colour = dj.load_system(lambda images: images.mean(axis=(1, 2)), size=16)
        >>> mean_colour(np.ones((1, 32, 32, 3))).round(3).tolist()
        [[1.0, 1.0, 1.0]]
    """
    options = {name: value for name, value in options.items() if value is not None}
    checks = options.pop("checks", True)
    if isinstance(model, System):
        if options:
            raise InputError(f"The model is already a System; give {', '.join(options)} to it.")
        return model
    if torch_model.is_torch_module(model):
        return torch_model.torch_system(model, checks, **options)
    if callable(model):
        return jax_system(model, **options)
    if is_url(model):
        return served_system(model, **options)
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"A {type(model).__name__} is not a model; give a file or a function.")
    if factory := _factory(model):
        return load_system(_call_factory(factory.group()), checks=checks, **options)
    path = model_path(model)
    kind = containers.kind_of(path)
    if kind == "onnx":
        return onnx_system(path, **options)
    if kind in ("torchscript", "exported"):
        return torch_model.program_system(path, kind, checks, **options)
    return system_of(load_classifier(path), **options)


def stored_at(model: Any) -> Path | None:
    """The file or folder that a model is read from, if it is."""
    if not isinstance(model, str | os.PathLike) or is_url(model) or _factory(model):
        return None
    return model_path(model)


def stored_network(model: Any) -> StoredClassifier | None:
    """The Flax network that a file, folder or hub name holds. None for any other model."""
    if (path := stored_at(model)) is None or containers.kind_of(path) in containers.PROGRAMS:
        return None
    return load_classifier(path)


def system_of(stored: StoredClassifier, **options: Any) -> System:
    steps = stored.preprocess_with(options)
    if stored.guessed and stored.source and not {"mean", "std"} & options.keys():
        guesses.note(
            f"{stored.source.name} does not say how to prepare images; using "
            f"{image_processors.in_words(steps)}. If that is wrong, set its size, mean and std "
            "options."
        )
    return jax_system(stored.model, stored.class_names, **steps)


def _factory(model: Any) -> re.Match[str] | None:
    name = str(model)
    is_weights = name.startswith(HUB_PREFIX) or Path(name).exists()
    return None if is_weights else FUNCTION_NAME.fullmatch(name)


def _call_factory(name: str) -> Any:
    factory = imported(name, "The model")
    try:
        return factory()
    except TypeError as error:
        raise InputError(
            f"{name} failed ({first_line(error)}). It must take no arguments, and return the model."
        ) from error
