"""A validator's report: whom it accepts, how it agrees with labels, and the adequacy metrics."""

from pathlib import PurePath

import numpy as np

from detect_jax.core.store import RunStore
from detect_jax.core.words import listed
from detect_jax.data import png
from detect_jax.report.html import counted, new_figure, saved_figure
from detect_jax.report.outline import Section, shown, write_outline
from detect_jax.validators.fitting import METHODS
from detect_jax.validators.study import ADEQUACY


def validate_finding(store: RunStore) -> list[str]:
    summary = store.read_json("summary.json")
    name = METHODS[store.manifest()["resolved"]["validator"]].TITLE
    sets, titles = summary["sets"], _titles(store)
    lines = [
        f"{name} accepts {sets[key]['accepted']:.1%} of {counted(sets[key]['images'], 'image')} "
        f"of {titles[key]}"
        + ("." if sets[key]["auroc"] is None else f"; AUROC {sets[key]['auroc']:.3f}.")
        for key in sorted(sets, key=lambda key: key != "inputs")
    ] or [f"{name} is fitted."]
    if summary["confusion"]:
        lines.append(f"It agrees with {summary['confusion']['accuracy']:.1%} of the given labels.")
    if (store.path / "validator").is_dir():
        lines.append("To use it again, set validator.path to this run's folder `validator`.")
    return lines


def write_validate_page(store: RunStore) -> None:
    summary, titles, sections = store.read_json("summary.json"), _titles(store), []
    if sets := summary["sets"]:
        table = [["Set", "Images", "Accepted", "AUROC against the real images"]] + [
            [titles[key], f"{row['images']:,}", f"{row['accepted']:.1%}", shown(row["auroc"])]
            for key, row in sets.items()
        ]
        text = "An image is accepted if its score lies left of the threshold."
        figure = _distributions(store, summary["threshold"], titles)
        sections.append(Section("Scores", text, table, [figure]))
    if "inputs" in sets:
        text = "Evenly spread over each verdict, from the lowest score to the highest."
        figure = _samples(store, sets["inputs"]["accepted"])
        sections.append(Section("Inputs", text, figures=[figure]))
    if rates := summary["confusion"]:
        cells = [f"{rates[key]:.1%}" for key in rates]
        table = [
            ["", "Accepted", "Rejected"],
            ["Labelled valid", cells[0], cells[2]],
            ["Labelled invalid", cells[1], cells[3]],
        ]
        text = "Shares of all labelled images."
        sections.append(Section("Against the given labels", text, table))
    if groups := summary["adequacy"]:
        table = [["Inputs", "Images", *ADEQUACY.values()]] + [
            [name, f"{row['images']:,}", *(shown(row[metric]) for metric in ADEQUACY)]
            for name, row in groups.items()
        ]
        text = (
            f"Valid is what {'the given labels say' if rates else 'the validator says'}. Coverage "
            "is taken on equally many images of each group. Surprise is a median, and "
            "uncertainty a mean."
        )
        sections.append(Section("Test adequacy", text, table))
    write_outline(store, "Input validation", validate_finding(store), sections)


def _titles(store: RunStore) -> dict[str, str]:
    outliers = listed(store.manifest()["config"]["outliers"])
    named = {f"outliers {i + 1}": "/".join(PurePath(p).parts[-2:]) for i, p in enumerate(outliers)}
    return {"real": "the real data", "noise": "uniform noise", "inputs": "the inputs", **named}


def _distributions(store: RunStore, threshold: float, titles: dict[str, str]) -> str:
    table, figure = store.read_table("scores"), new_figure(9.5, 3.4)
    names, scores, axes = table["set"].to_numpy(), table["score"].to_numpy(), figure.subplots()
    for name in dict.fromkeys(names):
        axes.ecdf(np.nan_to_num(scores[names == name]), label=titles.get(name, name))
    axes.axvline(threshold, color="grey", linestyle="--", label="threshold")
    if (scores > 0).all():
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    axes.set(xlabel="Score", ylabel="Share of images below it")
    figure.legend(loc="outside right upper", frameon=False)
    return saved_figure(store, "scores", figure)


def _samples(store: RunStore, accepted: float) -> str:
    names = ["accepted"] * (accepted > 0) + ["rejected"] * (accepted < 1)
    figure = new_figure(9.5, 1.2 * len(names))
    for axes, name in zip(figure.subplots(len(names), squeeze=False)[:, 0], names, strict=True):
        strip = png.read(store.path / f"samples/{name}.png")
        axes.imshow(strip.squeeze(), cmap="gray", vmin=0, vmax=1)
        axes.set(title=name.capitalize(), xticks=[], yticks=[])
    return saved_figure(store, "inputs", figure)
