"""The report of a generator's run: what it found, against which control, and its cases."""

from collections.abc import Sequence
from typing import Any

from detect_jax.core.store import RunStore
from detect_jax.report.html import counted
from detect_jax.report.outline import Section, shown, tested_model, write_outline

_CASES = 24
_SKIPPED = {
    "already_wrong": "the model was already wrong",
    "disputed": "the models already disagreed",
    "ambiguous": "the judge abstained",
    "off_target": "the prediction was not the target",
    "not_finite": "the output was not finite",
}


def suite_finding(store: RunStore, method: str, details: Sequence[str] = ()) -> list[str]:
    summary, hashes = store.read_json("summary.json"), store.manifest()["hashes"]
    seeds, tested = summary["seeds"], counted(summary["seeds"]["tested"], "seed")
    proven = 0 < summary["labelled"] == summary["cases"] - summary["invalid"]
    found = "found faults in" if proven else "changed the answer of"
    lines = [
        f"{method} {found} {tested_model(store)} on {summary['faulty_seeds']:,} of {tested}.",
        f"{counted(summary['cases'], 'case')}, from {summary['queries']:,} model queries.",
        *details,
    ]
    if hashes["validator"]:
        lines.append(f"The validator rejected {summary['invalid']:,}; those are not counted.")
    if "corrections" in summary:
        lines += review_lines(summary)
    elif hashes["judge"]:
        lines.append(
            f"The judge labelled {summary['labelled']:,}, and the model is wrong on "
            f"{summary['wrong']:,}. Where its new answer is right, the case is not counted."
        )
    elif summary["labelled"]:
        lines.append("A case keeps its seed's label. Look at the cases: a large change may not.")
    elif summary["cases"]:
        lines.append("No case has a label, so the new answers may be right. A judge labels them.")
    if skipped := [f"{seeds[key]:,} where {why}" for key, why in _SKIPPED.items() if seeds[key]]:
        lines.append(f"Seeds left out: {'; '.join(skipped)}.")
    if 2 * seeds["already_wrong"] > seeds["total"]:
        lines.append("Check that the data's classes are the model's, and its preprocessing.")
    return lines


def review_lines(summary: dict[str, Any]) -> list[str]:
    if "corrections" not in summary:
        return []
    return [
        f"With {counted(summary['corrections'], 'correction')} from a review, the model is wrong "
        f"on {summary['wrong']:,} of {counted(summary['labelled'], 'labelled case')}."
    ]


def write_suite_page(
    store: RunStore, method: str, finding: Sequence[str], sections: Sequence[Section] = ()
) -> None:
    summary, cases = store.read_json("summary.json"), store.read_table("cases")
    # The surest faults first, and a few rejected images last.
    rows = sorted(cases.to_pylist(), key=lambda r: (r["wrong"] is not True, r["image_distance"]))
    rejected = [row for row in rows if row["valid"] is False][: _CASES // 4]
    accepted = [row for row in rows if row["valid"] is not False]
    spread = accepted[:: max(len(accepted) // _CASES, 1)][: _CASES - len(rejected)]
    means = ("image_distance", "ms_ssim", "boundary_distance")
    table = [
        ["Mean image distance", "MS-SSIM", "Distance to the boundary", "Queries per case"],
        [*(shown(summary[f"mean_{n}"]) for n in means), shown(summary["mean_evaluations"], ",.0f")],
    ]
    text = "Each seed beside its case. Every figure is measured on the saved file."
    listed = [Section("Cases", text, table, cases=spread + rejected)] if rows else []
    write_outline(store, method, finding, [*sections, *listed])


def guided_finding(store: RunStore, method: str) -> list[str]:
    """For DeepXplore and DLFuzz, which have a control and a coverage."""
    summary = store.read_json("summary.json")
    coverage, random = summary["coverage"], summary["random"]
    details = [
        f"Neuron coverage is {coverage['seeds']:.1%} with the seeds, and "
        f"{coverage['with_cases']:.1%} with the cases too."
    ]
    if random:
        details.append(
            f"Random changes of the same size did so on {random['faulty_seeds_one_try']:,} seeds "
            f"with one try each, and on {random['faulty_seeds_same_queries']:,} with as many tries "
            "as the search made queries."
        )
    return suite_finding(store, method, details[::-1])
