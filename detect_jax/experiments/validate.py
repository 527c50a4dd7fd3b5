"""Fits an input validator, measures it, and applies it to the output of any generator."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core.batches import images_per_batch, slices
from detect_jax.core.errors import InputError, require_positive
from detect_jax.core.manifest import begin_run
from detect_jax.core.overrides import require_set
from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import task_section
from detect_jax.core.tasks import Task
from detect_jax.core.words import listed
from detect_jax.data import png
from detect_jax.data.batching import Shape, dataset_fingerprint
from detect_jax.data.config import data_section, dataset_from
from detect_jax.data.dataset import Dataset
from detect_jax.data.sources import open_dataset
from detect_jax.report import outline
from detect_jax.suite import config as generation
from detect_jax.suite.data_seeds import DataSeeds
from detect_jax.systems.config import fitted_task, system_section
from detect_jax.systems.system import System, with_readout
from detect_jax.validators import config as validator
from detect_jax.validators import study
from detect_jax.validators.base import Validator
from detect_jax.validators.inputs import Inputs, open_inputs
from detect_jax.validators.page import validate_finding, write_validate_page

_SCORES = pa.schema({"set": pa.string(), "score": pa.float64()})
_TRAINING_IMAGES, _SHOWN = 5000, 12
# The scores depend only on the validator and the images, which are compared by hash.
_MUTABLE_KEYS = (
    *validator.MUTABLE_KEYS,
    "system.",
    "task.",
    "data.path",
    "inputs",
    "validity_labels",
)


def defaults() -> dict[str, Any]:
    return {
        "validator": validator.validator_section(),
        "inputs": placeholder(str),
        "validity_labels": placeholder(str),
        "data": data_section(),
        "outliers": placeholder(object),
        "images": 2000,
        "system": system_section(),
        "task": task_section() | {"kind": "multiclass"},
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    _check(config)
    inputs = open_inputs(config.inputs, config.validity_labels) if config.inputs else None
    sets = {"real": dataset_from(config)} if config.data.path else {}
    sets |= {f"outliers {i + 1}": open_dataset(p) for i, p in enumerate(listed(config.outliers))}
    sets |= {"inputs": inputs.dataset} if inputs else {}
    training = open_dataset(config.validator.data) if config.validator.data else None
    model = None if config.system.model is None else generation.model_under_test(config, "")
    system = model[0] if model else None
    first = training or next(iter(sets.values()))
    shape = DataSeeds.for_model(first, system).shape
    configured = validator.validator_from(config.validator, store, shape, system)
    assert configured is not None
    hashes = {name: dataset_fingerprint(dataset) for name, dataset in sets.items()}
    hashes |= {"validator": configured.fingerprint}
    if model:
        samples = DataSeeds(first, shape).samples()
        model = (model[0], fitted_task(model[1], model[0], config.system, samples))
    identity = {"hashes": hashes, "resolved": {"validator": configured.kind}}
    begin_run(store, config, identity, _MUTABLE_KEYS)

    fitted = configured.fitted
    if "real" in sets:
        sets["noise"] = _noise(min(config.images, len(sets["real"])), shape)
    scores = {
        name: _scores(store, fitted, name, DataSeeds(dataset, shape), config.images)
        for name, dataset in sets.items()
    }
    summary: dict[str, Any] = {
        "threshold": fitted.threshold,
        "sets": _set_figures(scores, fitted.threshold),
    }
    summary |= {"confusion": None, "adequacy": None}
    if inputs:
        source, accepted = DataSeeds(inputs.dataset, shape), scores["inputs"] <= fitted.threshold
        _write_verdicts(store, inputs, source, scores["inputs"], accepted)
        if (known := ~np.isnan(inputs.labelled_valid)).any():
            labelled = inputs.labelled_valid[known] == 1
            summary["confusion"] = study.confusion_rates(labelled, accepted[known])
        if model:
            # Given labels outrank the validator's own verdicts.
            valid = inputs.labelled_valid if known.any() else accepted
            summary["adequacy"] = _adequacy(*model, training, source, valid, config.images)
    store.write_table("scores", store.read_shards("scores", "scores", _SCORES))
    store.write_json("summary.json", summary)
    write_validate_page(store)
    return store.read_json("summary.json")


def closing_lines(store: RunStore) -> list[str]:
    return outline.closing_lines(store, validate_finding(store))


def _check(config: ConfigDict) -> None:
    require_positive("images", config.images)
    if config.validator.kind == "none" and not config.validator.path:
        raise InputError("Set validator.kind and validator.data, or give one in validator.path.")
    if not (config.validator.data or config.inputs or config.data.path):
        raise InputError("There is nothing to validate; set inputs or data.path.")
    if config.outliers is not None:
        require_set(config, "data.path", "test/ (real images, to set outliers against)")
    if config.validity_labels:
        require_set(config, "inputs", "generated/")


def _set_figures(scores: dict[str, np.ndarray], threshold: float) -> dict[str, Any]:
    real = scores.get("real")
    return {
        name: {
            "images": len(own),
            "accepted": float(np.mean(own <= threshold)),
            "auroc": None if real is None or name == "real" else study.auroc(real, own),
        }
        for name, own in scores.items()
    }


def _adequacy(
    system: System,
    task: Task,
    training: Dataset | None,
    source: DataSeeds,
    valid: np.ndarray,
    most: int,
) -> dict[str, Any]:
    order, reference = source.numbers(len(valid)), None
    rows = {"valid": order[valid[order] == 1], "invalid": order[valid[order] == 0]}
    groups = {name: source.images(own[:most]) for name, own in rows.items() if len(own)}
    if training:
        seen = DataSeeds(training, source.shape)
        reference = seen.images(seen.numbers(_TRAINING_IMAGES))
    return study.adequacy(with_readout(system, task.readout), task, reference, groups)


def _noise(count: int, shape: Shape) -> Dataset:
    return Dataset(
        lambda row: np.random.default_rng(row).integers(256, size=shape, dtype=np.uint8),
        np.arange(count),
    )


def _scores(
    store: RunStore, fitted: Validator, name: str, source: DataSeeds, most: int
) -> np.ndarray:
    """Every input gets a verdict; of the other sets, a sample is enough."""
    stored = store.read_shards("scores", "scores", _SCORES)
    if len(done := stored.filter(stored["set"].to_numpy() == name)):
        return done["score"].to_numpy()
    rows = np.arange(len(source.dataset)) if name == "inputs" else source.numbers(most)
    scores = np.concatenate([fitted.scores(images) for images in _batches(source, rows)]).astype(
        float
    )
    store.write_shard(
        "scores", name, {"scores": pa.table([[name] * len(rows), scores], schema=_SCORES)}
    )
    return scores


def _batches(source: DataSeeds, rows: np.ndarray) -> Iterator[np.ndarray]:
    return (
        source.images(rows[part]) for part in slices(len(rows), 4 * images_per_batch(source.shape))
    )


def _write_verdicts(
    store: RunStore, inputs: Inputs, source: DataSeeds, scores: np.ndarray, accepted: np.ndarray
) -> None:
    labelled = pa.array(inputs.labelled_valid == 1, mask=np.isnan(inputs.labelled_valid))
    columns = {
        "image": inputs.names,
        "score": scores,
        "valid": accepted,
        "labelled_valid": labelled,
    }
    store.write_table("verdicts", pa.table(columns))
    for name, own in (("accepted", accepted), ("rejected", ~accepted)):
        rows = np.flatnonzero(own)[np.argsort(scores[own], kind="stable")]
        if len(rows):
            spread = rows[np.unique(np.linspace(0, len(rows) - 1, _SHOWN).astype(int))]
            store.write_bytes(
                f"samples/{name}.png", png.encode(np.hstack(list(source.images(spread))))
            )
