"""The data's classes among a model's many."""

import numpy as np
import pytest

from detect_jax import InputError
from detect_jax.core.task_settings import make_task
from detect_jax.data import class_map, model_classes
from detect_jax.data.dataset import class_labels
from detect_jax.data.sources import open_dataset
from detect_jax.data.task_labels import best_match, matched_labels, rows_to_check
from tests import needs
from tests.data.test_layout import classes_of, write
from tests.data.test_task_labels import logits, matched

NAMES = [f"thing {at}, item{at}" for at in range(1000)]
NAMES[133:135], NAMES[281:283] = ["bittern", "crane"], ["tabby, tabby cat", "tiger cat"]
NAMES[517] = "crane"
TASK = make_task("multiclass", class_names=NAMES)


def found(folders, places, task=TASK):
    truth = np.arange(90) % len(places)
    values = logits(np.array(places)[truth], 1000, np.random.default_rng(0), lead=4)
    return matched(folders, truth, task, values)[: len(places)].tolist()


@pytest.fixture
def wordnet(monkeypatch):
    places, lemmas = {"n00000134": 134, "n00000517": 517}, {"n00000281": "tabby, tabby cat"}
    lemmas |= dict.fromkeys(places, "crane")
    monkeypatch.setattr(model_classes, "_wordnet", lambda: (places, lemmas))


def test_a_few_folders_by_name_synonym_number_or_wordnet_id(wordnet):
    assert found(["Tiger_Cat", "item7", "517"], [282, 7, 517]) == [282, 7, 517]
    assert found(["n00000517", "n00000134-crane", "n00000281"], [517, 134, 281]) == [517, 134, 281]
    assert found(["n00000517", "n00000134"], [517, 134], make_task("multiclass")) == [517, 134]


@pytest.mark.torch
def test_timm_gives_the_wordnet_ids():
    needs.module("timm")
    assert model_classes.classes_for(["n02123045", "n01440764"], (), 1001) == [[282], [1]]


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ("cats", "no class 'cats'. Did you mean 'tabby cat' or 'tiger cat'.*data.class_map"),
        ("crane", r"\[134, 517\] \(134 is 'crane', beside 'bittern'.*class_map='crane=134'"),
        ("n02123045", "WordNet id.* pip install timm"),
    ],
)
def test_a_name_that_fails_is_quoted_with_the_nearest(folder, message, monkeypatch):
    monkeypatch.setattr(model_classes, "_wordnet", lambda: ({}, {}))
    with pytest.raises(InputError, match=message):
        found([folder, "item7"], [281, 7])


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize(("count", "checked"), [(100, 200), (1000, 200), (1000, 1000)])
def test_many_classes_are_matched_on_few_rows(count, checked, is_named):
    random, truth = np.random.default_rng(0), np.arange(5 * count) % count
    words = [f"w{at:03d}" for at in (random.permutation(count) if is_named else range(count))]
    task = make_task("multiclass", class_names=[f"x{w}, {w}" for w in words] if is_named else None)
    labels = class_labels(np.array(words)[truth])
    rows = rows_to_check(labels, checked)
    assert labels.values[rows].max() > 0.9 * count
    values = logits(truth[rows], count, random, lead=4)
    assert (matched_labels(labels, task, values, rows) == truth).all()
    assert best_match(labels, task, values, rows).skill > 0.6
    with pytest.raises(InputError, match="near chance"):
        matched_labels(labels, task, random.permutation(values), rows)


def test_a_map_renames_and_merges_folders(tmp_path):
    write(tmp_path, "kittens/0.png", "Cats/1.png", "birds/2.png", "item7/3.png")
    given = class_map.parsed("kittens=tabby, tabby cat, cats = tabby, tabby cat,birds=134")
    assert given == class_map.parsed(given | {"birds": 134})
    dataset = open_dataset(tmp_path, class_map=given)
    assert list(classes_of(dataset).values()) == [NAMES[281], "134", "item7", NAMES[281]]
    assert found(dataset.labels.names, [134, 281, 7]) == [134, 281, 7]
    with pytest.raises(InputError, match=r"class_map must name.*Did you mean 'birds'"):
        open_dataset(tmp_path, class_map={"bird": "134"})
    with pytest.raises(InputError, match="cats=tabby,dogs=207"):
        class_map.parsed("tabby,207")
