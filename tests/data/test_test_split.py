import logging

import numpy as np
import pytest
from ml_collections import ConfigDict

from detect_jax.data import config as data
from tests.data.test_layout import classes_of, write


def split_of(path, **settings):
    return data.test_split_from(
        ConfigDict({"data": data.data_section() | settings | {"path": path}})
    )


def test_it_has_the_training_splits_classes_and_prints_nothing(tmp_path, caplog):
    caplog.set_level(logging.INFO, "detect_jax")
    train = [f"train/{name}/0.png" for name in ("ant", "cat", "dog")]
    write(tmp_path, *train, "test/ant/0.png", "test/dog/0.png", "stray.png")
    assert classes_of(split_of(tmp_path)) == {"test/ant/0.png": "ant", "test/dog/0.png": "dog"}
    found = split_of(tmp_path, classes="dog,cat")
    assert found.labels.names == ("dog", "cat") and classes_of(found) == {"test/dog/0.png": "dog"}
    assert not caplog.text
    assert split_of(tmp_path, split="all") is split_of(tmp_path, split="test") is None


@pytest.mark.parametrize(
    "files", ["a/0 b/0", "train/a/0 train/b/0 val/a/0", "train/a/0 train/b/0 test/0", "0 1"]
)
def test_there_is_none_without_labelled_test_images(tmp_path, files):
    write(tmp_path, *(f"{name}.png" for name in files.split()))
    assert split_of(tmp_path) is split_of(tmp_path, classes="b,a") is None


def test_a_tables_column_gives_it(tmp_path):
    root = write(tmp_path / "data", "0.png", "1.png", "2.png")
    rows = "file,kind,site,split\n0.png,cat,x,train\n1.png,dog,y,train\n2.png,dog,x,test\n"
    (tmp_path / "t.csv").write_text(rows)
    found = split_of(root, labels=str(tmp_path / "t.csv"), columns="kind")
    assert classes_of(found) == {"2.png": "dog"}


def test_arrays_are_numbered_as_the_training_split(tmp_path):
    images = np.zeros((3, 4, 4), np.uint8)
    np.savez(
        tmp_path / "d.npz", x_train=images, y_train=[3, 5, 7], x_test=images + 1, y_test=[7, 9, 5]
    )
    found = split_of(tmp_path / "d.npz")
    assert found.labels.values.tolist() == [2, 1] and found.picture(0).min() == 1
    np.savez(tmp_path / "whole.npz", x=images, y=[3, 5, 7])
    assert split_of(tmp_path / "whole.npz", classes="5,3") is None
