"""What cells mean: lists, -1 and blanks, and one-hot columns."""

import csv
import json
import logging

import numpy as np
import pytest
from sklearn.preprocessing import MultiLabelBinarizer

from detect_jax import InputError
from detect_jax.data.answers import NO_ANSWER
from detect_jax.data.label_table import read_label_table
from detect_jax.data.sources import open_dataset
from tests.data.test_layout import classes_of, write

SETS = [["sleeves"], ["print"], ["sleeves", "print"], ["hood"], ["hood", "print", "sleeves"]]


def saved(tmp_path, **columns):
    names = [f"p{row:03}.png" for row in range(len(next(iter(columns.values()))))]
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["file", *columns], *zip(names, *columns.values(), strict=True)]
        )
    return tmp_path / "t.csv", names


def by_name(labels):
    return dict(zip(labels.names, labels.values.T.tolist(), strict=True))


def expected(sets):
    binarizer = MultiLabelBinarizer()
    values = binarizer.fit_transform(sets)
    return dict(zip(map(str, binarizer.classes_), values.T.tolist(), strict=True))


WRITERS = [
    *(separator.join for separator in ("|", " | ", ";", ",", ", ")),
    *(json.dumps, repr, lambda labels: str(np.array(labels))),
    lambda labels: json.dumps({"choices": labels}) if labels[1:] else labels[0],
]


@pytest.mark.parametrize("written", WRITERS)
def test_every_list_that_holds_a_label_is_positive(tmp_path, written):
    rng = np.random.default_rng(0)
    for _ in range(10):
        sets = [rng.permutation(SETS[at % 5]).tolist() for at in rng.permutation(20)]
        _, labels = read_label_table(*saved(tmp_path, findings=list(map(written, sets))))
        assert by_name(labels) == expected(sets)


@pytest.mark.parametrize("separator", [" ", "+", "/"])
def test_words_that_may_be_lists_or_names_are_asked_about(tmp_path, separator):
    cells = list(map(separator.join, SETS))
    table = saved(tmp_path, findings=cells)
    with pytest.raises(InputError, match=r"either a list .* data\.columns.* data\.classes"):
        read_label_table(*table)
    for columns in (["Sleeves"], ["findings", "sleeves"]):
        assert by_name(read_label_table(*table, columns)[1]) == {"sleeves": [1, 0, 1, 0, 1]}
    assert read_label_table(*table, classes=cells[1:3])[1].names == tuple(sorted(cells))
    with pytest.raises(InputError, match=r"no label column 'sleeve'.*Did you mean 'sleeves'"):
        read_label_table(*saved(tmp_path, findings=list(map("|".join, SETS))), ["sleeve"])


def test_numbers_in_a_cell(tmp_path):
    _, labels = read_label_table(*saved(tmp_path, target=["16 0", "0", "16", "2 16", "2"]))
    assert by_name(labels) == expected([[16, 0], [0], [16], [2, 16], [2]])
    _, labels = read_label_table(*saved(tmp_path, target=["[0, 1]", "[1. 0.]", "[0, 1]"]))
    assert labels.values.tolist() == [1, 0, 1]
    _, labels = read_label_table(*saved(tmp_path, target=["[1, 1, 0]", "[0, 0, 0]"]))
    assert labels.values.tolist() == [[1, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    "classes",
    [
        ["bear", "polar bear", "hot dog", "dog", "bat", "baseball", "baseball bat"],
        ["maillot", "maillot, tank suit", "tench, Tinca tinca"],
        ["ace of clubs", "ace of hearts", "two of clubs", "two of hearts", "joker"],
        ["T-shirt/top", "Shirt", "A", "A+", "3+3", "3+4", "4+3"],
        ["hotdog", "not hotdog"],
    ],
)
def test_classes_with_long_names_stay_classes(tmp_path, classes):
    _, labels = read_label_table(*saved(tmp_path, label=classes))
    assert [labels.names[value] for value in labels.values] == classes


def test_data_classes_makes_classes_of_lists(tmp_path, caplog):
    table, names = saved(tmp_path, findings=list(map("|".join, SETS)))
    dataset = open_dataset(write(tmp_path / "data", *names), table, classes=["sleeves", "print"])
    assert classes_of(dataset) == {"p000.png": "sleeves", "p001.png": "print"}
    assert dataset.labels.names == ("sleeves", "print") and "2 images" in caplog.text


def test_uncertain_and_blank_rows_are_left_out_and_named(tmp_path, caplog):
    table = saved(tmp_path, sleeves=["-1", "", "0", "1.0", "-1.0", "uncertain"])
    positions, labels = read_label_table(*table)
    assert positions.tolist() == [2, 3] and by_name(labels) == {"sleeves": [0, 1]}
    assert "read as uncertain or unlabelled, in t.csv): p000.png, p004.png" in caplog.text
    assert "read as no label and not as no, in t.csv): p001.png" in caplog.text
    assert "p005.png" in caplog.text


def test_numbers_as_numpy_and_spreadsheets_write_them(tmp_path):
    cells = [f"{1:.18e}", "0,00E+00", "-1e+00", "1.000000", "\uff10"]
    assert by_name(read_label_table(*saved(tmp_path, hat=cells))[1]) == {"hat": [1, 0, 1, 0]}
    with pytest.raises(InputError, match="no column that labels"):
        read_label_table(*saved(tmp_path, id=[500, 501, 502]))


def test_minus_one_in_other_tables(tmp_path, caplog):
    caplog.set_level(logging.INFO, "detect_jax")
    assert by_name(read_label_table(*saved(tmp_path, hat=[1, -1]))[1]) == {"hat": [1, 0]}
    assert "-1 is read as no" in caplog.text
    positions, labels = read_label_table(*saved(tmp_path, a=[1, -1, 0, 1], b=[0, 0, 0, 1]))
    assert positions.tolist() == [0, 2, 3] and by_name(labels) == {"a": [1, 0, 1], "b": [0, 0, 1]}
    assert read_label_table(*saved(tmp_path, label=[2, -1, 0, 1]))[1].names == ("0", "1", "2")
    assert len(read_label_table(*saved(tmp_path, label=[-2, -1, 0, 1]))[1].names) == 4
    mood = saved(tmp_path, mood=[-1, 0, 1])
    assert read_label_table(*mood, classes=["-1", "0", "1"])[1].names == ("-1", "0", "1")
    sheet = saved(tmp_path, valid=[1, -1, ""])
    assert by_name(read_label_table(*sheet, blank=NO_ANSWER)[1]) == {"valid": [1, 0]}


@pytest.mark.parametrize("columns", [{"a": [1, -1, ""]}, {"a": [1, -1, 1], "b": [1, 0, -1]}])
def test_minus_one_without_a_zero_has_two_readings(tmp_path, columns):
    with pytest.raises(InputError, match=r"'a' .* Either -1 means no .* or -1 means uncertain"):
        read_label_table(*saved(tmp_path, **columns), ["a"])


def test_a_one_hot_table_gives_classes_in_its_columns_order(tmp_path):
    _, labels = read_label_table(*saved(tmp_path, short=[1, 0, 0], long=[0.0, 1.0, 1.0]))
    assert (labels.values.tolist(), labels.names) == ([0, 1, 1], ("short", "long"))
    assert labels.one_hot
    assert read_label_table(*saved(tmp_path, short=[1, 0, 1], long=[0, 1, 1]))[1].are_attributes
    table = saved(tmp_path, a=[1, 0, 1], b=[0, 1, 1], split=["train", "train", "test"])
    assert read_label_table(*table, split="train")[1].are_attributes


def test_a_split_without_labels_does_not_borrow_anothers(tmp_path):
    table = saved(tmp_path, label=["a", "b", ""], split=["train", "train", "test"])
    with pytest.raises(InputError, match="in this split has a label"):
        read_label_table(*table, split="test")
