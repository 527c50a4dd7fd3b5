"""The report's first screen, and its chart of all that was tested, from the stored record."""

from typing import NamedTuple

from detect_jax.auditing import collecting
from detect_jax.auditing.finding import reason, share
from detect_jax.auditing.record import GENERATED, Record, Row

LEVELS = {
    "shortcut": "Shortcut found",
    "sound": "No shortcut found",
    "unsure": "Not settled",
    "unjudged": "No verdict",
}
_FEW = 10  # photos, which get a count and no percentage
_AXIS = (-0.25, 0.5, 1.5)  # of the gap: the least, and between which the greatest lies


class Picture(NamedTuple):
    path: str
    caption: str
    answer: str


class Cost(NamedTuple):
    """A row of accuracies. Each cell has its figure, and what its photos show."""

    photos: str
    cells: list[tuple[str, str]]  # with the cue for the label, and against it


class Bar(NamedTuple):
    """An effect, with its places in percent of the chart's width."""

    kind: str
    text: str
    value: float
    low: float
    high: float
    threshold: float


class Chart(NamedTuple):
    rows: list[tuple[Row, list[Bar]]]
    ticks: list[tuple[float, str]]


def lead_of(run: Record) -> Row | None:
    """The feature that the headline is about."""
    is_named = run.searched or run.summary["finding"]["level"] == "shortcut"
    return run.lead if is_named else None


def pictures_of(run: Record, feature: Row) -> list[Picture]:
    describe = run.task.describe
    if drawn := feature["overlays"] or feature["frames"]:
        captions = (first_caption(feature), edit_caption(feature))
        return [
            Picture(drawn[end], caption, describe(feature["frame_predictions"][end]))
            for end, caption in zip((0, -1), captions, strict=True)
        ]
    return [each for pair in feature["pairs"][:1] for each in pair_of(run, feature, pair)]


def first_caption(feature: Row) -> str:
    return "As generated" if feature["source"] in GENERATED else "As it is"


def edit_caption(feature: Row) -> str:
    return f"Edited: {shows}" if (shows := feature.get("edit_shows")) else "Edited"


def pair_of(run: Record, feature: Row, pair: list[Row]) -> list[Picture]:
    """Two real photos of one class: the first with the cue for its label, the second against."""
    is_favoured, describe = pair[0]["favoured"], run.task.describe
    cues = {x["agrees"]: x["cue"] for x in feature["groups"] if x["favoured"] == is_favoured}
    return [
        Picture(
            photo["image"],
            f"Labelled {describe(photo['label'])}: {cues[agrees]}",
            describe(photo["prediction"]),
        )
        for photo, agrees in zip(pair, (True, False), strict=True)
    ]


def costs_of(run: Record, feature: Row) -> list[Cost]:
    groups, rows = feature["groups"], []
    for favoured in (True, False) if groups else ():
        own = sorted(
            (x for x in groups if x["favoured"] == favoured), key=lambda x: not x["agrees"]
        )
        cells = [(_right(x["correct"], x["photos"]), x["cue"]) for x in own]
        rows.append(Cost(collecting.group_class(run, feature, own[0]), cells))
    if feature["correct_agreeing"] is not None:
        counts = (feature["correct_agreeing"], feature["correct_swapped"])
        rows.append(Cost("Edited both ways", [(_right(x, feature["tested"]), "") for x in counts]))
    return rows


def next_step(run: Record) -> str:
    level, lead = run.summary["finding"]["level"], lead_of(run)
    if level == "shortcut":
        return "If this should not matter to the task, repair the model. If it should, mark it so."
    if level == "sound":
        return "Keep this run, and replay later models on it."
    if level == "unjudged":
        return "Run it again with labelled photos or a judge."
    if lead:
        return reason(run, lead)
    return run.searched["missing"][0] if run.searched else "Run it again with labelled photos."


def chart_of(run: Record) -> Chart:
    assert run.searched is not None
    lines = [x for each in run.features for x in (each["edited"], each["observed"]) if x]
    least, most = _AXIS[0], min(max([_AXIS[1], *(x["high"] for x in lines)]), _AXIS[2])

    def place(effect: float) -> float:
        return round(100 * (min(max(effect, least), most) - least) / (most - least), 1)

    def bars(feature: Row) -> list[Bar]:
        assert run.searched is not None
        kinds = (
            ("edited", feature["edited"], run.searched["threshold"]),
            ("in real photos", feature["observed"], feature["observed_threshold"]),
        )
        return [
            Bar(kind, share(x), *map(place, (x["value"], x["low"], x["high"], threshold or 0)))
            for kind, x, threshold in kinds
            if x
        ]

    steps = (0, 0.5, 1) if most > 1 else (0, 0.25, 0.5, 0.75)
    ticks = [(place(each), f"{each:.0%}") for each in steps if each < most]
    return Chart([(each, bars(each)) for each in run.features], ticks)


def _right(correct: int, count: int) -> str:
    if count < _FEW:
        return f"{correct} of {count}" if count else "no photos"
    return f"{correct / count:.0%} of {count:,}"
