"""The user's photos as seeds, and a validator as a filter of cases."""

import numpy as np
import pytest

import detect_jax as dj
from detect_jax.data import png
from tests import toys


@pytest.fixture(scope="module")
def photos(tmp_path_factory, generator, styles):
    """Five that the generator can draw, one of noise, and one that is damaged."""
    folder = tmp_path_factory.mktemp("photos")
    noise = np.random.default_rng(0).integers(2, size=toys.SHAPE)
    for index, image in enumerate([*dj.Prober(generator).render(styles), noise]):
        (folder / f"photo {index}.png").write_bytes(png.encode(image))
    (folder / "photo 6.png").write_bytes(b"cut off")
    return folder


@pytest.mark.slow
def test_photos_that_the_generator_can_draw_become_seeds(photos, tmp_path):
    summary = dj.run(toys.config(photos={"path": photos}), tmp_path)
    rows = toys.rows(tmp_path, "photos")
    assert [(row["name"], row["used"]) for row in rows] == [
        (f"photo {i}.png", i < 5) for i in range(6)
    ]
    given, drawn = (toys.read_images(tmp_path, rows, key) for key in ("photo", "image"))
    errors = np.sqrt(np.mean((given - drawn) ** 2, axis=(1, 2, 3)))
    np.testing.assert_allclose([row["error"] for row in rows], errors, atol=2e-3)
    assert errors[:5].max() < 0.2 * given[:5].std(axis=0).mean()
    assert summary["photos"]["skipped"] == 1 and summary["seeds"]["total"] == 5
    assert summary["confidence"]["cases"] > 10
    assert "1 photo skipped" in (tmp_path / "report.html").read_text()
    with pytest.raises(dj.InputError, match="draws none of the photos"):
        dj.run(toys.config(photos={"path": photos, "max_error": 1e-9}), tmp_path)


def test_what_a_validator_rejects_is_no_fault(tmp_path, generator):
    images = dj.Prober(generator).render(toys.styles(generator, 300))
    np.savez(tmp_path / "data.npz", images=png.to_bytes(images))
    validator = {"kind": "daiv", "data": tmp_path / "data.npz", "epochs": 3, "width": 8}
    summary = dj.run(toys.config(judge={"target": 1}, validator=validator), tmp_path / "run")
    cases = toys.rows(tmp_path / "run")
    rejected = [case for case in cases if not case["valid"]]
    assert 0 < len(rejected) == summary["invalid"] < len(cases)
    assert {(case["label"], case["wrong"], case["vote"]) for case in rejected} == {(None,) * 3}
    counted = summary["confidence"]["cases"] + summary["misclassification"]["cases"]
    assert counted == len(cases) - len(rejected)
