import numpy as np
import pytest

import detect_jax as dj
from detect_jax.checkpoints.classifiers import load_classifier
from detect_jax.models.weights import weights_of
from tests.training.bars import classifier_config


def test_a_classifier_learns_resumes_and_is_a_system(bars, tmp_path):
    summary = dj.run(classifier_config(bars), tmp_path / "whole")
    assert summary["accuracy"] == 1 and summary["validation_images"] == 10
    system, data = dj.load_system(tmp_path / "whole/classifier"), np.load(bars)
    assert system.class_names == ("left", "right") and system.has_gradients
    np.testing.assert_array_equal(system(data["images"] / 255)[:, 0] > 0, data["labels"])
    dj.run(classifier_config(bars, training={"epochs": 5}), tmp_path / "resumed")
    assert dj.run(classifier_config(bars), tmp_path / "resumed") == summary
    with pytest.raises(dj.InputError, match="learning_rate was"):
        dj.run(classifier_config(bars, training={"learning_rate": 0.5}), tmp_path / "resumed")


@pytest.mark.slow
@pytest.mark.parametrize("head_only", [True, False])
def test_fine_tuning_changes_the_head_alone_or_everything(bars, tmp_path, head_only):
    dj.run(classifier_config(bars, training={"epochs": 1}), tmp_path / "first")
    start = {"path": tmp_path / "first/classifier"}
    dj.run(
        classifier_config(bars, classifier=start, training={"head_only": head_only}),
        tmp_path / "second",
    )
    before, after = (
        weights_of(load_classifier(tmp_path / n / "classifier").model) for n in ("first", "second")
    )
    changed = {name for name in before if (before[name] != after[name]).any()}
    assert changed == ({"head.kernel", "head.bias"} if head_only else set(before))


def test_other_classes_get_a_new_head_and_patience_stops_early(bars, tmp_path):
    dj.run(classifier_config(bars, training={"epochs": 1}), tmp_path / "first")
    noise = np.random.default_rng(0).integers(0, 256, (96, 8, 8, 3), np.uint8)
    np.savez(tmp_path / "noise.npz", images=noise, labels=np.arange(96) % 3)
    start, training = {"path": tmp_path / "first/classifier"}, {"epochs": 99, "patience": 2}
    summary = dj.run(
        classifier_config(tmp_path / "noise.npz", classifier=start, training=training),
        tmp_path / "second",
    )
    assert len(summary["history"]) == summary["best_epoch"] + 2
    assert dj.load_system(tmp_path / "second/classifier")(noise / 255).shape == (96, 3)
