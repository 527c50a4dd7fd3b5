"""Repairs of cues that the encoders found: by swaps, and by groups alone."""

import jax.numpy as jnp
import pytest
from flax import nnx

import detect_jax as dj
from tests.auditing import balls
from tests.auditing.conftest import stand_ins  # noqa: F401

pytestmark = pytest.mark.usefixtures("stand_ins")


class Network(nnx.Module):
    def __init__(self, cue):
        self.head = nnx.Linear(4, 1, rngs=nnx.Rngs(0))
        self.head.kernel[...] = jnp.array([[2.0], *([3.0 * (x == cue)] for x in balls.CUES)])

    def __call__(self, images):
        """It sees the colour through noise, so that more training alone keeps the cue."""
        noise = balls._linear(jnp.zeros(4), images)
        return self.head(balls.meanings(images) + noise * jnp.array([1.3, 0, 0, 0]))


@pytest.mark.slow
@pytest.mark.parametrize("cue", balls.CUES)
def test_a_repair_drops_the_cue_and_says_what_is_left(tmp_path, cue, capsys):
    data, network = balls.photos(cue, count=500, agreement=0.93)[:2], Network(cue)
    run = dj.audit(network, data, tmp_path / "out", class_names=balls.NAMES, settings=balls.QUICK)
    settings = {"experiment": "repair", "suite": run.path, "model": network, "data.path": data}
    settings |= {"retest_seeds": 0, "layers": "head"}
    if cue == "attribute":
        few = {"test.path": balls.photos(cue, count=40, agreement=0.95)[:2]}
        doubtful = dj.run(settings | few, tmp_path / "few")
        assert doubtful["outcome"] == "unproven" and (tmp_path / "few" / doubtful["model"]).exists()
        assert "cannot show a gain" in dj.load_run(tmp_path / "few").finding.headline
    summary = dj.run(settings, tmp_path / "fix")
    assert summary["outcome"] == "repaired"
    assert summary["before"]["score"] < 0.3 and summary["after"]["score"] > 0.75
    edited = sum(group["edited"][1] for group in summary["after"]["groups"])
    assert bool(edited) == (cue != "attribute")
    gated = run.image_scores["split"].to_pylist().count("gate")
    assert summary["photos"]["test"] == gated
    said = str(dj.load_run(tmp_path / "fix").finding)
    assert "Collect " in said and "more photos of red" in said
