"""What a run found, in plain words, from its record. The report and the terminal open with it."""

import re
from typing import Any, NamedTuple

from detect_jax.auditing import paper_finding, rules
from detect_jax.auditing.answers import answer
from detect_jax.auditing.cautions import cautions
from detect_jax.auditing.collecting import advice
from detect_jax.auditing.record import GENERATED, VERDICTS, Record, Row
from detect_jax.metrics.proportion import share_with_interval
from detect_jax.report.html import counted

VERDICT_WORDS = dict(zip(VERDICTS, VERDICTS, strict=True)) | {"unknown": "open"}
_CLASSES_NAMED = 4
_PLURAL = re.compile(r"(?!an? |the )[^,]*?[^s\W]s( behind it)?(,|$)")


class Finding(NamedTuple):
    level: str  # "shortcut", "sound", "unsure" or "unjudged"
    headline: str
    details: list[str]
    cautions: list[str]


def finding_of(run: Record) -> Finding:
    level, headline, details = _audited(run) if run.searched else paper_finding.by_votes(run)
    details += [answer(run, each) for each in run.questions]
    return Finding(level, headline, details + paper_finding.boundary(run), cautions(run))


def _audited(run: Record) -> tuple[str, str, list[str]]:
    assert run.searched is not None
    missing = run.searched["missing"]
    level = rules.level([feature["verdict"] for feature in run.features], missing)
    if spurious := run.features_with("spurious"):
        lead, others = spurious[0], list(map(_also, spurious[1:3]))
        details, name = proof(run, lead), f"{lead['description']}."
        if lead["run_verdict"] != "spurious":
            headline = f"A reviewer marks {lead['description']} as a shortcut."
            return level, headline, [reason(run, lead), *details, *others, *missing]
        if lead["named_by"] == "words" and lead["favours"] is not None:  # it reads as a sentence
            name, *details = details
            name = name[0].lower() + name[1:]
        details += others + advice(run, 0) + missing
        return level, f"The model relies on a shortcut: {name}", details
    if unknown := run.features_with("unknown"):
        details = [*proof(run, unknown[0]), reason(run, unknown[0]), *advice(run, 0), *missing]
        if unknown[0]["relevance"] == "open" and run.searched["names_understood"] is False:
            details.append(
                "The class names did not help to tell what matters. If plain words describe the "
                "classes, give those in task.class_names."
            )
        return level, f"The model may rely on {unknown[0]['description']}.", details
    if missing:
        headline = "No shortcut was found, but there is too little evidence to clear the model."
        return level, headline, [*missing, *what_was_searched(run)]
    limit = "A cue that none of these candidates measures or moves would not be found."
    if run.searched["names_understood"] is None:
        limit += " The photos are too small to be searched for objects and attributes."
    return level, "No shortcut was found in these photos.", [*what_was_searched(run), limit]


def _also(feature: Row) -> str:
    who = "It also relies on" if feature["run_verdict"] == "spurious" else "A reviewer also marks"
    return f"{who} {feature['description']}."


def what_was_searched(run: Record) -> list[str]:
    assert run.searched is not None
    kinds = ", ".join(counted(count, name) for name, count in run.searched["candidates"].items())
    said = [
        f"Searched: {kinds or 'nothing'}. The strongest {run.searched['tested']} were tested on "
        f"other images, against a threshold of {run.searched['threshold']:.0%} of the gap between "
        "the classes."
    ]
    if classes := sorted(run.searched["accuracy"], key=lambda x: x["correct"] / x["photos"]):
        shown = ", ".join(
            f"{x['correct'] / x['photos']:.0%} of {run.task.class_name(x['label'])}"
            for x in classes[:_CLASSES_NAMED]
        )
        rest = ", and no less on the other classes" * (len(classes) > _CLASSES_NAMED)
        is_test = run.summary["dataset"]["has_test_split"]
        where = "the test split" if is_test else "these photos, which it may have been trained on"
        said.append(f"In {where}, the model is right on {shown}{rest}.")
    return said


def proof(run: Record, feature: Row) -> list[str]:
    lines = []
    is_directed = feature["favours"] is not None and feature["reliance"] != "cleared"
    if is_directed and (cause := feature["direction"]):
        leaning = run.task.leaning(feature["favours"])
        verb = "make" if _PLURAL.match(cause) else "makes"
        verb = "may make" if feature["reliance"] == "open" else verb
        lines.append(f"{cause[0].upper()}{cause[1:]} {verb} the model {leaning}.")
    if edited := feature["edited"]:
        kind = "generated image" if feature["source"] in GENERATED else "image"
        lines.append(
            f"Edited in {counted(feature['tested'], kind)}, it moves the model by "
            f"{share(edited)} of the gap between the classes, and flips "
            f"{counted(feature['flipped_seeds'], 'answer')}."
        )
    agree, disagree = (_pooled(feature, agrees) for agrees in (True, False))
    if disagree["photos"] >= rules.FEWEST and (observed := feature["observed"]):
        photos = "mirror images of the photos" if feature["reflected"] else "real photos"
        lines.append(
            f"Among {photos} of one class it makes a difference of {share(observed)}. "
            "The model "
            f"is {accuracy(agree)} accurate on the {agree['photos']:,} where it agrees with the "
            f"label, and {accuracy(disagree)} on the {disagree['photos']:,} where it does not. "
            "It may have been trained on them."
        )
        lines += [] if edited else ["It was only observed, and not edited."]
    elif feature["groups"]:
        lines.append(f"It goes against the label in only {counted(disagree['photos'], 'photo')}.")
    if follows_or_not := feature["votes_relevant"] + feature["votes_irrelevant"]:
        lines.append(
            f"The judge finds it irrelevant in {feature['votes_irrelevant']} of "
            f"{counted(follows_or_not, 'edit')}."
        )
    return lines


def reason(run: Record, feature: Row) -> str:
    """Why it has its verdict, and what would settle it."""
    if feature["verdict"] != feature["run_verdict"]:
        mine, own = (VERDICT_WORDS[feature[key]] for key in ("verdict", "run_verdict"))
        return f"A reviewer's verdict: {mine}. The run's own: {own}."
    edited, threshold = feature["edited"], run.searched and run.searched["threshold"]
    if feature["verdict"] == "unknown" and edited and threshold and edited["high"] < threshold:
        return "Real photos show it, and the edit may fail to draw it. Look at those photos."
    if feature["verdict"] == "unknown" and feature["relevance"] == "irrelevant":
        return (
            "Its effect may lie on either side of the threshold. Add photos where it disagrees "
            "with the label, or raise evidence.swaps."
        )
    return {
        "spurious": "The model relies on it, and the task does not.",
        "relevant": "It belongs to what the task is about, so the model is right to react.",
        "cleared": "Its effect is below the threshold.",
        "unknown": "The evidence does not say whether it matters to the task. Look at its "
        "pictures, and give your verdict in the report.",
    }[feature["verdict"]]


def share(interval: dict[str, float]) -> str:
    value, low, high = (round(100 * interval[key]) for key in ("value", "low", "high"))
    return f"{value}% ({low} to {high})"


def accuracy(group: dict[str, Any]) -> str:
    """With its 95% interval."""
    count = group.get("subjects") or group["photos"]  # one subject's photos count as one
    right = group["correct"] / max(group["photos"], 1)
    if not (found := share_with_interval(round(right * count), count)):
        return "-"
    return f"{right:.0%} ({100 * found[1]:.0f} to {100 * found[2]:.0f})"


def _pooled(feature: Row, agrees: bool) -> dict[str, int]:
    groups = [group for group in feature["groups"] if group["agrees"] == agrees]
    return {key: sum(x.get(key) or 0 for x in groups) for key in ("photos", "subjects", "correct")}
