"""The comparison's report, numbered as the paper's tables and figures are."""

from typing import Any

from detect_jax.core import files
from detect_jax.core.store import RunStore
from detect_jax.methods.spray.page import spray_sections
from detect_jax.report.html import counted, new_figure, saved_figure
from detect_jax.report.outline import Section, shown, write_outline
from detect_jax.studies.paper_tables import MEASURES

Table = list[list[str]]
_FORMS = (",.0f", ",.1f", ".3f", ".3f", ".3f", ".3f", ".3f")
_MEASURE_TITLES = (
    "Queries per seed",
    "Queries per case",
    "Seconds per case",
    "Image distance",
    "Nearest case",
    "MS-SSIM",
    "Boundary distance",
)
_SIGNIFICANT = 2.0  # the paper's bar for z
# Costs per case mix in how many cases a method keeps, and the boundary distance is a setting.
_NO_VERDICT = ("queries", "seconds", "boundary_distance")


def compare_finding(store: RunStore) -> list[str]:
    summary = store.read_json("summary.json")
    table = summary["boundary"]
    ours, theirs = table["DETECT*"], table["Mimicry"]
    if not (tests := ours["against_baseline"]):
        lines = ["Too few seeds gave cases to compare DETECT* with Mimicry; raise seeds."]
    else:
        lines = [
            f"DETECT* spends {ours['queries_per_seed'][0]:,.0f} model queries on a seed, and "
            f"Mimicry {theirs['queries_per_seed'][0]:,.0f}.",
            f"On the same {counted(ours['seeds'], 'seed')}, DETECT* gives {_yield(ours)}. Mimicry "
            f"gives {_yield(theirs)}.",
        ]
        titles = dict(zip(MEASURES, _MEASURE_TITLES, strict=True))
        z = {titles[name]: tests[name]["z"] for name in MEASURES if name not in _NO_VERDICT}
        verdicts = {
            "DETECT* is better in": [name for name in z if z[name] > _SIGNIFICANT],
            "Mimicry is better in": [name for name in z if z[name] < -_SIGNIFICANT],
            "No clear difference in": [name for name in z if abs(z[name]) <= _SIGNIFICANT],
        }
        lines += [f"{words}: {', '.join(names)}." for words, names in verdicts.items() if names]
    shares = ", ".join(
        f"{shown(c['r_relevance'], '.2f')} for {c['model']}" for c in summary["features"]
    )
    return [*lines, f"R_relevance is {shares}."]


def _yield(row: dict[str, Any]) -> str:
    return (
        f"{counted(row['cases'], 'case')}; the judge labelled {row['labelled']:,}, and the model "
        f"is wrong on {row['wrong']:,}"
    )


def write_compare_page(store: RunStore) -> None:
    summary = store.read_json("summary.json")
    sections = paper_sections(store, summary)
    for index, features in enumerate(summary["features"]):
        clusters = summary["spray_clusters"][index]
        sections += figure_10(store, f"spray-{index}", features["model"], clusters)
    write_outline(store, "The paper's comparisons", compare_finding(store), sections)


def figure_10(store: RunStore, run: str, model: str, clusters: list[int] | None) -> list[Section]:
    if clusters is None:
        why = "The model puts too few of the images in the class. Raise their number."
        return [Section(f"Figure 10: no SpRAy on {model}", why)]
    return [
        section._replace(title=f"Figure 10: SpRAy on {model}, {section.title.lower()}")
        for section in spray_sections(RunStore(store.path / "runs" / run), store, run)
    ]


def paper_sections(store: RunStore, summary: dict[str, Any]) -> list[Section]:
    """Table 1, Figure 6, and Tables 2 and 3. The tables are also written as CSV."""
    tables = [
        _table_1(summary["screening"]),
        _table_2(summary["boundary"]),
        _table_3(summary["features"]),
    ]
    for number, table in enumerate(tables, start=1):
        files.write_csv(
            store.path / f"table-{number}.csv",
            [dict(zip(table[0], r, strict=True)) for r in table[1:]],
        )
    return [
        Section(
            "Table 1: screening methods",
            "The drop is what a full step on a candidate takes off the margin. Seconds are by the "
            "clock.",
            tables[0],
        ),
        Section(
            "Figure 6: channels per layer",
            "SmoothGrad's candidate channels that took more than 1 off some seed's margin.",
            figures=[_figure_6(store, summary["channels_per_layer"])],
        ),
        Section(
            "Table 2: boundary cases",
            "Mean and standard deviation over the seeds that all methods tried, each with the mean "
            "of its cases, and the image distance of its nearest. z is the Mann-Whitney U test's "
            "and d is Cohen's; both are positive where Mimicry is beaten. Mimicry keeps one case a "
            "seed, so compare costs per seed. The boundary distance ranks no method: false "
            "position aims at half of boundary.tolerance, and Mimicry keeps the nearest image "
            "within mimicry.tolerance.",
            tables[1],
        ),
        Section("Table 3: features", "Selected channels influenced more than one seed.", tables[2]),
    ]


def _spread(pair: list[float] | None, form: str = ".3f") -> str:
    return "-" if pair is None else f"{pair[0]:{form}} ± {pair[1]:{form}}"


def _table_1(rows: dict[str, Any]) -> Table:
    return [["Method", "Confidence drop", "Screening queries per seed", "Seconds per seed"]] + [
        [name, _spread(row["drop"]), f"{row['queries']:,.0f}", f"{row['seconds']:.3f}"]
        for name, row in rows.items()
    ]


def _table_2(rows: dict[str, Any]) -> Table:
    counts = ["Seeds with cases", "With errors", "Cases", "Wrong of labelled"]
    table = [["Method", *counts, *_MEASURE_TITLES]]
    for name, row in rows.items():
        counts = [
            f"{row['seeds_with_cases']} of {row['seeds']}",
            f"{row['seeds_with_errors']:,}",
            f"{row['cases']:,}",
            f"{row['wrong']:,} of {row['labelled']:,}",
        ]
        table.append([name, *counts, *map(_spread, (row[m] for m in MEASURES), _FORMS)])
    for name, row in rows.items():
        if tests := row["against_baseline"]:
            cells = [f"z {t['z']:.2f}, d {shown(t['d'], '.3g')}" for t in map(tests.get, MEASURES)]
            table.append([f"{name} against Mimicry", "", "", "", "", *cells])
    return table


def _table_3(columns: list[dict[str, Any]]) -> Table:
    titles = {
        "inputs": "Influential inputs (selected / total)",
        "channels": "Channels used (selected / total)",
        "inputs_by_verdict": "Relevant / spurious inputs",
        "channels_by_verdict": "Relevant / spurious channels",
    }
    intervals = [c["r_relevance_interval"] or [None] for c in columns]
    return [
        ["Model", *(f"{i}: {column['model']}" for i, column in enumerate(columns, start=1))],
        *(
            [title, *(" / ".join(map(str, c[key])) for c in columns)]
            for key, title in titles.items()
        ),
        ["R_relevance", *(shown(column["r_relevance"], ".2f") for column in columns)],
        [
            "Its 95% interval",
            *(" to ".join(shown(end, ".2f") for end in ends) for ends in intervals),
        ],
    ]


def _figure_6(store: RunStore, counts: dict[str, int]) -> str:
    figure = new_figure(9.5, 3.2)
    axes = figure.subplots()
    axes.bar(list(counts), list(counts.values()), color="#17689f")
    axes.tick_params("x", rotation=60)
    axes.locator_params("y", integer=True)
    axes.set(ylabel="Channels")
    return saved_figure(store, "channels-per-layer", figure)
