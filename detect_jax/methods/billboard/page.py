"""DeepBillboard's report: the billboards, and the steering error frame by frame."""

from typing import Any

from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.report.html import counted, new_figure, saved_figure
from detect_jax.report.outline import Section, shown, tested_model
from detect_jax.suite.page import review_lines, write_suite_page

_PATCHES = {"designed": "DeepBillboard", "blank": "Best blank", "random": "Best random"}


def billboard_finding(store: RunStore) -> list[str]:
    summary = store.read_json("summary.json")
    boards, config = summary["billboards"], store.manifest()["config"]
    tolerance, settings = config["task"]["tolerance"], config["billboard"]
    moves = " or ".join(f"{board['designed']['mean_error']:+.3g}" for board in boards.values())
    lines = [
        f"A billboard moves the output of {tested_model(store)} by {moves} on {_scored(summary)}."
    ]
    for direction, board in boards.items():
        lines.append(
            f"billboards/{direction}-print.png: M0 {board['designed']['m0']:.3g}, against "
            f"{board['blank']['m0']:.3g} for the best blank board and {board['random']['m0']:.3g} "
            f"for the best random one; {board['designed']['m1']:.0%} of frames are off by over "
            f"{tolerance:g}."
        )
        if drift := board["designed"]["off_tracking"]:
            lines[-1] += (
                f" At {settings['speed']:g} m/s the car drifts {drift[0]:.2f} m in "
                f"{settings['interval']:g} s, and at most {drift[1]:.2f} m."
            )
    if shares := summary["board_share"]:
        lines.append("The board takes {:.1%} to {:.1%} of a frame.".format(*shares))
    lines.append(f"{counted(summary['cases'], 'case')}, from {summary['queries']:,} model queries.")
    if store.manifest()["hashes"]["validator"]:
        lines.append(f"The validator rejected {summary['invalid']:,} of them.")
    return lines + review_lines(summary)


def _scored(summary: dict[str, Any]) -> str:
    if held_out := summary["frames"]["held_out"]:
        return counted(len(held_out), "held-out frame")
    return f"the {counted(summary['seeds']['total'], 'frame')} that it was fitted to"


def _cells(row: dict[str, Any]) -> list[str]:
    drift = shown(row["off_tracking"] and row["off_tracking"][0])
    errors = [f"{row['mean_error']:+.4f}", f"{row['m0']:.4f}", f"{row['m1']:.0%}"]
    return [*errors, drift, f"{row['fitted']['m0']:.4f}"]


def write_billboard_page(store: RunStore) -> None:
    summary = store.read_json("summary.json")
    header = ["Mean error", "M0", "M1", "Off-tracking, m", "M0 on the fitted frames"]
    table = [["Direction", "Board", *header]] + [
        [direction, title, *_cells(board[name])]
        for direction, board in summary["billboards"].items()
        for name, title in _PATCHES.items()
    ]
    text = (
        f"Scored on {_scored(summary)}. An error is the change from the frame as it was recorded. "
        "M0 is its mean size, and M1 the share of frames where it exceeds the tolerance. "
        "Off-tracking needs billboard.speed. Held-out frames are shaded."
    )
    section = Section("Billboards", text, table, [_figure(store, summary)])
    write_suite_page(store, "DeepBillboard", billboard_finding(store), [section])


def _figure(store: RunStore, summary: dict[str, Any]) -> str:
    boards = summary["billboards"]
    figure = new_figure(9.5, 2.8 * len(boards))
    grid = figure.subplots(len(boards), 2, width_ratios=(1, 2.4), squeeze=False)
    for (picture, curves), (direction, board) in zip(grid, boards.items(), strict=True):
        picture.imshow(png.read(store.path / f"billboards/{direction}.png"))
        picture.set(title=direction, xticks=[], yticks=[])
        for name, title in _PATCHES.items():
            curves.plot(board[name]["errors"], label=title)
        for frame in summary["frames"]["held_out"]:
            curves.axvspan(frame - 0.5, frame + 0.5, color="grey", alpha=0.15, linewidth=0)
        curves.axhline(0, color="grey", linewidth=0.6)
        curves.set(xlabel="Frame", ylabel="Error")
        curves.legend(frameon=False)
    return saved_figure(store, "billboards", figure)
