"""Real detectors on real driving frames."""

import runpy

import jax
import numpy as np
import pytest

import detect_jax as dj
from detect_jax.cli import main
from detect_jax.core import box_layouts
from detect_jax.core.task_settings import make_task
from tests import driving, needs, toys

CAR = 2


@pytest.fixture(scope="module")
def weights(shared, tmp_path_factory):
    return driving.write_dequantised(shared, tmp_path_factory.mktemp("yolo") / "v8n.safetensors")


def cars(output, threshold):
    boxes = box_layouts.corners(output, "yolov8", (1, 1))
    found = box_layouts.detections(boxes, output[4:].T, threshold)
    return found[found[:, 5] == CAR]


@pytest.mark.slow
def test_the_port_finds_the_cars_that_onnxruntime_finds(shared, weights):
    """Their graph also rounds every activation to 8 bits, so confidences differ a little."""
    images, theirs = (
        driving.frames(shared, range(0, 64, 4)),
        dj.load_system(shared / driving.DETECTOR),
    )
    assert theirs.class_names[CAR] == "car"
    matched = 0
    for pair in zip(dj.load_system(weights)(images), theirs(images), strict=True):
        for one, other in (pair, pair[::-1]):
            for box in cars(one, 0.5):
                assert box_layouts.intersection_over_union(box, cars(other, 0.25)).max() > 0.85
                matched += 1
    assert matched >= 10


@pytest.mark.slow
def test_a_detection_run_makes_a_real_car_vanish(shared, weights, tmp_path, capsys):
    dj.save_generator(driving.fitted_generator(shared, 700), tmp_path / "generator")
    settings = {
        "generator.path": tmp_path / "generator",
        "system.model": weights,
        "system.size": 128,
    }
    settings |= {"task.kind": "detection", "task.target": CAR, "seeds": 4, "screening.top_k": 2}
    flags = ["--config=detect", f"--workdir={tmp_path / 'run'}", "--config.oracles=both"]
    flags += [f"--config.{key}={value}" for key, value in settings.items()]
    assert main([*flags, "--dry_run"]) == main(flags) == 0
    assert "model queries" in capsys.readouterr().out
    cases = [case for case in toys.rows(tmp_path / "run") if case["oracle"] == "misclassification"]
    assert len(cases) >= 5 and min(case["score_before"] for case in cases) > 0.6
    system = dj.load_system(weights, size=128)
    for column, present in (("original", True), ("image", False)):
        outputs = system(toys.read_images(tmp_path / "run", cases, column))
        assert ((outputs[:, 4 + CAR].max(axis=1) >= 0.25) == present).all()


@pytest.mark.slow
def test_fastestdet_sees_the_car_and_not_an_empty_road(shared):
    system = dj.load_system(next((shared / "data/fastestdet").glob("*.onnx")), bgr=True)
    (frame,) = driving.frames(shared, [13])
    near = np.stack([frame[130:330, :200], frame[280:, 200:400]])
    task = make_task("detection", CAR, layout="fastestdet", threshold=0.5)
    assert task.predict(task.read(system(near))).tolist() == [1, 0]


def test_detr_logits_leave_out_the_empty_class():
    logits = np.log([[[0.1, 0.2, 0.7], [0.6, 0.1, 0.3]]]) + 5
    np.testing.assert_allclose(make_task("detection", layout="detr").read(logits), [[0.6, 0.2]])


@pytest.mark.slow
def test_the_papers_car_study_mines_channels_without_a_judge(tmp_path):
    def detector(images):
        return jax.nn.sigmoid(toys.model()(images))[:, None]

    cars = runpy.run_path(needs.ROOT / "configs/paper/cars.py")["get_config"]()
    config = toys.config(judge={"kind": "none"}, screening={"top_k": 3}, oracles=cars["oracles"])
    config["system"] = {"model": detector}
    config["task"] = cars["task"] | {"target": 1, "layout": "scores"}
    dj.run(config, tmp_path)
    cases = toys.rows(tmp_path)
    before, after = (
        np.asarray(toys.model()(toys.read_images(tmp_path, cases, column)))
        for column in ("original", "image")
    )
    mined = np.array([case["oracle"] == "confidence" for case in cases])
    assert 0 < mined.sum() < len(cases) and (before.argmax(axis=1) == 1).all()
    assert ((before - after)[mined, 1] > 0.399 * np.abs(before[mined, 1])).all()
    assert (after[~mined].argmax(axis=1) != 1).all()
    assert "Influential features" in (tmp_path / "report.html").read_text()
    with pytest.raises(dj.InputError, match=r"task\.rule was 'top_class'"):
        dj.run(config | {"task": config["task"] | {"rule": "threshold"}}, tmp_path)
