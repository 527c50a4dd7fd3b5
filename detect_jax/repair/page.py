"""A repair's report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.metrics.proportion import share_with_interval
from detect_jax.repair import wording
from detect_jax.repair.examples import Chunk, Kind, joined
from detect_jax.repair.scoring import KINDS
from detect_jax.report import outline
from detect_jax.report.html import counted
from detect_jax.report.outline import Section
from detect_jax.report.pictures import Pictures
from detect_jax.report.terminal import aligned

Summary = dict[str, Any]
_EXAMPLES, _SHOWN, _SIDE = "figures/edits.png", 8, 120
_REFUSALS = {
    "accuracy": "loses too much accuracy",
    "shortcut": "strengthens a shortcut",
    "attributes": "changes other attributes",
}


def write_examples(store: RunStore, chunks: Sequence[Chunk]) -> None:
    """Some test images, each above its counterfactual."""
    examples, images = joined(x for x, _ in chunks), [each for _, x in chunks for each in x]
    pairs = max(examples.pairs(Kind.EDITED), examples.pairs(Kind.SWAPPED), key=len)
    if len(pairs):
        shown = pairs[np.linspace(0, len(pairs) - 1, _SHOWN).astype(int)]
        sheet = np.vstack([np.hstack([images[row] for row in rows]) for rows in shown.T[::-1]])
        times = max(_SIDE // images[0].shape[1], 1)
        store.write_bytes(_EXAMPLES, png.encode(sheet.repeat(times, 0).repeat(times, 1) / 255))


def write_repair_page(store: RunStore) -> None:
    summary = store.read_json("summary.json")
    sections = (
        [Section("Before and after", wording.tested_on(summary), table)]
        if (table := _results(summary))
        else []
    )
    if "recipes" in summary:
        sections += [_groups(summary, place) for place in range(len(summary["shortcuts"]))]
        if (store.path / _EXAMPLES).exists():
            text = "Test images above, and below the same with cues swapped. Each keeps its label."
            picture = Pictures(store).show(_EXAMPLES, _SHOWN * _SIDE)
            sections.append(Section("Counterfactuals", text, figures=[picture]))
        sections.append(_recipes(summary))
    if summary.get("retest"):
        sections.append(_retest(summary["retest"]))
    outline.write_outline(store, "Repair", _finding(store), sections)


def closing_lines(store: RunStore) -> list[str]:
    summary = store.read_json("summary.json")
    *lines, report = outline.closing_lines(store, _finding(store))
    table = ["", *aligned(rows), ""] if (rows := _results(summary)) else []
    made = {"Model": summary["model"], "Repair set": summary.get("repair_set") and "repair_set"}
    return [*lines, *table, *(f"{x}: {store.path / made[x]}" for x in made if made[x]), report]


def _finding(store: RunStore) -> list[str]:
    return wording.finding(store.read_json("summary.json"), store.manifest()["config"])


def _share(tally: Sequence[int] | None) -> str:
    found = share_with_interval(*tally) if tally else None
    return "{:.1%} ({:.0%} to {:.0%})".format(*found) if found else "-"


def _sides(summary: Summary) -> list[str]:
    return [side for side in ("before", "control", "after") if side in summary]


def _results(summary: Summary) -> list[list[str]]:
    if not (sides := _sides(summary)):
        return []
    rows = [["Accuracy on", *sides]]
    for key, count, noun in (
        ("original", summary["test_images"], "test photo"),
        ("generated", summary["cases"]["test"], "held-out case"),
    ):
        if count:
            tallies = ((round(summary[side][key] * count), count) for side in sides)
            rows.append([counted(count, noun), *map(_share, tallies)])
    if summary.get("shortcuts"):
        rows.append(["Their worst group", *(_share(summary[x]["worst_group"]) for x in sides)])
        rows.append(
            ["The worst edited group", *(_share(summary[x]["worst_edited"]) for x in sides)]
        )
    return rows


def _groups(summary: Summary, place: int) -> Section:
    shortcut, sides = summary["shortcuts"][place], _sides(summary)
    rows: list[list[Any]] = [["Label", "Cue", "Training photos", "Test images", *sides]]
    for kind in KINDS:
        for number, group in enumerate(shortcut["groups"], 4 * place):
            tallies = [summary[side]["groups"][number][kind] for side in sides]
            trained_on = f"{group['photos']:,}" if kind == "real" else ""
            about = [group["label"], group["cue"], trained_on, f"{tallies[0][1]:,} {kind}"]
            rows += [[*about, *map(_share, tallies)]] * (kind == "real" or tallies[0][1] > 0)
    text = "The cue was measured in each photo, so the groups are model-labelled."
    return Section(f"By group: {shortcut['description']}", text, rows)


def _recipes(summary: Summary) -> Section:
    rows = [["Recipe", "Steps", "Strength", "Accuracy", "Score", ""]]
    for each in summary["recipes"]:
        name, is_control = f"{each['layers']}-{each['data']}", each["data"] == "unchanged"
        remark = _REFUSALS.get(each["refused"], "chosen" if name == summary["recipe"] else "")
        figures = [f"{each['strength']:.0%}", f"{each['accuracy']:.1%}", f"{each['score']:.1%}"]
        rows.append(
            [wording.recipe(name), each["steps"], *figures, "control" if is_control else remark]
        )
    text = (
        f"On {counted(summary['photos']['validation'], 'validation photo')} and their "
        "counterfactuals. The score is the accuracy of the worst group, of real, edited and "
        "mirrored photos together, on average over the shortcuts. The deepest recipe that no other "
        "clearly beats is chosen. Below full strength, the weights go only part of the way. "
        "Accuracy may fall by "
        f"{100 * summary['max_loss']:.1f} points."
    )
    return Section("Recipes", text, rows)


def _retest(retest: Summary) -> Section:
    rows = [["", "Finding", "Spurious channels", "Full steps that make it wrong", "Report"]]
    for side, run in retest.items():
        rows.append(
            [side, run["headline"], run["spurious"], run["errors"], f"{run['workdir']}/report.html"]
        )
    return Section("DETECT again", "Both models, on seeds that the suite did not use.", rows)
