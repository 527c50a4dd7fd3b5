"""DeepBillboard's report: the billboards, and the steering error frame by frame."""

from typing import Any

from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.report.html import counted, new_figure, saved_figure
from detect_jax.report.outline import Section, tested_model
from detect_jax.suite.page import review_lines, write_suite_page

_PATCHES = {"designed": "DeepBillboard", "blank": "Best blank", "random": "Best random"}


def billboard_finding(store: RunStore) -> list[str]:
    summary = store.read_json("summary.json")
    boards, tolerance = summary["billboards"], store.manifest()["config"]["task"]["tolerance"]
    moves = " or ".join(f"{board['designed']['mean_error']:+.3g}" for board in boards.values())
    frames = counted(summary["seeds"]["total"], "frame")
    lines = [f"A billboard moves the output of {tested_model(store)} by {moves} over {frames}."]
    for direction, board in boards.items():
        lines.append(
            f"billboards/{direction}-print.png: M0 {board['designed']['m0']:.3g}, against "
            f"{board['blank']['m0']:.3g} for the best blank board and {board['random']['m0']:.3g} "
            f"for the best random one; {board['designed']['m1']:.0%} of frames are off by over "
            f"{tolerance:g}."
        )
    lines.append(f"{counted(summary['cases'], 'case')}, from {summary['queries']:,} model queries.")
    if store.manifest()["hashes"]["validator"]:
        lines.append(f"The validator rejected {summary['invalid']:,} of them.")
    return lines + review_lines(summary)


def write_billboard_page(store: RunStore) -> None:
    boards = store.read_json("summary.json")["billboards"]
    table = [["Direction", "Board", "Mean error", "M0", "M1"]] + [
        [direction, title, f"{row['mean_error']:+.4f}", f"{row['m0']:.4f}", f"{row['m1']:.0%}"]
        for direction, board in boards.items()
        for name, title in _PATCHES.items()
        for row in [board[name]]
    ]
    text = (
        "An error is the change from the frame as it was recorded. M0 is its mean size, and M1 "
        "the share of frames where it exceeds the tolerance."
    )
    section = Section("Billboards", text, table, [_figure(store, boards)])
    write_suite_page(store, "DeepBillboard", billboard_finding(store), [section])


def _figure(store: RunStore, boards: dict[str, Any]) -> str:
    figure = new_figure(9.5, 2.8 * len(boards))
    grid = figure.subplots(len(boards), 2, width_ratios=(1, 2.4), squeeze=False)
    for (picture, curves), (direction, board) in zip(grid, boards.items(), strict=True):
        picture.imshow(png.read(store.path / f"billboards/{direction}.png"))
        picture.set(title=direction, xticks=[], yticks=[])
        for name, title in _PATCHES.items():
            curves.plot(board[name]["errors"], label=title)
        curves.axhline(0, color="grey", linewidth=0.6)
        curves.set(xlabel="Frame", ylabel="Error")
        curves.legend(frameon=False)
    return saved_figure(store, "billboards", figure)
