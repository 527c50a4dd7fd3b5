import csv
import shutil

import pytest

import detect_jax as dj
from tests import toys
from tests.team import launch, summary_of


@pytest.fixture
def reviewed(home, tmp_path):
    workdir = shutil.copytree(home / "suite", tmp_path / "suite")
    assert launch("review", workdir) == 0
    with (workdir / "review.csv").open(newline="") as file:
        return workdir, list(csv.DictReader(file))


def save_sheet(path, rows, above="", encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        file.write(above)
        csv.writer(file, **dialect).writerows([list(rows[0]), *(row.values() for row in rows)])
    return path


def test_an_untouched_sheet_corrects_nothing(reviewed):
    workdir, rows = reviewed
    before = toys.rows(workdir)
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert launch("review", workdir, verdicts=workdir / "review.csv") == 0
    assert toys.rows(workdir) == before and summary_of(workdir)["corrections"] == 0


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"delimiter": ";", "encoding": "utf-8-sig", "above": "Review, round 2\r\n;;\r\n"},
        {"delimiter": "\t", "encoding": "utf-16"},
    ],
)
def test_corrections_rebuild_the_run(reviewed, saved):
    workdir, rows = reviewed
    before = summary_of(workdir)
    turned = next(row for row in rows if row["verdict"] == "spurious")
    relabelled = next(row for row in rows if row["oracle"] != "confidence" and row["label"])
    turned["verdict"], relabelled["label"] = " Relevant ", "UNSURE"
    sheet = save_sheet(workdir / "mine.csv", rows, **saved)
    for _ in range(2):  # the second time changes nothing
        assert launch("review", workdir, verdicts=sheet) == 0
        after, cases = summary_of(workdir), {case["image"]: case for case in toys.rows(workdir)}
        assert after["channels"]["relevant"] == before["channels"]["relevant"] + 1
        assert after["r_relevance"] > before["r_relevance"] and after["corrections"] == 2
    channel = [c for c in cases.values() if c["channel"] == cases[turned["image"]]["channel"]]
    assert {(c["verdict"], c["judge_verdict"]) for c in channel} == {("relevant", "spurious")}
    assert "misclassification" in {case["oracle"] for case in channel}
    assert cases[relabelled["image"]]["wrong"] is None
    assert "2 corrections from a review" in (workdir / "report.html").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([{"verdict": "relevnat"}], "Line 2 .* Did you mean 'relevant'"),
        ([{"label": "perhaps"}], "Line 2 .* is no label"),
        ([{"generator": "g0123456789ab"}], "another generator"),
        ([{"image": "images/1/x.png"}], "no case of this run"),
        ([{"verdict": "relevant"}, {"verdict": "unknown"}], "Lines 2 and 3 .* different verdicts"),
    ],
)
def test_an_unclear_sheet_is_refused_and_changes_nothing(reviewed, changes, message):
    workdir, rows = reviewed
    spurious = [row for row in rows if row["verdict"] == "spurious"]
    sheet = save_sheet(
        workdir / "mine.csv", [a | b for a, b in zip(spurious, changes, strict=False)]
    )
    with pytest.raises(dj.InputError, match=message):
        dj.run({"experiment": "review", "verdicts": sheet}, workdir)
    assert not (workdir / "corrections.json").exists()
