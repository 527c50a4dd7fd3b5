"""A sweep over models shares its work, and finds what each audit alone does."""

import collections
import csv

import numpy as np
import pytest

import detect_jax as dj
from detect_jax import registry
from detect_jax.auditing import image_scores
from detect_jax.core.prefetching import prefetching
from detect_jax.encoders import dinov2, siglip
from detect_jax.regions import layout, swaps
from tests import bars, toys
from tests.auditing import balls


def counting(patch, calls, owner, name):
    real = getattr(owner, name)

    def counted(*arguments):
        calls[name] += len(arguments[0]) if owner is swaps else 1
        return real(*arguments)

    patch.setattr(owner, name, counted)


def test_a_sweep_shares_its_work_and_shows_when_a_shortcut_came_in(tmp_path, monkeypatch):
    monkeypatch.setattr(dinov2, "Dinov2", balls.Patches)
    monkeypatch.setattr(siglip, "Siglip", balls.Words)
    calls, (images, labels, has_cue) = collections.Counter(), balls.photos("scene")
    for owner, name in ((layout, "learn_clusters"), (swaps, "swapped"), (balls.Words, "__init__")):
        counting(monkeypatch, calls, owner, name)
    settings = balls.QUICK | {"data.path": (images, labels), "task.class_names": balls.NAMES}
    models = [balls.model(scene=each) for each in (0, 1.5, 4)]
    alone = dj.run(settings | {"system.model": models[2]}, tmp_path / "alone")
    once, out = collections.Counter(calls), tmp_path / "sweep"
    calls.clear()
    summary = dj.run(settings | {"experiment": "sweep", "grid.models": models}, out)
    assert calls["learn_clusters"] == calls["__init__"] == 1
    assert calls["swapped"] < 1.5 * once["swapped"]
    last = out / summary["runs"][2]["workdir"]
    assert toys.rows(last, "features") == toys.rows(tmp_path / "alone", "features")
    assert summary["runs"][2]["queries"] == alone["queries"]

    pair = [out / row["workdir"] for row in summary["runs"][1:]]
    changed = dj.run({"experiment": "diff", "runs": pair}, tmp_path / "diff")["comparisons"][0]
    assert [row["status"] for row in changed["features"]] == ["remains"]

    (table,) = summary["tables"]
    cells = table["features"][0]["cells"]
    assert table["leans_least"] == 0 and "a forest" in table["features"][0]["description"]
    assert (cells[0]["effect"] or 0) < 0.1 < cells[1]["effect"] < cells[2]["effect"]
    right = (np.asarray(models[2](images / 255))[:, 0] > 0) == labels
    worst = min(right[(labels == x) & (has_cue == y)].mean() for x in (0, 1) for y in (0, 1))
    assert cells[2]["worst_group"] == pytest.approx(worst, abs=0.1) and worst < 0.5
    rows = list(csv.DictReader((out / "features.csv").read_text().splitlines()))
    assert [row["verdict"] for row in rows[1:3]] == ["spurious"] * 2
    assert (out / "figures/features-0.png").exists()
    assert any("leans least" in line for line in registry.closing_lines("sweep", out))


def test_photos_beyond_the_sample_are_read_once_for_all_models(tmp_path, monkeypatch):
    monkeypatch.setattr(image_scores, "_MOST_IN_A_SHARD", 64)
    calls, (images, labels, _) = collections.Counter(), bars.photos()
    counting(monkeypatch, calls, image_scores.Unsampled, "read")
    settings = balls.QUICK | {"data.path": (images, labels), "evidence.photos": 200}
    models, out = [bars.model(0), bars.model(8)], tmp_path / "sweep"
    summary = dj.run(settings | {"experiment": "sweep", "grid.models": models}, out)
    assert calls["read"] == 4
    alone = dj.run(settings | {"system.model": models[1]}, tmp_path / "alone")
    last = out / summary["runs"][1]["workdir"]
    assert len(scores := toys.rows(last, "image_scores")) == len(images)
    assert scores == toys.rows(tmp_path / "alone", "image_scores")
    assert toys.rows(last, "features") == toys.rows(tmp_path / "alone", "features")
    assert summary["runs"][1]["queries"] == alone["queries"]


def test_the_next_part_is_read_before_it_is_asked_for():
    read = []
    with prefetching(lambda part: read.append(part) or -part, 6) as take:
        assert [take(part) for part in (0, 1, 4, 5)] == [0, -1, -4, -5]
    assert read == [0, 1, 2, 4, 5]
