import jax
import numpy as np
import pytest

import detect_jax as dj
from detect_jax.engine.whole_images import whole_images
from detect_jax.methods.mimicry import search as mimicry
from detect_jax.spaces.generator import LatentSpace, styles_from_w
from tests import blobs, needs, toys


def test_mixing_styles_is_mixing_w(generator):
    random = np.random.default_rng(0)
    (first, second), genes = (
        random.normal(size=(2, 1, 4, generator.spec.w_dim)),
        random.random((1, 4)),
    )
    own, rival, expected = (
        np.asarray(jax.jit(styles_from_w)(generator, w))
        for w in (first, second, first + genes[..., None] * (second - first))
    )
    toys.assert_close(mimicry.mixed(generator.space, own[0], rival[0], genes), expected)


@pytest.mark.slow
def test_mimicry_spends_its_budget_and_ends_on_the_boundary(tmp_path, generator):
    needs.module("pymoo")
    typical = toys.model()(whole_images(LatentSpace(generator))(toys.styles(generator, 50))).mean(
        axis=0
    )
    system = dj.load_system(lambda images: toys.model()(images) - typical)  # so all classes occur
    shared = {"generator": {"path": generator}, "system": {"model": system}}
    settings = {"population": 20, "generations": 12}
    config = {
        "experiment": "mimicry",
        **shared,
        "task": {"kind": "multiclass"},
        "mimicry": settings,
    }
    dj.run(config | {"seeds": 4}, tmp_path / "all")
    cases = toys.rows(tmp_path / "all")
    after = system(toys.read_images(tmp_path / "all", cases)).argmax(axis=1)
    assert len(cases) == 4 and all(after != [case["prediction_before"] for case in cases])
    assert all(c["boundary_distance"] <= 0.03 and 240 < c["evaluations"] <= 369 for c in cases)
    dj.run(config | {"seeds": 1, "first_seed": 2}, tmp_path / "one")
    assert toys.rows(tmp_path / "one")[0]["mean_mix"] == cases[2]["mean_mix"]


@pytest.mark.slow
def test_mimicry_is_steered_to_valid_images(tmp_path):
    needs.module("pymoo")
    shared = {key: toys.config()[key] for key in ("generator", "system")}
    generator = shared["generator"]["path"]
    images = whole_images(LatentSpace(generator))(toys.styles(generator, 300))
    np.savez(tmp_path / "data.npz", images=images)
    validator = {"kind": "deepknn", "data": tmp_path / "data.npz", "model": blobs.classifier()}
    config = {"experiment": "mimicry", **shared, "task": {"target": 0}, "seeds": 8}
    config |= {"mimicry": {"population": 20, "generations": 8}}
    config |= {"validator": validator | {"acceptance": 0.4}}
    filtered, steered = (dj.run(config | {"validity_weight": w}, tmp_path / str(w)) for w in (0, 1))
    assert steered["faulty_seeds"] > filtered["faulty_seeds"]
