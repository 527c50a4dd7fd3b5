"""SINVAD's report: indecision, confused classes, interpolations and the raw-pixel control."""

from typing import Any

import numpy as np

from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.report.html import counted, new_figure, saved_figure
from detect_jax.report.outline import Section, tested_model, tested_task
from detect_jax.suite.page import suite_finding, write_suite_page

_MOST_CLASSES = 30
_GROUPS = {"real": "Real images", "latent": "Through the VAE", "pixels": "Through raw pixels"}


def sinvad_finding(store: RunStore) -> list[str]:
    summary, details = store.read_json("summary.json"), []
    if variation := summary["dropout_variation"]:
        details.append(
            f"Under dropout, the model's answer varies by {variation['generated']:.3f} on them, "
            f"and by {variation['real']:.3f} on {counted(variation['real_images'], 'real image')}."
        )
    if (control := summary["pixel_control"]) and (placed := control["placement"]):
        details.append(
            f"Of the cases of {counted(placed['latent']['images'], 'seed')}, the model's last "
            f"hidden layer has {placed['latent']['outliers_in_layer']} as outliers, and "
            f"{placed['pixels']['outliers_in_layer']} when raw pixels are searched instead."
        )
    lines = suite_finding(store, "SINVAD", details)
    if (miss := summary["surprise_error"]) is not None:
        lines[0] = (
            f"SINVAD came within a median of {miss:.3g} of the surprise wanted of "
            f"{tested_model(store)}, and changed its answer on {summary['flipped']:,} seeds."
        )
    return lines


def write_sinvad_page(store: RunStore) -> None:
    summary, sections = store.read_json("summary.json"), []
    if summary["confusion"] and summary["cases"]:
        text = "How often each class became each other one. Dark cells are the weak spots."
        sections.append(Section("Confused classes", text, figures=[_heat_maps(store, summary)]))
    if paths := summary["interpolations"]:
        text = (
            "From one seed to another through pixels (above) and through the VAE's latent space "
            "(below), with the model's answers."
        )
        sections.append(Section("Interpolation", text, figures=[_paths(store, paths)]))
    if control := summary["pixel_control"]:
        sections.append(_control(store, control))
    write_suite_page(store, "SINVAD", sinvad_finding(store), sections)


def _control(store: RunStore, control: dict[str, Any]) -> Section:
    text = (
        f"The same search over raw pixels met its goal on {control['reached']} of "
        f"{counted(control['seeds'], 'seed')}."
    )
    figure = new_figure(9.5, 2.8)
    axes, sheet = figure.subplots(), png.read(store.path / control["image"])
    axes.imshow(sheet.squeeze(), cmap="gray", vmin=0, vmax=1)
    axes.set_yticks((np.arange(3) + 0.5) * len(sheet) / 3, ["Seed", "VAE", "Raw pixels"])
    axes.set_xticks([])
    figures, table = [saved_figure(store, "control", figure)], []
    if placed := control["placement"]:
        text += (
            " An outlier is farther from every training image than 95% of real images are: in the "
            "last hidden layer, or in the plane of its first two principal components."
        )
        keys = ("images", "outliers_in_layer", "outliers_in_plane")
        table = [["", "Images", "Outliers in the layer", "In the plane"]]
        table += [[title, *(placed[name][key] for key in keys)] for name, title in _GROUPS.items()]
        figures.append(_plane(store, placed))
    return Section("Against raw pixels", text, table, figures)


def _plane(store: RunStore, placed: dict[str, Any]) -> str:
    figure = new_figure(7, 4.5)
    axes = figure.subplots()
    for name, title in _GROUPS.items():
        # A layer of one neuron has one component.
        x, y = np.array(placed[name]["points"])[:, [0, -1]].T
        style = {"s": 6, "color": "lightgrey"} if name == "real" else {"s": 22}
        axes.scatter(x, y, label=title, **style)
    axes.set(xlabel="First principal component", ylabel="Second")
    axes.legend(frameon=False)
    return saved_figure(store, "activations", figure)


def _heat_maps(store: RunStore, summary: dict[str, Any]) -> str:
    titles = {"real": "Real images: errors", "generated": "SINVAD's images"}
    counts = {name: np.reshape(summary["confusion"][name], (-1, 3)) for name in titles}
    both = np.concatenate(list(counts.values())).astype(int)
    involved = np.bincount(
        both[:, :2].ravel(), np.repeat(both[:, 2] * (both[:, 0] != both[:, 1]) + 1e-6, 2)
    )
    classes = np.sort(np.argsort(-involved)[: min(np.count_nonzero(involved), _MOST_CLASSES)])
    names = list(map(tested_task(store).describe, classes))
    place = {c: i for i, c in enumerate(classes)}
    figure = new_figure(9.5, 4.2)
    for axes, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        grid = np.zeros((len(classes), len(classes)))
        for before, after, count in counts[name]:
            if before != after and before in place and after in place:
                grid[place[before], place[after]] = count
        figure.colorbar(axes.imshow(grid, cmap="Oranges", vmin=0, vmax=max(grid.max(), 1)), ax=axes)
        axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2))
        axes.set_yticks(range(len(names)), names)
        axes.set(title=title, xlabel="Predicted", ylabel="Class of the real image or seed")
    return saved_figure(store, "confusion", figure)


def _paths(store: RunStore, paths: list[dict[str, Any]]) -> str:
    figure, describe = new_figure(7, 2.1 * len(paths)), tested_task(store).describe
    for axes, path in zip(figure.subplots(len(paths), squeeze=False)[:, 0], paths, strict=True):
        image, steps = png.read(store.path / path["image"]), len(path["pixel"])
        axes.imshow(image.squeeze(), cmap="gray", vmin=0, vmax=1)
        centres = (np.arange(steps) + 0.5) * image.shape[1] / steps
        axes.set_xticks(centres, [describe(each)[:10] for each in path["latent"]], size=8)
        above = axes.secondary_xaxis("top")
        above.set_xticks(centres, [describe(each)[:10] for each in path["pixel"]], size=8)
        axes.set_yticks([])
    return saved_figure(store, "interpolations", figure)
