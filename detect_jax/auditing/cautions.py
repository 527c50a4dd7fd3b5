"""What a reader should know beside a finding. No caution changes its level, or names a file."""

from detect_jax.auditing.framing import Framing
from detect_jax.auditing.record import PHOTOS, Record
from detect_jax.report.html import counted

_LEFT_OUT = {
    "ambiguous": "the judge could not label the unedited image",
    "off_target": "the model did not see the target in the unedited image",
    "insensitive": "no channel moved the model's output (saturated probabilities do this)",
    "not_finite": "the model returned NaN or infinity",
}


def cautions(run: Record) -> list[str]:
    summary = run.summary
    total = counted(summary["seeds"]["total"], "starting image")
    said = [fault for check in summary["checks"].values() if check for fault in check["faults"]]
    said += [
        f"The judge finds {feature['description']} relevant. It may share the shortcut."
        for feature in (run.features_with("spurious") if run.searched else ())
        if feature["votes_relevant"] > feature["votes_irrelevant"]
    ]
    if (framing := (summary["checks"].get("generator") or {}).get("framing")) and (
        Framing(**framing) != Framing()
    ):
        said.append(
            f"Generated images were scaled to {framing['size']:.0%} and moved, to be framed as "
            "your photos are."
        )
    said += _of_photos(summary["dataset"]) if summary["dataset"] else []
    # After an audit of photos only its few candidates are screened, so this would say nothing.
    is_narrowed = run.searched and run.own_source == PHOTOS
    said += [
        f"{summary['seeds'][status]} of {total} left out: {why}."
        for status, why in _LEFT_OUT.items()
        if summary["seeds"][status] and not (is_narrowed and status == "insensitive")
    ]
    if (photos := summary["photos"]) and photos["skipped"]:
        said.append(f"{counted(photos['skipped'], 'photo')} skipped for a poor reconstruction.")
    if summary["invalid"]:
        said.append(f"{counted(summary['invalid'], 'case')} left out as invalid by the validator.")
    if summary["corrections"]:
        said.append(f"Includes {counted(summary['corrections'], 'correction')} from a review.")
    if summary["not_finite"]:
        answers = counted(summary["not_finite"], "answer")
        said.append(f"{answers} of the model held NaN or infinity. None counts as a flip.")
    if lost := summary["boundary_attempts"]["lost_in_rounding"]:
        said.append(f"{counted(lost, 'flip')} dropped: the saved 8-bit image did not flip.")
    return said


def _of_photos(dataset: dict) -> list[str]:
    said = []
    if dataset["read"] + dataset["unreadable"] < dataset["given"]:
        said.append(
            f"{dataset['read']:,} of the {dataset['given']:,} photos were tested, and the rest "
            "only scored. evidence.photos raises that."
        )
    if dataset["copies"]:
        said.append(
            f"Counted once with the photos that they copy: {counted(dataset['copies'], 'photo')}. "
            "The column copy_of of image_scores.parquet names them."
        )
    if dataset["unreadable"]:
        said.append(f"{counted(dataset['unreadable'], 'photo')} could not be read; see left_out/.")
    return said
