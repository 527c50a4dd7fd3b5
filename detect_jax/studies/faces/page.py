"""The eyeglasses study's report, with the paper's figures beside ours."""

from typing import Any

from detect_jax.core.store import RunStore
from detect_jax.metrics.proportion import share_with_interval
from detect_jax.report.outline import Section, write_outline
from detect_jax.studies import feature_figures
from detect_jax.studies.compare_page import Table, compare_finding, figure_10, paper_sections
from detect_jax.studies.faces.classifiers import CLASSIFIERS

# What the paper reports for each of `paper_sections`, on CelebA's eyeglasses.
_PAPER = (
    "In the paper, the drops are 0.51 ± 1.23, 0.58 ± 1.29 and 0.06 ± 0.39.",
    "In the paper, they lie mainly in the early layers.",
    "In the paper, DETECT, DETECT* and Mimicry take 1.3, 1.3 and 96.8 s, with image distances of "
    "0.084, 0.088 and 0.250, MS-SSIM of 0.73, 0.73 and 0.42, and boundary distances of 0.035, "
    "0.060 and 2.996.",
    "In the paper, R_relevance is 0.65 for the ResNet (68 / 36 channels) and 0.41 for the frozen "
    "ViT (39 / 56).",
)


def percent(share: list[float] | None) -> str:
    return "-" if share is None else "{:.1%} ({:.0%} to {:.0%})".format(*share)


def accuracy_table(models: dict[str, Any]) -> Table:
    groups = next(iter(models.values()))
    return [["Group", "Faces", *models]] + [
        [group, str(row["faces"]), *(percent(x[group]["accuracy"]) for x in models.values())]
        for group, row in groups.items()
    ]


def study_finding(store: RunStore) -> list[str]:
    smiles = store.read_json("summary.json")["smiles"]
    shares = ", ".join(f"{percent(row['seeds'])} for {name}" for name, row in smiles.items())
    return [
        *compare_finding(store),
        f"The share of seeds on which an edit of the smile moves the model is {shares}.",
        "Every label and vote is model-labelled, by SigLIP. Each classifier's own report is under "
        f"runs/: {', '.join(smiles)}.",
    ]


def write_study_page(store: RunStore) -> None:
    summary = store.read_json("summary.json")
    runs = {name: RunStore(store.path / "runs" / name) for name in summary["accuracy"]}
    ours = paper_sections(store, summary)
    sections = [
        Section(
            "The classifiers",
            "; ".join(f"{name} is {story}" for name, story in CLASSIFIERS.items())
            + f". Each had {summary['training_faces']} faces. Accuracy on unseen faces against "
            "SigLIP's labels, with 95% intervals.",
            accuracy_table(summary["accuracy"]),
        ),
        Section(
            "The audit",
            "What the default method finds. All that follows is by the paper's.",
            [["Model", "Level", "Finding"]]
            + [[name, x["level"], x["headline"]] for name, x in summary["audits"].items()],
        ),
        *(
            section._replace(text=f"{section.text} {paper}")
            for section, paper in zip(ours, _PAPER, strict=True)
        ),
        Section(
            "Figure 8: verdicts by layer",
            "Channels with a verdict. In the paper, relevant ones lie in the coarse blocks, and "
            "spurious ones in the middle and late ones.",
            figures=[feature_figures.verdicts_by_layer(store, runs)],
        ),
        *(_figure_9(store, name, run) for name, run in runs.items()),
        Section(
            "The smile",
            "Edits that moved the model and were voted irrelevant, and those of them that move "
            "SigLIP's smile logit by 2 or more.",
            [["Model", "Irrelevant edits", "Smile edits", "Seeds with one", "Spurious channels"]]
            + [
                [
                    name,
                    x["irrelevant_edits"],
                    x["smile_edits"],
                    percent(x["seeds"]),
                    len(x["spurious_channels"]),
                ]
                for name, x in summary["smiles"].items()
            ],
        ),
        *(
            section
            for name, clusters in zip(("fair", "planted"), summary["spray_clusters"], strict=True)
            for section in figure_10(store, f"spray-{name}", name, clusters)
        ),
        _repair(summary["repair"]),
        _figure_7(summary["judges"]),
    ]
    write_outline(store, "The eyeglasses study", study_finding(store), sections)


def _figure_9(store: RunStore, name: str, run: RunStore) -> Section:
    title, figure = (
        f"Figure 9: spurious channels of {name}",
        feature_figures.spurious_channels(store, name, run),
    )
    if figure is None:
        return Section(title, "No channel was judged spurious.")
    text = "The seed above, the edit below. The score is the model's logit for eyeglasses."
    return Section(title, text, figures=[figure])


def _repair(repair: dict[str, Any]) -> Section:
    sizes = {"original": repair["test_images"], "generated": repair["cases"]["test"]}
    rows = [
        [name, count]
        + [
            percent(share_with_interval(round(repair[when][name] * count), count))
            for when in ("before", "after")
        ]
        for name, count in sizes.items()
    ]
    text = (
        "The fair ResNet's head, tuned by the paper's recipe. The intervals take the images as "
        "independent, which a seed's cases are not. In the paper, accuracy stays at 99.7% on "
        "original images and rises from 93.5% to 100% on generated ones."
    )
    return Section("RQ4: repair", text, [["Test images", "Number", "Before", "After"], *rows])


def _figure_7(judges: list[dict[str, Any]]) -> Section:
    if not judges:
        why = "The answer key is for another generator or truncation. Give a sheet in `answers`."
        return Section("Figure 7: no judges compared", why)
    rows = [
        [
            judge["judge"],
            kind,
            x["items"],
            percent(share_with_interval(round(x["agreement"] * x["items"]), x["items"])),
            f"{x['abstained']:.0%}",
            f"{judge['seconds_each']:.2g}",
        ]
        for judge in judges
        for kind, x in judge["questions"].items()
    ]
    text = (
        "Agreement with an answer key that none of these judges wrote. The reference classifier is "
        "the frozen model. In the paper, large VLMs agree with people less on relevance than on "
        "labels."
    )
    header = ["Judge", "Question", "Items", "Agreement", "Abstained", "Seconds each"]
    return Section("Figure 7: judges", text, [header, *rows])
