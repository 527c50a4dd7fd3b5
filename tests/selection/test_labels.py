import numpy as np
import pytest

import detect_jax as dj
from detect_jax.core.task_settings import make_task
from detect_jax.data.answers import Meanings
from detect_jax.selection.labels import read_answers


def answers(tmp_path, text, task=None, classes=3):
    (tmp_path / "labels.csv").write_text(text)
    meanings = Meanings(task or make_task("multiclass", class_names="sea_lion,7,0"), classes)
    return read_answers(tmp_path / "labels.csv", ["a/b.png", "c.png", "12"], meanings)


@pytest.mark.parametrize(
    "text",
    [
        "a/b.png,0\nc.png,?\n12,sea_lion\n",
        "\ufeffBatch\r\n\r\nLabel;Notes;Input\r\n0,0;x;A\\B.PNG\r\n;;c.png\r\nSea Lion.;;12.0\r\n",
        "input\tlabel\n./a/b.png\t2\n12\tSEA_LION\n12\tsea lion\nother.png\t7\n",
    ],
)
def test_labels_are_read_as_people_type_them(tmp_path, text):
    np.testing.assert_array_equal(answers(tmp_path, text), [2, np.nan, 0])  # a name beats an index


def test_labels_of_binary_tasks_and_regressions(tmp_path):
    binary, regression = make_task("binary"), make_task("regression", tolerance=1)
    assert answers(tmp_path, "a/b.png,Yes\nc.png,negative\n12,1", binary, 2).tolist() == [1, 0, 1]
    found = answers(tmp_path, "a/b.png;-0,5\nc.png;1e2\n12;-1", regression, 0)
    assert found.tolist() == [-0.5, 100, -1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input,label\nc.png,sea_loin\n", "Line 2.*Did you mean 'sea_lion'"),
        ("input,label\nc.png,7\nc.png,0\n", "Lines 2 and 3"),
        ("input,label\nd.png,7\n", "no input of the pool"),
        ("input,label\nc.png,1.5\n", "index from 0 to 2"),
        ("a,b,c\n1,2,3\n", "columns `input` and `label`"),
    ],
)
def test_labels_that_cannot_be_right_are_refused(tmp_path, text, message):
    with pytest.raises(dj.InputError, match=message):
        answers(tmp_path, text)
