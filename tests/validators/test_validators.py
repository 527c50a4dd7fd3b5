import jax
import numpy as np
import pytest
from flax import nnx
from PIL import Image
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.neighbors import NearestNeighbors

import detect_jax as dj
from detect_jax.core.task_settings import make_task
from detect_jax.validators import deep_knn, study
from detect_jax.validators.base import FitOptions
from detect_jax.validators.dropout import dropout_variation, has_dropout
from detect_jax.validators.inputs import open_test_inputs
from tests import blobs, toys
from tests.validators.test_contract import NOISE, configured


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "knn"}, "Did you mean 'deepknn'"),
        ({"kind": "daiv", "data": ""}, "validator.data"),
        ({}, "also set validator.kind"),
        ({"kind": "daiv", "acceptance": 95.0}, "give a share"),
        ({"kind": "daiv", "images": 10}, "at least 100"),
        ({"kind": "daiv", "epochs": 0}, "above zero"),
        ({"kind": "deepknn"}, "hidden layers"),
        ({"path": __file__}, "folder `validator`"),
    ],
)
def test_bad_validator_settings(tmp_path, data, settings, message):
    with pytest.raises(dj.InputError, match=message):
        configured(tmp_path, **{"data": data, **settings})


def test_deep_knn_is_tied_to_its_model_and_takes_images_of_any_size(tmp_path, data):
    assert configured(tmp_path) is None
    system = dj.load_system(blobs.classifier())
    validator = configured(tmp_path, system=system, kind="deepknn", data=data)
    larger = np.kron(blobs.blobs(64, seed=1)[0] / 255, np.ones((1, 2, 2, 1)))
    assert validator.accepts(larger).mean() > 0.7
    with pytest.raises(dj.InputError, match="another model"):
        configured(
            tmp_path, system=dj.load_system(blobs.classifier(1)), path=tmp_path / "validator"
        )


def test_deep_knn_matches_scikit_learn():
    training, queries = np.split(np.random.default_rng(0).normal(size=(720, 9)).astype("f"), [700])
    unit = [x / np.linalg.norm(x, axis=1, keepdims=True) for x in (training, queries)]
    expected = NearestNeighbors(n_neighbors=7).fit(unit[0]).kneighbors(unit[1])[0][:, -1]
    scorer = deep_knn.fit(training, FitOptions())
    np.testing.assert_allclose(jax.jit(lambda x: scorer(x))(queries), expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_auroc_and_confusion_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth, scores = random.random(80) < 0.4, random.integers(6, size=80).astype(float)
    assert study.auroc(scores[~truth], scores[truth]) == pytest.approx(roc_auc_score(truth, scores))
    rates, expected = (
        study.confusion_rates(truth, scores > 2),
        confusion_matrix(truth, scores > 2, normalize="all"),
    )
    names = ("true_negative", "false_positive", "false_negative", "true_positive")
    assert [rates[name] for name in names] == pytest.approx(expected.ravel())
    assert rates["accuracy"] == pytest.approx(expected.trace())


def test_dropout_variation_of_a_users_module_has_its_closed_form():
    class Summing(nnx.Module):
        def __init__(self):
            self.drop = nnx.Dropout(0.2, rngs=nnx.Rngs(0))

        def __call__(self, x):
            return self.drop(x).sum(axis=(1, 2, 3))

    system, task = dj.load_system(Summing()), make_task("regression", tolerance=1)
    assert has_dropout(system) and not has_dropout(dj.load_system(toys.model()))
    expected = np.sqrt(np.square(NOISE[:64]).sum(axis=(1, 2, 3)) * 0.2 / 0.8)
    assert np.mean(dropout_variation(system, task, NOISE[:64]) / expected) == pytest.approx(
        1, abs=0.03
    )


def test_the_study_of_labelled_inputs(tmp_path, data):
    good, bad = blobs.blobs(30, seed=2)[0], (NOISE[:20] * 255).astype("u1")
    (folder := tmp_path / "inputs").mkdir()
    lines = ["file;valid"]
    for index, image in enumerate([*good, *bad]):
        Image.fromarray(image).save(folder / f"{index}.png")
        lines += [f"{index}.png;{'yes' if index < 25 else 'no'}"] * (index < 45)
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    np.savez(tmp_path / "flat.npz", images=np.full((40, *toys.SHAPE), 200, "u1"))
    config = blobs.config("validate", blobs.write_data(tmp_path / "test.npz", 200, seed=3))
    del config["seeds"]
    config |= {
        "validator": {"kind": "deepknn", "data": data},
        "inputs": folder,
        "validity_labels": tmp_path / "labels.csv",
        "outliers": str(tmp_path / "flat.npz"),
    }
    summary = dj.run(config, tmp_path / "out")
    assert summary == dj.run(config, tmp_path / "out")
    assert min(summary["sets"][name]["auroc"] for name in ("noise", "outliers 1")) > 0.95

    verdicts = {int(row["image"][:-4]): row for row in toys.rows(tmp_path / "out", "verdicts")}
    assert [verdicts[i]["labelled_valid"] for i in (0, 24, 25, 44, 45)] == [
        True,
        True,
        False,
        False,
        None,
    ]
    accepted = np.array([verdicts[index]["valid"] for index in range(45)])
    assert accepted[:30].mean() > 0.8 and accepted[30:].mean() < 0.2
    assert summary["confusion"]["false_positive"] == pytest.approx(accepted[25:].sum() / 45)
    valid, invalid = summary["adequacy"]["valid"], summary["adequacy"]["invalid"]
    assert (valid["images"], invalid["images"], valid["images_for_coverage"]) == (25, 20, 20)
    assert all(invalid[name] > valid[name] for name in ("lsa", "dsa", "deep_gini", "mc_dropout"))
    assert 0 < valid["kmnc"] < valid["nc"] <= 1
    assert "MC-Dropout" in (tmp_path / "out/report.html").read_text()

    (tmp_path / "labels.csv").write_text("file,valid\n0.png,maybe\n1.png,no\n")
    with pytest.raises(dj.InputError, match="one column `valid`"):
        dj.run(config, tmp_path / "bad")


def test_validity_labels_take_the_words_of_any_sheet(tmp_path):
    np.savez(tmp_path / "d.npz", images=np.zeros((4, *toys.SHAPE), "u1"))
    for text, expected in (
        ("row,invalid\n0,Yes\n1,unsure\n2,-1\n3,skip\n", [0, np.nan, 1, np.nan]),
        ("row,verdict\n0,Valid\n1,?\n2,-1\n3,invalid\n", [1, np.nan, 0, 0]),
    ):
        (tmp_path / "l.csv").write_text(text)
        found = open_test_inputs(tmp_path / "d.npz", tmp_path / "l.csv").labelled_valid
        np.testing.assert_array_equal(found, expected)
