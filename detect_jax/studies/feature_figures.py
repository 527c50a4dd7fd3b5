"""The paper's Figures 8 and 9: where a model's features lie, and what its spurious ones show."""

import collections
from collections.abc import Mapping

import numpy as np
import pyarrow.compute as pc

from detect_jax.core.store import RunStore
from detect_jax.data import pictures
from detect_jax.report.html import new_figure, saved_figure

_COLOURS = {"relevant": "#17689f", "spurious": "#c2410c"}
_CHANNELS, _SIDE = 10, 160


def verdicts_by_layer(store: RunStore, runs: Mapping[str, RunStore]) -> str:
    figure = new_figure(9.5, 1 + 1.7 * len(runs))
    panels = figure.subplots(len(runs), sharex=True, sharey=True, squeeze=False)[:, 0]
    for panel, (name, run) in zip(panels, runs.items(), strict=True):
        layers = run.manifest()["space"]["names"]
        channels = {(x["layer"], x["verdict"], x["channel"]) for x in _mined(run)}
        counts = collections.Counter((layer, verdict) for layer, verdict, _ in channels)
        below = np.zeros(len(layers))
        for verdict, colour in _COLOURS.items():
            heights = [counts[layer, verdict] for layer in layers]
            panel.bar(layers, heights, bottom=below, color=colour, label=verdict)
            below += heights
        panel.locator_params("y", integer=True)
        panel.set(ylabel=f"{name}: channels")
    panels[0].legend()
    panels[-1].tick_params("x", rotation=60)
    return saved_figure(store, "verdicts-by-layer", figure)


def spurious_channels(store: RunStore, name: str, run: RunStore) -> str | None:
    """The channels that moved most seeds, each on the case with the largest change of score."""
    cases = collections.defaultdict(list)
    for case in _mined(run):
        if case["verdict"] == "spurious":
            cases[f"{case['layer']}:{case['layer_channel']}"].append(case)
    if not (top := sorted(cases, key=lambda channel: -len(cases[channel]))[:_CHANNELS]):
        return None
    figure = new_figure(1.5 * _CHANNELS, 3.8)
    panels = figure.subplots(2, _CHANNELS).T
    for panel in panels.ravel():
        panel.set_axis_off()
    for pair, channel in zip(panels, top, strict=False):
        voted = [case for case in cases[channel] if case["vote"] == "irrelevant"]
        case = max(voted or cases[channel], key=lambda x: abs(x["score_after"] - x["score_before"]))
        titles = (
            f"{channel}\n{len(cases[channel])} seeds\nscore {case['score_before']:+.1f}",
            f"score {case['score_after']:+.1f}",
        )
        for panel, key, title in zip(pair, ("original", "image"), titles, strict=True):
            panel.imshow(pictures.fitted(pictures.read(run.inside(case[key])), (_SIDE, _SIDE, 3)))
            panel.set_title(title, fontsize=9)
    return saved_figure(store, f"spurious-{name}", figure)


def _mined(run: RunStore) -> list[dict]:
    return run.read_table("cases").filter(pc.field("oracle") == "confidence").to_pylist()
