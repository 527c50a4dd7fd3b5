"""Finds the right adapter for whatever the user calls a model."""

import dataclasses
import importlib
import os
import re
import sys
from pathlib import Path
from typing import Any

from detect_jax.checkpoints import containers
from detect_jax.checkpoints.classifiers import load_classifier
from detect_jax.errors import InputError, first_line
from detect_jax.files import existing_path
from detect_jax.systems.jax_model import jax_system
from detect_jax.systems.onnx_model import onnx_system
from detect_jax.systems.system import System

_FACTORY = re.compile(r"([A-Za-z_][\w.]*):([A-Za-z_]\w*)")


def load_system(model: Any, **options: Any) -> System:
    """Wraps a model so that it takes NHWC floats in [0, 1].

    Args:
        model: An ONNX file; a weight file or checkpoint folder of a network that we know; a JAX
            function or NNX module; or "package.module:function", which returns any of these.
        **options: Preprocessing (`size`, `resize`, `antialias`, `channels`, `bgr`, `mean`, `std`,
            `layout`), and `output` to pick one of an ONNX graph's outputs.
    """
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(model, System):
        if options:
            raise InputError(f"The model is already a System; give {', '.join(options)} to it.")
        return model
    if callable(model):
        return jax_system(model, **options)
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"A {type(model).__name__} is not a model; give a file or a function.")
    if (factory := _FACTORY.fullmatch(str(model))) and not Path(model).exists():
        return load_system(_call_factory(*factory.groups()), **options)
    path = existing_path(model, "model")
    with containers.reading(path, "model"):
        is_onnx = path.is_file() and containers.container_of(path) == "onnx"
    if is_onnx:
        return onnx_system(path, **options)
    stored = load_classifier(path)
    system = jax_system(stored.model, **stored.preprocess | options)
    return dataclasses.replace(system, class_names=stored.class_names)


def _call_factory(module: str, function: str) -> Any:
    # An installed command does not look in the current folder, as `python launch.py` does.
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        factory = getattr(importlib.import_module(module), function)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"Cannot import {module}:{function} ({first_line(error)}). Run from the folder that "
            "holds it, or add that folder to PYTHONPATH."
        ) from error
    return factory()
