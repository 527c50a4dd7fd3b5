import dataclasses

import numpy as np
import pytest

import detect_jax as dj
from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import make_task
from detect_jax.judges.classifier import ClassifierJudge
from detect_jax.judges.config import judge_from
from detect_jax.registry import resolved
from tests.judges.test_contract import BLUE, RED, redness
from tests.judges.test_judges import IMAGES, judge


def test_the_classifier_judge_votes_labels_and_abstains():
    system = dj.load_system(lambda x: 20 * x[:, 0, 0] - 10)
    judge = ClassifierJudge(system, make_task("binary"), threshold=0.4, min_margin=1.0)

    def images(*logits):
        return (np.array(logits, "f").reshape(-1, 1, 1, 1) + 10) / 20

    votes = judge.relevance(images(5, 5, 5, -5, -5, 0.5, 5), images(4.5, 3.5, 2, 1, -8, 9, np.nan))
    assert votes == [
        "irrelevant",
        "abstain",
        "relevant",
        "relevant",
        "relevant",
        "abstain",
        "abstain",
    ]
    np.testing.assert_array_equal(judge.label(images(3, -3, 0.5, np.nan)), [1, 0, np.nan, np.nan])
    judge.count_by_margin()
    low, high = np.random.default_rng(0).uniform(1.1, 9, (2, 200)) * np.repeat([-1, 1], 100)
    votes = judge.relevance(images(*low), images(*high))
    assert votes == judge.relevance(images(*high), images(*low)) and len(set(votes)) == 3


def rivals(images):
    return redness(images) * np.array([-1, 1], "f")


@pytest.mark.parametrize(
    ("task", "model", "names"),
    [
        ({"kind": "multiclass"}, redness, ()),
        ({"kind": "multiclass", "target": "red", "class_names": "blue,red"}, redness, ()),
        ({"kind": "binary", "target": 15}, redness, ()),
        ({"kind": "binary"}, rivals, ()),
        ({"kind": "binary", "class_names": "blue,red"}, lambda x: -redness(x), ("red", "blue")),
        ({"kind": "multiclass", "class_names": "blue,red"}, lambda x: -rivals(x), ("Red", "Blue")),
        ({"target": "red", "class_names": "a,b,red"}, lambda x: -rivals(x), ("red", "blue")),
    ],
)
def test_a_judge_may_have_another_head_and_class_order(tmp_path, task, model, names):
    system = dataclasses.replace(dj.load_system(model), class_names=names)
    asked = judge(tmp_path, task, model=system, returns="logits")
    assert asked.label(np.stack([RED, BLUE])).tolist() == [1, 0]
    assert asked.relevance(np.stack([RED] * 2), np.stack([BLUE, RED])) == ["relevant", "irrelevant"]


def test_a_judge_of_other_classes_takes_the_blame(tmp_path):
    config = resolved({"task": {"kind": "multiclass"}, "judge": {"model": redness}})
    three = dj.load_system(lambda images: images.mean(axis=(1, 2)))
    with pytest.raises(
        dj.InputError, match=r"judge .* 2 classes apart, and the model under test 3"
    ):
        judge_from(config, RunStore(tmp_path), IMAGES, three)
    with pytest.raises(dj.InputError, match=r"The judge .*judge\.target"):
        judge(tmp_path, model=three)
