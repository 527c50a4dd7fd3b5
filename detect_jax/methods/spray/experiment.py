"""SpRAy: clusters the relevance maps of the images that a model puts in one class."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
from ml_collections import ConfigDict

from detect_jax.core.errors import InputError, require_choice
from detect_jax.core.manifest import begin_run, finish_run
from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import task_section
from detect_jax.data import png
from detect_jax.data.batching import dataset_fingerprint
from detect_jax.data.config import data_section, dataset_from
from detect_jax.methods.spray.clustering import SpraySettings, analyse
from detect_jax.methods.spray.maps import class_maps, explained
from detect_jax.methods.spray.page import heat_picture, spray_finding, write_spray_page
from detect_jax.report import outline
from detect_jax.suite.config import model_under_test, require_abilities
from detect_jax.suite.data_seeds import DataSeeds
from detect_jax.systems.config import fitted_task, system_section
from detect_jax.systems.system import system_fingerprint

_SAMPLES_PER_CLUSTER = 5
_MUTABLE_KEYS = ("images", "spray.", "system.model", "data.path", "data.labels", "task.class_names")

closing_lines = outline.closing_with(spray_finding)


class TooFewMapsError(InputError):
    """A comparison goes on without the clusters of such a model."""


def defaults() -> dict[str, Any]:
    return {
        "images": 2000,
        "data": data_section(),
        "system": system_section(),
        "task": task_section() | {"kind": "multiclass"},
        "spray": dataclasses.asdict(SpraySettings()),
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    settings = checked_settings(config)
    dataset = dataset_from(config)
    system, task = model_under_test(config, "LRP", "gradients")
    source = DataSeeds.for_model(dataset, system)
    task = fitted_task(task, system, config.system, source.samples())
    # A bare function may show only now, on images of this size, that JAX cannot trace it.
    require_abilities(system, config.system.model, "LRP", "gradients")
    if task.returns != "logits":
        raise InputError(
            f"LRP starts from logits, and the model returns {task.returns}. Give it "
            "without its last softmax or sigmoid."
        )
    hashes = {
        "data": dataset_fingerprint(dataset),
        "system": system_fingerprint(system, source.shape),
    }
    begin_run(store, config, {"hashes": hashes}, _MUTABLE_KEYS)

    maps = class_maps(store, system, task, source, config.images)
    if len(maps) < settings.fewest_maps:
        raise TooFewMapsError(
            f"The model puts only {len(maps)} images in the class, and SpRAy needs "
            f"{settings.fewest_maps}. Give more data, or another task.target."
        )
    analysis = analyse(np.array(maps["vector"].to_pylist()), settings)
    numbers = maps["image"].to_numpy()
    shown = np.flatnonzero(analysis.typical < _SAMPLES_PER_CLUSTER)
    images, paths = source.images(numbers[shown]), np.full(len(maps), None)
    for row, image, heat in zip(shown, images, explained(system, task, images), strict=True):
        paths[row] = f"images/{numbers[row]:06d}"
        store.write_bytes(f"{paths[row]}/original.png", png.encode(image))
        store.write_bytes(f"{paths[row]}/relevance.png", png.encode(heat_picture(heat)))
    x, y = analysis.position.T
    columns = {"cluster": analysis.cluster, "rank": analysis.typical, "x": x, "y": y}
    known = {"image": numbers, "prediction": maps["prediction"]}
    store.write_table("maps", pa.table(known | columns | {"folder": pa.array(paths, pa.string())}))
    sizes = np.bincount(analysis.cluster).tolist()
    summary = {"maps": len(maps), "clusters": sizes, "eigenvalues": analysis.eigenvalues.tolist()}
    return finish_run(store, summary, write_spray_page)


def checked_settings(config: ConfigDict) -> SpraySettings:
    settings = SpraySettings(**config.spray)
    require_choice("task.kind", config.task.kind, ("binary", "multiclass", "regression"))
    if config.images < settings.fewest_maps:
        raise InputError(f"images is {config.images}; give at least {settings.fewest_maps}.")
    return settings
