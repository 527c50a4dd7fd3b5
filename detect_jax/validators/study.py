"""A validator against labels, and what invalid inputs do to the metrics that guide testing.

Zhang et al. (2024), Enhancing Valid Test Input Generation with Distribution Awareness for Deep
Neural Networks.
"""

from typing import Any

import numpy as np
from scipy import stats

from detect_jax.core.tasks import Task
from detect_jax.metrics import coverage, surprise
from detect_jax.metrics.uncertainty import class_probabilities, deep_gini
from detect_jax.systems.system import System
from detect_jax.validators.dropout import dropout_variation, has_dropout

ADEQUACY = {name.lower(): name for name in ("NC", "KMNC", "LSA", "DSA")}
ADEQUACY |= {"deep_gini": "DeepGini", "mc_dropout": "MC-Dropout"}
_ACTIVE, _SECTIONS = 0.25, 100


def auroc(normal: np.ndarray, anomalous: np.ndarray) -> float:
    """The chance that an anomalous image scores higher than a normal one; a tie counts half."""
    ranks = stats.rankdata(np.nan_to_num(np.concatenate([anomalous, normal]), nan=np.inf))
    count = len(anomalous)
    return float((ranks[:count].sum() - count * (count + 1) / 2) / (count * len(normal)))


def confusion_rates(labelled_valid: np.ndarray, accepted: np.ndarray) -> dict[str, float]:
    """Each cell as a share of all labelled images, as published. Valid is the positive class."""
    cells = {
        "true_positive": labelled_valid & accepted,
        "false_positive": ~labelled_valid & accepted,
        "false_negative": labelled_valid & ~accepted,
        "true_negative": ~labelled_valid & ~accepted,
        "accuracy": labelled_valid == accepted,
    }
    return {name: float(cell.mean()) for name, cell in cells.items()}


def adequacy(
    system: System, task: Task, training: np.ndarray | None, groups: dict[str, np.ndarray]
) -> dict[str, dict[str, Any]]:
    """The metrics of each group of images. One that the model or the data do not allow is None.

    Coverage grows with the number of images, so it is taken on equally many of each group.
    """
    groups = {name: images for name, images in groups.items() if len(images)}
    common = min(map(len, groups.values()), default=0)
    known = None
    if training is not None and system.has_activations:
        known = (system.activations(training), task.predict(system(training)))
    results = {}
    for name, images in groups.items():
        values, found = system(images), dict.fromkeys(ADEQUACY)
        if system.has_activations:
            layers = system.activations(images)
            found |= _of_neurons(task, layers, task.predict(values), known, common)
        if task.classifies:
            found["deep_gini"] = _middle(deep_gini(class_probabilities(task, values)), np.mean)
        if has_dropout(system):
            found["mc_dropout"] = _middle(dropout_variation(system, task, images), np.mean)
        results[name] = {"images": len(images), "images_for_coverage": common, **found}
    return results


def _of_neurons(
    task: Task,
    layers: dict[str, np.ndarray],
    predictions: np.ndarray,
    known: tuple[dict[str, np.ndarray], np.ndarray] | None,
    common: int,
) -> dict[str, Any]:
    active = coverage.active_neurons(layers.values(), _ACTIVE)
    found: dict[str, Any] = {"nc": coverage.neuron_coverage(active[:common])}
    if known is None:
        return found
    seen, now = (np.concatenate(list(each.values()), axis=1) for each in (known[0], layers))
    sections = coverage.sections_hit(now[:common], seen.min(axis=0), seen.max(axis=0), _SECTIONS)
    found["kmnc"] = coverage.section_coverage(sections, _SECTIONS)
    before, after = known[0]["features"], layers["features"]
    classes = (known[1], predictions) if task.classifies else (None, None)
    scores = {"lsa": surprise.likelihood_surprise(before, classes[0], after, classes[1])}
    if task.classifies and len(np.unique(known[1])) > 1:
        scores["dsa"] = surprise.distance_surprise(before, known[1], after, predictions)
    # One wild input can have a million times the usual surprise, and would rule a mean.
    return found | {name: _middle(each, np.median) for name, each in scores.items()}


def _middle(values: np.ndarray, average: Any) -> float | None:
    finite = values[np.isfinite(values)]
    return float(average(finite)) if len(finite) else None
