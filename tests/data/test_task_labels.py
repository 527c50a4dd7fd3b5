import numpy as np
import pytest
from scipy.stats import chi2_contingency, norm

from detect_jax import InputError
from detect_jax.core.task_settings import make_task
from detect_jax.data.class_order import Evidence
from detect_jax.data.dataset import Labels, class_labels
from detect_jax.data.task_labels import matched_labels, rows_to_check

BINARY, MULTICLASS = make_task("binary"), make_task("multiclass")


def logit(truth, accuracy, rng):
    return ((2 * truth - 1) * norm.ppf(accuracy) + rng.normal(size=len(truth)))[:, None]


def logits(truth, count, rng, lead=2.0):
    return lead * np.eye(count)[truth] + rng.normal(size=(len(truth), count))


def matched(names, truth, task, values):
    """`names` are the model's classes in its own order."""
    labels = class_labels(np.array(names)[truth])
    rows = rows_to_check(labels)
    return matched_labels(labels, task, values[rows], rows)


@pytest.mark.parametrize("names", [("Short", "long"), ("10", "2"), ("long", "short"), ("z", "a")])
@pytest.mark.parametrize(("accuracy", "share"), [(0.95, 0.5), (0.6, 0.5), (0.7, 0.03)])
def test_two_classes_are_ordered_by_the_predictions(names, accuracy, share, caplog):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        truth = (rng.random(3000) < share).astype(int)
        assert (matched(names, truth, BINARY, logit(truth, accuracy, rng)) == truth).all()
    assert f"0 = {names[0]}, 1 = {names[1]}, going by its predictions" in caplog.text


@pytest.mark.parametrize("seed", range(12))
def test_many_classes_in_any_order(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(3, 13))
    words = [f"{rng.choice(list('abcABC'))}{index}" for index in range(count)]
    for names in (sorted(words), list(rng.permutation(words)), sorted(map(str, range(12)))):
        truth = rng.integers(len(names), size=1000)
        assert (matched(names, truth, MULTICLASS, logits(truth, len(names), rng)) == truth).all()


def test_more_classes_than_photos_follow_a_habit_or_are_refused():
    rng, names = np.random.default_rng(0), [f"n{index:03d}" for index in range(600)]
    truth = np.arange(1200) % 600
    values = logits(truth, 600, rng, lead=4)
    assert (matched(names, truth, MULTICLASS, values) == truth).all()
    with pytest.raises(InputError, match=r"task\.class_names"):
        matched(rng.permutation(names), truth, MULTICLASS, values)


def test_a_model_near_chance_is_refused():
    truth, refused = np.arange(600) % 2, 0
    for seed in range(40):
        try:
            matched(("a", "b"), truth, BINARY, logit(truth, 0.5, np.random.default_rng(seed)))
        except InputError as error:
            refused += "near chance" in str(error) and "system.mean" in str(error)
    assert refused >= 36


@pytest.mark.parametrize("names", [("a", "b"), ("z", "a"), ("a", "b", "c")])
def test_classes_that_are_never_predicted_are_ordered_by_their_ranking(names):
    rng, count = np.random.default_rng(0), len(names)
    truth = rng.integers(1, count, 2000) * (rng.random(2000) < 0.05)
    values = logits(truth, count, rng, lead=3) + 20 * np.eye(count)[0]
    assert (matched(names, truth, MULTICLASS, values) == truth).all()
    with pytest.raises(InputError, match="near chance"):
        matched(names, truth, MULTICLASS, rng.permutation(values))


def test_a_folder_is_found_by_any_synonym_or_is_named():
    rng, truth = np.random.default_rng(0), np.arange(200) % 2
    names = ["crane", "tabby, tabby cat", "tench, Tinca tinca", "crane"]
    task, values = make_task("multiclass", class_names=names), logits(truth + 1, 4, rng)
    assert (matched(("Tabby_cat", "tench"), truth, task, values) == truth + 1).all()
    for folders, message in {
        ("tabby", "tenchh"): "no class 'tenchh'. Did you mean 'tench'",
        ("tabby", "crane"): r"'crane' fits its classes \[0, 3\]",
        ("tabby", "tabby cat"): "'tabby cat' all name its class 1",
    }.items():
        with pytest.raises(InputError, match=message):
            matched(folders, truth, task, values)


def test_a_poor_model_may_pass_only_with_a_stated_order(caplog):
    rows = np.arange(400)
    labels, values = Labels(rows % 2, ("a", "b")), np.where(rows % 4 < 2, 1.0, -1)[:, None]
    named = make_task("binary", class_names="b,a")
    assert (matched_labels(labels, named, values, rows, may_be_poor=True) == 1 - rows % 2).all()
    assert "near chance" in caplog.text
    with pytest.raises(InputError, match="near chance"):
        matched_labels(labels, BINARY, values, rows, may_be_poor=True)


def test_a_stated_order_is_followed_or_refused():
    rng, truth = np.random.default_rng(0), np.arange(400) % 2
    values, task = logit(truth, 0.9, rng), make_task("binary", class_names="short,long")
    assert (matched(("Short", "long"), truth, task, values) == truth).all()
    with pytest.raises(InputError, match="if its order is long,Short"):
        matched(("long", "Short"), truth, task, values)
    with pytest.raises(InputError, match="matched by number"):
        matched(("1", "0"), truth, BINARY, values)
    truth = np.arange(400) % 4
    with pytest.raises(InputError, match="if its order is a,b,d,c"):
        task = make_task("multiclass", class_names="a,b,c,d")
        matched(list("abdc"), truth, task, logits(truth, 4, rng))


def test_a_few_photos_need_names():
    truth, values = np.array([0, 0, 1, 1]), np.array([[-1.0], [1], [1], [1]])
    assert (matched(("a", "b"), truth, make_task("binary", None, "a,b"), values) == truth).all()
    with pytest.raises(InputError, match="cannot be told"):
        matched(("a", "b"), truth, BINARY, values)


def test_attributes():
    rng, rows = np.random.default_rng(0), np.arange(400)
    truth = (rng.random((400, 3)) < [0.5, 0.06, 0.5]).astype(np.int8)
    values = np.hstack([logit(column, 0.8, rng) for column in truth.T])
    table, named = Labels(truth, ("x", "y", "z")), make_task("binary", "y", "x,y,z")
    folders = Labels(1 - truth[:, 1], ("with", "without"))
    shuffled = Labels(truth[:, [1, 2, 0]], ("y", "z", "x"))
    for labels, task in ((table, make_task("binary", 1)), (shuffled, named), (folders, named)):
        assert (matched_labels(labels, task, values, rows) == truth[:, 1]).all()
    two_logits = values[:, :1] * [-1, 1]
    found = matched_labels(Labels(truth[:, :1], ("label",)), MULTICLASS, two_logits, rows)
    assert (found == truth[:, 0]).all()
    with pytest.raises(InputError, match="do not fit"):
        matched_labels(table, MULTICLASS, values, rows)


def test_the_test_of_chance_is_pearsons_for_two_classes():
    rng = np.random.default_rng(0)
    truth = (rng.random(200) < 0.3).astype(int)
    said = np.where(rng.random(200) < 0.7, truth, 1 - truth)
    table = np.histogram2d(truth, said, 2)[0]
    z = Evidence(truth, said, np.eye(2)[said]).z(np.arange(2))
    assert z**2 == pytest.approx(chi2_contingency(table, correction=False)[0] * 199 / 200)
