import numpy as np

import detect_jax as dj
from detect_jax.core.task_settings import make_task
from detect_jax.judges.classifier import ClassifierJudge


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
