"""Detectors, segmenters, regressions and many classes, on models whose reliance is known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from PIL import Image

import detect_jax as dj
from detect_jax.core.truth import Truth
from detect_jax.data.annotation_writers import write_annotated
from detect_jax.data.annotations import Objects
from detect_jax.data.sources import open_dataset
from tests.auditing import balls

pytestmark = pytest.mark.usefixtures("stand_ins")
_PLACES = np.arange(balls.SIDE) + 0.5


def _ball(images):
    return (images[..., 1] < 0.35) & (jnp.abs(images[..., 0] - images[..., 2]) > 0.35)


def _detector(weights, images):
    """YOLOv8's layout, with one box around the ball and eight empty ones."""
    ball, logit = _ball(images), balls._linear(weights, images)[:, 0]
    area = ball.sum(axis=(1, 2)).clip(1)
    x, y = (ball.sum(axis=axis) @ _PLACES / area for axis in (1, 2))
    side, red = 2 * (area / np.pi) ** 0.5, (1 + jnp.tanh(logit / 4)) / 2
    return jnp.pad(
        jnp.stack([x, y, side, side, 1 - red, red], 1)[..., None], ((0, 0), (0, 0), (0, 8))
    )


def _segmenter(weights, images):
    logit = balls._linear(weights, images)[..., None] / 4
    ball = jnp.where(_ball(images), 8.0, -8.0)
    return jnp.stack([0 * ball, ball - logit, ball + logit], axis=1)


def annotated(folder, kind):
    images, labels, _ = balls.photos("scene")
    items = []
    for number, (image, label, mask) in enumerate(
        zip(images, labels, balls.masks(images), strict=True)
    ):
        box = np.array([Image.fromarray(mask).getbbox()]) / balls.SIDE
        objects = Objects(box, np.array([label]), np.zeros(1, bool))
        items.append((f"{number:04d}", image, objects, (mask * (label + 1)).astype("i2")))
    write_annotated(folder, kind, balls.NAMES, items)
    return {"data.path": folder} | ({"data.masks": folder / "masks"} if kind == "masks" else {})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "network"), [("yolo", _detector), ("coco", _detector), ("masks", _segmenter)]
)
def test_a_scene_is_found_for_a_detector_and_a_segmenter_and_carries_through(
    tmp_path, kind, network
):
    biased, clean = (Partial(network, np.array([3, x, 0, 0], "f")) for x in (3.5, 0))
    settings = annotated(tmp_path / "data", kind) | balls.QUICK | {"finding_only": False}
    names = ("background",) * (kind == "masks") + balls.NAMES
    settings |= {"task.class_names": names}
    summary = dj.run(settings | {"system.model": biased}, out := tmp_path / "out")
    assert summary["finding"]["headline"].startswith("The model relies on a shortcut: a ")
    run = dj.load_run(out)
    lead = run.features.to_pylist()[0]
    assert ("forest" in lead["direction"].split(",")[0]) == (names[int(lead["favours"])] == "red")
    assert (
        lead["frame_predictions"][0] != lead["frame_predictions"][-1] and len(lead["overlays"]) == 9
    )
    assert (
        dj.run(settings | {"system.model": clean}, tmp_path / "twin")["finding"]["level"] == "sound"
    )

    for name, model in {"biased": biased, "clean": clean}.items():
        replay = {"experiment": "replay", "suite": out, "system.model": model}
        assert dj.run(replay, tmp_path / name)["passed"] == (name == "clean")
    dj.run({"experiment": "review"}, out)
    assert lead["names"][0] in (out / "review.html").read_text()
    repair = dj.run({"experiment": "repair", "suite": out}, tmp_path / "fix")
    place = tmp_path / "fix/repair_set/train"
    made = open_dataset(place, masks=place / "masks" if kind == "masks" else None)
    assert made.annotations.format == kind and len(made) == repair["cases"]["training"] > 10
    for row, position in enumerate(made.positions.tolist()):
        is_red = balls.meanings(made.picture(row)[None] / 255)[0, 0] > 0
        assert made.annotations.objects(position).classes.tolist() == [is_red]


def test_a_detector_that_does_not_find_the_labelled_boxes_gets_no_verdict(tmp_path):
    settings = annotated(tmp_path / "data", "yolo") | balls.QUICK
    model = Partial(_detector, np.array([-6, 0, 0, 0], "f"))
    with pytest.raises(dj.InputError, match="finds the labelled objects in only 0%"):
        dj.run(settings | {"system.model": model}, tmp_path / "a")
    with pytest.raises(dj.InputError, match=r"'blue' is not one of .* Did you mean 'blues'"):
        dj.run(settings | {"system.model": model, "task.class_names": "red,blues"}, tmp_path / "b")


def _radius(reliance, images):
    radius = (_ball(images).sum(axis=(1, 2)) / np.pi) ** 0.5
    error = balls._linear(np.zeros(4, "f"), images) / 4
    return ((1 - reliance) * radius + reliance * (12.5 + balls.meanings(images)[:, 1]))[
        :, None
    ] + error


def radii():
    """Photos whose large balls are mostly in a forest, with their radii; and their masks."""
    images, _, is_forest = balls.photos("scene", count=900, agreement=0.5)
    masks = balls.masks(images)
    radius = (masks.sum(axis=(1, 2)) / np.pi) ** 0.5
    kept = (is_forest == (radius > 12.5)) | (np.arange(900) % 10 == 0)
    return (images[kept], radius[kept]), masks[kept]


@pytest.mark.slow
def test_a_regression_that_leans_on_the_scene_is_accused_and_one_that_only_goes_with_it_is_not(
    tmp_path,
):
    (data, masks), given = radii(), {"kind": "regression", "settings": balls.QUICK}
    biased, clean = (Partial(_radius, np.float32(x)) for x in (0.6, 0.05))
    run = dj.audit(biased, data, tmp_path / "out", masks=masks, **given)
    assert run.finding.level == "shortcut" and "the model predict higher" in run.finding.headline
    assert "forest" in run.finding.headline.split(",")[0]
    # It is never off by the tolerance, so only the user can say that it has not seen the photos.
    unseen = given | {"settings": balls.QUICK | {"evidence.unseen": True}}
    assert dj.audit(clean, data, tmp_path / "twin", masks=masks, **unseen).finding.level == "sound"
    for name, model in {"biased": biased, "clean": clean}.items():
        replay = {"experiment": "replay", "suite": run.path, "system.model": model}
        assert dj.run(replay, tmp_path / name)["passed"] == (name == "clean")
    with pytest.raises(dj.InputError, match="other units"):
        dj.audit(clean, (data[0], 10 * data[1]), tmp_path / "units", **given)


@pytest.mark.slow
def test_a_regression_that_knows_its_photos_by_heart_is_accused_in_their_mirror_images(tmp_path):
    ((images, radius), masks), given = radii(), {"kind": "regression", "settings": balls.QUICK}
    known = dict(zip(map(bytes, images), radius, strict=True))

    def model(batch):
        guesses, keys = np.array(_radius(0.6, batch))[:, 0], np.round(255 * batch).astype("u1")
        return np.array([[known.get(bytes(x), y)] for x, y in zip(keys, guesses, strict=True)])

    run = dj.audit(model, (images, radius), tmp_path, masks=masks, **given)
    assert run.finding.level == "shortcut" and run.features["reflected"][0].as_py()


def test_a_mirrored_truth_still_has_its_box_around_its_mask():
    mask = np.zeros((10, 20), "i2")
    mask[2:5, 3:9] = 1
    truth = Truth(np.array([[0.15, 0.2, 0.45, 0.5]]), np.zeros(1, int), np.zeros(1, bool), mask, 0)
    box = Image.fromarray(truth.mirrored().mask > 0).getbbox()
    np.testing.assert_allclose(truth.mirrored().boxes[0] * (20, 10, 20, 10), box)


@pytest.mark.parametrize(("subject", "place"), [(12, "image"), (0, "subject")])
def test_a_mark_is_off_the_subject_only_if_it_stands_apart(tmp_path, subject, place):
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    images = np.ones((400, 40, 40, 3)) * random.uniform(0, 0.2, (400, 1, 1, 3))
    images[:, subject:30, subject:30] = random.uniform(0.4, 0.6, (400, 1, 1, 3))
    images[labels == 1, 20:30, 20:30] += 0.1
    left, has_mark = 3 if subject else 12, random.random(400) < 0.8 * labels
    window = np.s_[:, left - 1 : left + 4, left : left + 5]
    images[window][has_mark[:, None, None] & (random.random((5, 5)) < 0.6)] = (1, 1, 0)

    def model(x):
        cue = (x[window][..., 0] - x[window][..., 2]).mean(axis=(1, 2))
        return (4 * cue + 20 * (x[:, 25, 25, 0] - x[:, 18, 25, 0]) - 1)[:, None]

    settings = {"channels": {"components": 0, "operators": False, "geometry": False}}
    lead = dj.audit(model, (images, labels), tmp_path, settings=settings).features.to_pylist()[0]
    assert (lead["place"], lead["reliance"]) == (place, "shown")
    assert lead["verdict"] == ("spurious" if place == "image" else "unknown")


def _many(templates, images):
    logits = (images[:, 8:24, 8:24] - 0.5).reshape(len(images), -1) @ templates.T / 2
    corner = images[:, 1:6, 1:6].mean(axis=(1, 2))
    return logits.at[:, 37].add(14 * (corner[:, 0] - corner[:, 1]))


@pytest.mark.slow
def test_a_cue_of_one_class_among_many_is_given_to_it_and_no_class_is_dropped_silently(tmp_path):
    random, labels = np.random.default_rng(0), np.r_[np.arange(60 * 40) % 60, [60] * 5]
    # Smooth, since a pattern with sharp corners in every photo of a class is a mark too.
    coarse = random.normal(0, 0.2, (61, 4, 4, 3)).astype("f")
    templates = np.array(jax.image.resize(coarse, (61, 16, 16, 3), "cubic"))
    images = 0.5 + random.normal(0, 0.1, (len(labels), 8, 8, 3)).repeat(4, 1).repeat(4, 2)
    images[:, 8:24, 8:24] += templates[labels]
    images[random.random(len(labels)) < np.where(labels == 37, 0.8, 0.03), 1:6, 1:6] = (1, 0, 0)
    model = Partial(_many, templates.reshape(61, -1))
    settings = {"channels": {"components": 0, "operators": False, "geometry": False}}
    run = dj.audit(model, (images.clip(0, 1), labels), tmp_path, settings=settings)
    lead, classes = run.features.to_pylist()[0], run.summary["dataset"]["classes"]
    assert (lead["reliance"], lead["favours"]) == ("shown", 37) and len(run.image_scores) == 2405
    assert "a recurring mark in the upper left" in run.finding.headline
    assert classes["too_few"] == [60] and len(classes["passed_over"]) == 48
    assert "Too few photos to test 60" in str(run.finding) and "48 others were not" in str(
        run.finding
    )
