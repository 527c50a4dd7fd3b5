"""The models of a sweep against the features that any of them may rely on."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from detect_jax.auditing.candidate import sides_of
from detect_jax.auditing.record import GENERATOR, REGIONS, Record, Row
from detect_jax.auditing.stored import open_record
from detect_jax.core.store import RunStore
from detect_jax.report.html import new_figure, saved_figure
from detect_jax.suite.schema import column

_FEWEST = 5  # photos that make a group
_PLOTTED = 8


def feature_table(runs: Sequence[RunStore], models: Sequence[str]) -> dict[str, Any]:
    """Of runs that differ only in their model. Each feature has a cell for each of them."""
    records, features = list(map(open_record, runs)), []
    known = set[Hashable]()
    for verdict, (place, record) in itertools.product(("spurious", "unknown"), enumerate(records)):
        for number, lead in enumerate(record.features):
            if lead["verdict"] == verdict and not (keys := _keys(lead)) & known:
                known |= keys
                worst = _worst_groups(runs, record, place, number)
                cells = [
                    _cell(each, keys) | {"worst_group": x}
                    for each, x in zip(records, worst, strict=True)
                ]
                features.append({"description": lead["description"], "cells": cells})
    doubts = [
        [(x["verdict"] == "spurious", x["effect"] or 0) for x in each.features if _is_open(x)]
        for each in records
    ]
    least = min(range(len(runs)), key=lambda place: max(doubts[place], default=(False, -np.inf)))
    return {"models": list(models), "features": features, "leans_least": least}


def as_rows(table: dict[str, Any]) -> list[Row]:
    return [
        {"model": model, "feature": feature["description"], **cell}
        for feature in table["features"]
        for model, cell in zip(table["models"], feature["cells"], strict=True)
    ]


def as_text(table: dict[str, Any]) -> list[list[str]]:
    """A row for each model, under a header."""

    def said(cell: Row) -> str:
        effect = "not found" if cell["effect"] is None else f"{cell['effect']:.0%}"
        verdict = {"spurious": " shortcut", "unknown": " open"}.get(cell["verdict"], "")
        worst = "" if cell["worst_group"] is None else f", worst group {cell['worst_group']:.0%}"
        return effect + verdict + worst

    features = table["features"]
    return [["Model", *(each["description"] for each in features)]] + [
        [model, *(said(each["cells"][place]) for each in features)]
        for place, model in enumerate(table["models"])
    ]


def plot(store: RunStore, name: str, table: dict[str, Any]) -> str:
    """In the grid's order, which for checkpoints shows when a shortcut came in."""
    figure, places = new_figure(9, 4), np.arange(len(table["models"]))
    panel = figure.subplots()
    for number, feature in enumerate(table["features"][:_PLOTTED]):
        value, low, high = (
            np.array([cell[key] for cell in feature["cells"]], float)
            for key in ("effect", "low", "high")
        )
        at, is_missing = places + 0.03 * number, np.isnan(value)
        errors, colour = np.nan_to_num([value - low, high - value]).clip(0), f"C{number}"
        label = f" {feature['description']}"  # matplotlib hides one that begins with "_"
        panel.errorbar(at, np.nan_to_num(value), errors, color=colour, capsize=3, label=label)
        panel.plot(at, value, "o", at[is_missing], 0 * at[is_missing], "x", color=colour)
    step = -(-len(places) // 25)
    panel.set_xticks(places[::step], table["models"][::step], rotation=30, ha="right")
    panel.axhline(0, color="grey", linewidth=0.8)
    panel.yaxis.set_major_formatter("{x:.0%}")
    panel.set_ylabel("Effect, as a share of the\ngap between the classes")
    figure.legend(loc="outside right upper")
    return saved_figure(store, name, figure)


def _is_open(feature: Row) -> bool:
    return feature["verdict"] in ("spurious", "unknown")


def _keys(feature: Row) -> set[Hashable]:
    """Regions are numbered anew for each model, so only their names match."""
    source, name = feature["source"], feature["description"]
    keys: set[Hashable] = (
        {name} if feature["named_by"] != "pixels" or source == GENERATOR else set()
    )
    return keys | {(source, each) for each in feature["channels"] if source != REGIONS}


def _cell(record: Record, keys: set[Hashable]) -> Row:
    """The record's order puts the worst verdict first."""
    if not (found := next((x for x in record.features if _keys(x) & keys), None)):
        return dict.fromkeys(("verdict", "effect", "low", "high"))
    interval = found["edited"] or found["observed"] or {}
    bounds = {key: interval.get(key) for key in ("low", "high")}
    return {"verdict": found["verdict"], "effect": found["effect"], **bounds}


def _worst_groups(
    runs: Sequence[RunStore], record: Record, place: int, number: int
) -> list[float | None]:
    """Each model's lowest accuracy by class and cue, as the run at `place` scored the cue."""
    if not (record.task.classifies and record.features[number]["groups"]):
        return [None] * len(runs)
    seen = runs[place].read_table("image_scores")
    side_of = dict(
        zip(column(seen, "name"), sides_of(column(seen, f"feature_{number}")), strict=True)
    )

    def worst(run: RunStore) -> float | None:
        table = run.read_table("image_scores")
        labels, sides = (
            column(table, "label"),
            np.array([side_of.get(x, 0) for x in column(table, "name")]),
        )
        right = record.task.agrees(column(table, "prediction"), labels)
        groups = ((labels == x) & (sides == side) for x in np.unique(labels) for side in (-1, 1))
        return min((float(right[x].mean()) for x in groups if x.sum() >= _FEWEST), default=None)

    return list(map(worst, runs))
