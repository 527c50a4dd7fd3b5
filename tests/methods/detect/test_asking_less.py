"""What a run leaves out unless it is `exhaustive`, beside the run that leaves out nothing."""

import collections
import html
import json

import numpy as np
import pyarrow as pa
import pytest

import detect_jax as dj
from detect_jax import registry
from detect_jax.core.progress import ignore_progress
from detect_jax.core.store import RunStore
from detect_jax.methods.detect import mining, shortlist
from detect_jax.methods.detect.config import load
from detect_jax.methods.detect.screening import lowest_of_each
from detect_jax.suite import schema
from tests import toys


def asked_in_rounds(slopes, screened=None):
    """Bool [seeds, channels], for a model with these sensitivities."""
    numbers, asked, start = np.arange(len(slopes)), np.zeros(slopes.shape, bool), 0
    screened = np.ones(slopes.shape[1], bool) if screened is None else screened
    while start < len(slopes):
        channels = shortlist.shortlist(
            shortlist.sensitivity_table(numbers, slopes, asked), screened
        )
        part = slice(start, start := start + channels.seeds)
        asked[part] = channels.asked_of(numbers[part])
    return asked


def shared_slopes(seeds=32, channels=2000):
    random = np.random.default_rng(0)
    return random.lognormal(0, 1.5, channels) * random.normal(size=(seeds, channels))


def test_a_sixth_of_the_queries_keeps_the_strongest_channels():
    asked = asked_in_rounds(slopes := shared_slopes())
    assert asked[:2].all() and asked.mean() < 1 / 6
    assert shortlist.queries_for(32, 2000) == pytest.approx(asked.sum(), rel=0.01)
    strongest = np.argsort(-np.abs(slopes).sum(axis=0))[:16]
    assert asked[:, strongest].mean() > 0.9


def test_a_channel_that_the_first_seeds_hide_is_taken_up_again():
    slopes = shared_slopes(128)
    slopes[:2, 1000], slopes[2:, 1000] = 0, 1000
    asked = asked_in_rounds(slopes)
    assert not asked[2:32, 1000].any() and asked[64:, 1000].all()


def test_seeds_and_answers_that_say_nothing_drop_no_channel():
    slopes, screened = shared_slopes(), np.arange(2000) >= 500
    slopes[:3], slopes[:10, 700] = 0, np.nan
    asked = asked_in_rounds(slopes, screened)
    assert asked[:5, 500:].all() and asked[5].sum() < 500 and asked[:12, 700].all()
    assert not asked[:, :500].any()


def test_each_seed_has_its_own_lowest_values():
    seed, values = np.array([2, 0, 2, 0, 0, 1, 2]), np.array([np.nan, -5, -3, 2, 1, 0.1, 2])
    assert np.flatnonzero(lowest_of_each(seed, values, 2)).tolist() == [1, 2, 4, 5, 6]


def black_box(tmp_path, **sections):
    system = {"model": toys.write_onnx(tmp_path / "m.onnx"), "runtime": "onnxruntime"}
    return toys.config(paper=None, system=system, evidence={"swaps": 8}, **sections)


def candidates(workdir):
    table = RunStore(workdir).read_shards("mining", "candidates", schema.CANDIDATES)
    return {(row["seed"], row["channel"]): row for row in table.to_pylist()}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    folder = tmp_path_factory.mktemp("asking")
    for name, exhaustive in (("less", None), ("all", True)):
        dj.run(black_box(folder, exhaustive=exhaustive), folder / name)
    return folder / "less", folder / "all"


def test_the_cases_are_among_those_of_the_exhaustive_run(both):
    def mined(workdir):
        rows = [row for row in toys.rows(workdir) if row["oracle"] == "confidence"]
        return {row["image"]: (workdir / row["image"]).read_bytes() for row in rows}

    less, everything = map(mined, both)
    assert 20 < len(less) < len(everything) and less.items() <= everything.items()
    tried = {key for key, row in candidates(both[0]).items() if row["margin"] is not None}
    explored = [row for row in toys.rows(both[0]) if row["oracle"] == "misclassification"]
    assert explored and {(row["seed"], row["channel"]) for row in explored} <= tried
    assert max(collections.Counter(row["seed"] for row in explored).values()) == 2
    spent = [json.loads((each / "summary.json").read_text())["stages"] for each in both]
    for stage in ("screening", "mining", "boundary"):
        assert spent[0][stage]["queries"] < 0.7 * spent[1][stage]["queries"]


@pytest.mark.parametrize("task", [{"target": 0}, {"kind": "multiclass", "target": None}])
def test_mining_the_likely_candidates_finds_most_cases_with_their_margins(tmp_path, task):
    def mined(exhaustive):
        config = toys.config(paper=None, exhaustive=exhaustive, task=task)
        config["screening"] = {"method": "gradient"}
        context = load(registry.resolved(config), RunStore(tmp_path / str(exhaustive))).context
        tables = mining.mine_shard(context, np.arange(12), ignore_progress)
        found, seeds = tables["candidates"], tables["seeds"].to_pylist()
        far = {x["seed"] for x in seeds if x["margin"] >= context.usual_margin / 2}
        if not exhaustive:
            tables = mining.mine_waiting(
                context, tables["seeds"], tables["waiting"], ignore_progress
            )
            found = pa.concat_tables([found, tables["candidates"]])
        found = found.sort_by([("seed", "ascending"), ("channel", "ascending")])
        cases = {(x["seed"], x["channel"]) for x in tables["cases"].to_pylist() if x["seed"] in far}
        return cases, schema.column(found, "margin"), context

    (less, margins, context), (everything, all_margins, exhaustive) = mined(False), mined(True)
    assert len(less & everything) > 0.8 * len(everything) > 20
    assert context.spent < 0.5 * exhaustive.spent
    tried = ~np.isnan(margins)
    np.testing.assert_allclose(margins[tried], all_margins[tried], atol=0.1)  # rounding to 8 bits


def test_a_seed_on_the_boundary_is_mined_no_more_than_others(tmp_path):
    def waiting(usual_margin):
        config = toys.config(paper=None, screening={"method": "gradient"})
        context = load(registry.resolved(config), RunStore(tmp_path)).context
        context.usual_margin = usual_margin
        tables = mining.mine_shard(context, np.arange(12), ignore_progress)
        return collections.Counter(tables["waiting"]["seed"].to_pylist()).values()

    assert max(waiting(1e-6)) > 10 and set(waiting(1e6)) == {2}


def test_no_vote_decides_what_is_asked(both, tmp_path):
    """Or the intervals, which take the seeds' votes as a fixed sample, would not hold."""
    dj.run(black_box(tmp_path, judge={"model": toys.model(), "threshold": 5.0}), tmp_path / "out")
    assert candidates(tmp_path / "out") == candidates(both[0])
    votes = [[row["vote"] for row in toys.rows(each)] for each in (tmp_path / "out", both[0])]
    assert votes[0] != votes[1]


def test_a_stop_inside_a_round_changes_nothing(both, tmp_path, monkeypatch):
    def failing(context, numbers, *rest):
        if numbers[0] >= 6:
            raise KeyboardInterrupt
        return mine_shard(context, numbers, *rest)

    mine_shard = mining.mine_shard
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(mining, "mine_shard", failing)
        patch.setattr("detect_jax.methods.detect.pipeline._QUERIES_PER_SHARD", 1)
        dj.run(black_box(tmp_path, seeds=7), tmp_path / "out")
    dj.run(black_box(tmp_path), tmp_path / "out")
    assert candidates(tmp_path / "out").keys() == candidates(both[0]).keys()
    toys.assert_same_cases(toys.rows(tmp_path / "out"), toys.rows(both[0]))


def test_a_run_can_end_at_its_finding_and_add_the_cases_later(both, tmp_path):
    whole = json.loads((both[0] / "summary.json").read_text())
    early = dj.run(black_box(tmp_path, finding_only=True), workdir := tmp_path / "out")
    assert early["unmined"] and not {"mining", "boundary"} & early["stages"].keys()
    assert early["finding"]["headline"] == whole["finding"]["headline"]
    assert toys.rows(workdir, "features") == toys.rows(both[0], "features")
    page = (workdir / "report.html").read_text()
    assert "are not made yet" in page and "No edit that was tried" not in page
    later = dj.run(black_box(tmp_path), workdir)
    assert (later["finding"], later["unmined"]) == (whole["finding"], 0)
    toys.assert_same_cases(toys.rows(workdir), toys.rows(both[0]))


def test_the_finding_is_reported_before_any_case_is_mined(both, tmp_path, monkeypatch, caplog):
    def stopped(*_):
        raise KeyboardInterrupt

    headline = json.loads((both[0] / "summary.json").read_text())["finding"]["headline"]
    caplog.set_level("INFO", "detect_jax")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(mining, "mine_waiting", stopped)
        dj.run(black_box(tmp_path), workdir := tmp_path / "out")
    assert f"{headline} That is final" in caplog.text
    assert headline in html.unescape((workdir / "report.html").read_text())
    assert not (workdir / "summary.json").exists()
    assert dj.run(black_box(tmp_path), workdir)["finding"]["headline"] == headline
    assert "are not made yet" not in (workdir / "report.html").read_text()
    toys.assert_same_cases(toys.rows(workdir), toys.rows(both[0]))


@pytest.mark.parametrize(
    ("settings", "gradients"),
    [({}, 1), ({"exhaustive": True}, 10), ({"screening": {"samples": 3}}, 3)],
)
def test_one_gradient_screens_a_seed_unless_more_are_asked_for(tmp_path, settings, gradients):
    summary = dj.run(toys.config(paper=None, seeds=2, judge={"kind": "none"}, **settings), tmp_path)
    assert summary["stages"]["screening"]["queries"] == 2 * gradients
    # Without verdicts the cases are the result, so no candidate is left out.
    assert sum(summary["boundary_attempts"].values()) == len(candidates(tmp_path)) > 16
