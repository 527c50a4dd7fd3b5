"""SpRAy's report: the spectrum, the t-SNE map, and each cluster's most typical maps."""

from typing import Any

import numpy as np

from detect_jax.core.store import RunStore
from detect_jax.data import png
from detect_jax.report.html import counted, new_figure, saved_figure
from detect_jax.report.outline import Section, tested_model, write_outline


def heat_picture(relevance: np.ndarray) -> np.ndarray:
    """[h, w] as [h, w, 3]: red speaks for the class, blue against it, and white not at all."""
    level = np.clip(relevance / (np.quantile(np.abs(relevance), 0.995) or 1), -1, 1)
    return 1 - np.stack([np.maximum(-level, 0), np.abs(level), np.maximum(level, 0)], axis=-1)


def spray_finding(store: RunStore) -> list[str]:
    summary = store.read_json("summary.json")
    sizes, maps = summary["clusters"], counted(summary["maps"], "relevance map")
    return [
        f"SpRAy sorts {maps} of {tested_model(store)} into {counted(len(sizes), 'cluster')}.",
        f"Their sizes: {', '.join(map(str, sizes))}.",
        "It gives no verdict. Look for a cluster whose red lies outside the object.",
    ]


def write_spray_page(store: RunStore) -> None:
    write_outline(store, "SpRAy", spray_finding(store), spray_sections(store, store))


def spray_sections(run: RunStore, store: RunStore, name: str = "spray") -> list[Section]:
    """The figures of the SpRAy run in `run`, saved under this name in `store`."""
    summary, rows = run.read_json("summary.json"), run.read_table("maps").to_pylist()
    spectrum = "Clusters are counted at the largest gap between eigenvalues. Each dot is a map."
    samples = (
        "The images nearest to each cluster's mean, with their maps. Red speaks for the class "
        "and blue against it."
    )
    overview = saved_figure(store, f"{name}-clusters", _overview(summary, rows))
    typical = saved_figure(store, f"{name}-samples", _samples(run, summary, rows))
    return [
        Section("Clusters", spectrum, figures=[overview]),
        Section("Typical maps", samples, figures=[typical]),
    ]


def _overview(summary: dict[str, Any], rows: list[dict[str, Any]]) -> Any:
    figure, eigenvalues = new_figure(9.5, 4), summary["eigenvalues"]
    spectrum, scatter = figure.subplots(1, 2, width_ratios=(2, 3))
    spectrum.plot(range(1, len(eigenvalues) + 1), eigenvalues, "o")
    spectrum.axvline(len(summary["clusters"]) + 0.5, color="grey", linestyle="--")
    spectrum.locator_params("x", integer=True)
    spectrum.set(title="Eigenvalues of the Laplacian", xlabel="Rank")
    x, y, cluster = (np.array([row[name] for row in rows]) for name in ("x", "y", "cluster"))
    scatter.scatter(
        x, y, c=cluster * 2 % 20 + cluster // 10 % 2, s=9, cmap="tab20", vmin=0, vmax=19
    )
    for each in np.unique(cluster):
        centre = (np.median(x[cluster == each]), np.median(y[cluster == each]))
        scatter.annotate(str(each), centre, weight="bold", size=13, ha="center", va="center")
    scatter.set(title="t-SNE of the maps", xticks=[], yticks=[])
    return figure


def _samples(run: RunStore, summary: dict[str, Any], rows: list[dict[str, Any]]) -> Any:
    sizes, shown = summary["clusters"], [row for row in rows if row["folder"]]
    figure = new_figure(9.5, 0.95 * len(sizes))
    for cluster, axes in enumerate(figure.subplots(len(sizes), squeeze=False)[:, 0]):
        for row in (each for each in shown if each["cluster"] == cluster):
            for place, name in enumerate(("original", "relevance")):
                image = png.read(run.path / row["folder"] / f"{name}.png")
                left = 2.15 * row["rank"] + place
                axes.imshow(
                    image.squeeze(), cmap="gray", vmin=0, vmax=1, extent=(left, left + 1, 0, 1)
                )
        axes.set(xlim=(0, 2.15 * max(row["rank"] for row in shown) + 2), xticks=[], yticks=[])
        axes.set_frame_on(False)
        axes.set_ylabel(
            f"Cluster {cluster}\n{sizes[cluster]} maps", rotation=0, ha="right", va="center"
        )
    return figure
