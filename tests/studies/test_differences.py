import shutil

import pyarrow as pa
import pytest

import detect_jax as dj
from detect_jax.core.store import RunStore
from tests.team import launch


def made(home, path, moved, space="same"):
    """An audit. `moved` gives each channel's verdict, and how many of 10 images it moves."""
    store = RunStore(shutil.copytree(home / "suite", path, ignore=shutil.ignore_patterns("images")))
    feature, features = store.read_table("features").slice(0, 1), []
    for channel, (verdict, seeds) in moved.items():
        named = {"description": f"cue {channel}", "named_by": "channel" if channel else "pixels"}
        figures = {"verdict": verdict, "seeds": seeds, "tested": 10, "effect": seeds / 10}
        features.append(feature.to_pylist()[0] | named | figures | {"channels": [channel]})
    store.write_table("features", pa.Table.from_pylist(features, feature.schema))
    summary, manifest = store.read_json("summary.json"), store.manifest()
    summary["searched"], manifest["hashes"]["generator"] = {"tested": len(moved)}, space
    store.write_json("summary.json", summary)
    store.write_json("manifest.json", manifest)
    return path


BEFORE = dict.fromkeys(range(5), ("spurious", 8))
AFTER = {0: ("spurious", 7), 1: ("spurious", 2), 2: ("cleared", 1), 3: ("unknown", 8)}
AFTER |= {5: ("spurious", 6)}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "remains weaker fixed unclear fixed new"),
        ({"space": "other"}, "unclear weaker fixed unclear unclear unclear"),
    ],
)
def test_each_feature_is_fixed_remains_or_is_new(home, tmp_path, changes, expected):
    runs = [made(home, tmp_path / "a", BEFORE), made(home, tmp_path / "b", AFTER, **changes)]
    (compared,) = dj.run({"experiment": "diff", "runs": runs}, tmp_path / "out")["comparisons"]
    rows = {row["description"]: row for row in compared["features"]}
    assert [rows[f"cue {channel}"]["status"] for channel in range(6)] == expected.split()
    assert (rows["cue 1"]["before"]["moved"], rows["cue 1"]["after"]["moved"]) == (8, 2)
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("<img") == 2 * len(compared["features"])


def test_a_run_does_not_differ_from_itself_and_is_never_overwritten(home, tmp_path, capsys):
    run = shutil.copytree(home / "suite", tmp_path / "run")
    assert launch("diff", tmp_path / "out", runs=f"{run},{run}") == 0
    count = dj.load_run(run).features["verdict"].to_pylist().count("spurious")
    assert f": {count} remaining." in capsys.readouterr().out
    assert launch("diff", run, runs=f"{run},{run}") == 2
    assert launch("diff", tmp_path / "out", runs=f"{run},{tmp_path}") == 2
    assert launch("diff", tmp_path / "out", runs=run) == 2
