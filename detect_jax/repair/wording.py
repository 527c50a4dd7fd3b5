"""What a repair came to, in plain words. The report and the terminal both open with it."""

from typing import Any

import numpy as np

from detect_jax.auditing.collecting import collect, more_wanted
from detect_jax.core.words import some_of
from detect_jax.report.html import counted

Summary = dict[str, Any]
_LAYERS = {"head": "the head", "late": "the last quarter of the layers", "all": "all layers"}
_DATA = {
    "groups": "balanced groups",
    "mixed": "balanced photos and counterfactuals",
    "unchanged": "the unchanged photos",
}
_STILL_FAR = 0.25  # between ordinary accuracy and the score
_FEW = 10  # test photos in a group


def recipe(name: str) -> str:
    layers, data = name.split("-")
    return f"{_LAYERS[layers]}, on {_DATA[data]}"


def finding(summary: Summary, config: dict[str, Any]) -> list[str]:
    """A headline and its details."""
    told = {"nothing": _nothing, "repair_set": _repair_set, "own_recipe": _own_recipe}
    return [*told.get(summary["outcome"], _chosen)(summary, config), *_retested(summary)]


def tested_on(summary: Summary) -> str:
    control = " The control had the same training on the unchanged photos." * ("control" in summary)
    return (
        "On images that were neither trained on here nor used to choose, with 95% intervals. "
        f"'After' is the written file, loaded afresh.{control}"
    )


def _nothing(summary: Summary, config: dict[str, Any]) -> list[str]:
    found = summary["found"]
    lines = ["The run found no shortcut, so there is nothing to repair."]
    lines += [f"Its finding was: {found['headline']}"] * bool(found["headline"])
    if found["level"] != "sound":
        lines.append("That does not clear the model. The run's report says what would settle it.")
    if summary["repair_set"]:
        lines.append(
            "Its labelled cases are in repair_set/; configs/paper/repair.py trains on them."
        )
    return lines


def _repair_set(summary: Summary, config: dict[str, Any]) -> list[str]:
    written = summary.get("repair_set") or {"images": sum(summary["cases"].values()), "weighed": 0}
    lines = [
        f"No model was repaired. Exported {counted(written['images'], 'counterfactual')} instead.",
        f"This model cannot be trained here, because {summary.get('reason', 'it is a black box')}.",
        "Mix repair_set/train into its training data, as a quarter of each batch, and test it on "
        "repair_set/test.",
    ]
    if "format" in written:
        lines.append("Each has its photo's labels, in the format of yours.")
    elif written["weighed"]:
        cues = [f"cue_{n} is {x['description']}" for n, x in enumerate(summary["shortcuts"], 1)]
        lines.append(
            f"repair_set/weights.csv weighs {counted(written['weighed'], 'photo')}. Draw those of "
            "its split train in proportion, or multiply their losses by it: then no cue tells "
            f"the label. There, {some_of(cues)}."
        )
    elif not config["data"]["path"]:
        lines.append("With the training photos in data.path, each also gets a weight.")
    return lines


def _own_recipe(summary: Summary, config: dict[str, Any]) -> list[str]:
    before, after = summary["before"], summary["after"]
    gain, loss = (100 * (after[key] - before[key]) for key in ("generated", "original"))
    lines = [
        f"The recipe changes accuracy by {gain:+.1f} points on held-out counterfactuals, and by "
        f"{loss:+.1f} on original images.",
        f"It trained on {counted(summary['cases']['training'], 'counterfactual')}, and kept epoch "
        f"{summary['best_epoch']} of {len(summary['history'])}. share=0 gives a control.",
    ]
    if gain < 50 * (1 - before["generated"]):
        lines.append(
            "Most errors remain. Without the share and training keys, a recipe is chosen for you."
        )
    return lines


def _chosen(summary: Summary, config: dict[str, Any]) -> list[str]:
    before, control, after = (summary[side] for side in ("before", "control", "after"))
    gain, low, high = (100 * each for each in summary["gains"]["control"])
    figures = (
        f"The chosen recipe trained {recipe(summary['recipe'])}. On the test its worst-group score "
        f"is {after['score']:.0%}, against {before['score']:.0%} before and {control['score']:.0%} "
        f"for the control ({gain:+.1f} points; 95% interval {low:+.1f} to {high:+.1f}). Ordinary "
        f"accuracy goes from {before['original']:.1%} to {after['original']:.1%}."
    )
    tried = summary["recipes"][:-1]
    if summary["model"]:
        names = some_of([each["description"] for each in summary["shortcuts"]], 2)
        does = f"relies less on {names}" if names else "does better on held-out cases"
        far_behind = after["score"] < after["original"] - _STILL_FAR
        but = ", but its worst group is still far behind" * far_behind
        lines = [f"The repaired model {does}{but}.", figures]
        if summary["outcome"] == "unproven":
            known, doubted = f"was trained against {names or 'its shortcut'}", "a gain"
            if summary["unbeaten"] == ["control"]:
                known, doubted = does, "that it beats more training alone"
            lines[0] = (
                f"The model {known}, but these test photos cannot show {doubted}. Give unseen ones "
                "with many counter-examples in test.path."
            )
        elif low <= 0:
            lines.append("The gain is beyond chance only on the counterfactuals.")
        if summary["strength"] < 1:
            lines.append(
                f"To keep within the limits, it went only {summary['strength']:.0%} of the way."
            )
    elif all(each["refused"] for each in tried):
        lines = ["No recipe kept within the limits, so no model is offered as repaired.", figures]
    else:
        rival = "the control" if "control" in summary["unbeaten"] else "the model as it was"
        lines = [
            f"Nothing beat {rival}, so no model is offered as repaired.",
            figures,
            "Add photos in which cue and label disagree, or try more steps or other layers.",
        ]
    if (top := max(tried, key=lambda each: each["score"]))["refused"] == "accuracy":
        lines.append(
            f"One recipe scores {top['score']:.0%} in validation, but leaves the model only "
            f"{top['accuracy']:.0%} accurate there. To take it, raise max_loss and run this again."
        )
    return [*lines, *_left(summary), *_cautions(summary, config)]


def _left(summary: Summary) -> list[str]:
    """For each cue, how far its counter-examples still lag, and which photos would help."""
    lines, side = [], "after" if summary["model"] else "before"
    for place, shortcut in enumerate(summary["shortcuts"]):
        groups = shortcut["groups"]
        tallies = np.array([x["real"] for x in summary[side]["groups"][4 * place : 4 * place + 4]])
        rare, usual = sorted(([0, 3], [1, 2]), key=lambda at: sum(groups[x]["photos"] for x in at))
        (right, count), others = tallies[rare].sum(axis=0), tallies[usual].sum(axis=0)
        if count >= _FEW and others[1]:
            lines.append(
                f"Where the label disagrees with {shortcut['description']}, the model is right on "
                f"{right} of {count} real test photos, and on {others[0] / others[1]:.0%} of the "
                "rest."
            )
        kinds = [
            (groups[x], more_wanted(groups[x ^ 1]["photos"], groups[x]["photos"])) for x in rare
        ]
        lines += collect([(x["label"], x["cue"], x["photos"], more) for x, more in kinds])
    return lines


def _cautions(summary: Summary, config: dict[str, Any]) -> list[str]:
    lines, shortcuts = [], summary["shortcuts"]
    for shortcut in shortcuts:
        if empty := [f"{x['label']} ({x['cue']})" for x in shortcut["groups"] if not x["photos"]]:
            lines.append(
                f"For {shortcut['description']}, no training photo shows {some_of(empty)}. The "
                "repair relies on edits there."
            )
    if not config["data"]["path"]:
        lines.append(
            "It learned from generated images alone, which the model itself labelled. The test's "
            "images were chosen to trouble it: check it on real photos, in test.path."
            if not config["test"]["path"]
            else "It learned from generated images alone, which the model itself labelled."
        )
    elif not shortcuts:
        edits = "the generator's edits" if summary.get("drawn") else "the suite's cases"
        lines.append(f"No cue could be measured in the photos, so this rests on {edits} alone.")
    elif (fewest := min(each["real"][1] for each in summary["after"]["groups"])) < _FEW:
        has_edits = any(each["edited"][1] for each in summary["after"]["groups"])
        rests = (
            "rests on edits. They overstate a gain, since the repair trained on edits of the same "
            "kind"
            if has_edits
            else "is rough"
        )
        lines.append(
            f"The smallest group has {counted(fewest, 'real test photo')}, so the score {rests}."
        )
    if shortcuts and summary["unmeasured"]:
        only = (
            "Only the suite's cases stand for"
            if summary["cases"]["training"]
            else "Nothing was done about"
        )
        lines.append(
            f"{only} what the photos were not sorted by: {some_of(summary['unmeasured'])}."
        )
    if config["data"]["path"] and not config["test"]["path"]:
        lines.append(
            "The test photos are a part of data.path. If the model was trained on them, it looks "
            "better before than it is: give unseen ones in test.path."
        )
    if (changed := summary["others_changed"]) is not None:
        lines.append(f"Of the other attributes' answers on the test photos, {changed:.1%} changed.")
    return lines


def _retested(summary: Summary) -> list[str]:
    if skipped := summary.get("retest_skipped"):
        return [f"DETECT was not run again. {skipped}"]
    headline = (summary.get("retest") or {}).get("after", {}).get("headline")
    return [f"A new audit now says: {headline}"] if headline else []
