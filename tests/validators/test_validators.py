import jax
import numpy as np
import pytest
from flax import nnx
from ml_collections import ConfigDict
from PIL import Image
from scipy import special, stats
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.neighbors import NearestNeighbors

import detect_jax as dj
from detect_jax.core.store import RunStore
from detect_jax.core.task_settings import make_task
from detect_jax.models.pixelcnn import PixelCnn, PixelCnnSpec, log_probability
from detect_jax.validators import deep_knn, study
from detect_jax.validators.base import Recipe
from detect_jax.validators.config import validator_from, validator_section
from detect_jax.validators.dropout import dropout_variation, has_dropout
from tests import blobs, toys

NOISE = np.random.default_rng(0).random((200, *toys.SHAPE), np.float32)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return blobs.write_data(tmp_path_factory.mktemp("blobs") / "train.npz", 2000)


def configured(workdir, shape=toys.SHAPE, system=None, **settings):
    section = ConfigDict(validator_section())
    section.update({k: str(v) if k in ("data", "path") else v for k, v in settings.items()})
    return validator_from(section, RunStore(workdir), shape, system)


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        pytest.param("pixelcnn", {"width": 6, "depth": 1, "epochs": 2}, marks=pytest.mark.slow),
        ("daiv", {"width": 24, "epochs": 20}),
        ("deepknn", {}),
        ("deepsvdd", {"epochs": 8}),
    ],
)
def test_a_validator_accepts_95_percent_rejects_noise_and_is_stored(tmp_path, data, kind, sizes):
    system, fresh = dj.load_system(blobs.classifier()), blobs.blobs(1000, seed=1)[0] / 255
    first = configured(tmp_path, system=system, kind=kind, data=data, **sizes)
    assert not (tmp_path / "validator").exists()
    assert 0.9 < first.accepts(fresh).mean() < 0.99
    assert first.accepts(NOISE).mean() < 0.1
    again = configured(tmp_path / "other", system=system, path=tmp_path / "validator")
    assert again.fingerprint == first.fingerprint
    np.testing.assert_allclose(
        again.fitted.scores(fresh[::-1])[::-1], first.fitted.scores(fresh), 1e-4, 1e-6
    )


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
    scorer = deep_knn.fit(training, Recipe())
    np.testing.assert_allclose(jax.jit(lambda x: scorer(x))(queries), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(5, 6, 3), pytest.param((17, 18, 1), marks=pytest.mark.slow)])
def test_pixelcnn_sees_only_earlier_pixels(shape):
    network, pixels = PixelCnn(PixelCnnSpec(shape, 1, 4, 2)), shape[0] * shape[1]
    images = np.tile(
        np.random.default_rng(0).uniform(-1, 1, shape).astype("f"), (pixels + 1, 1, 1, 1)
    )
    images.reshape(pixels + 1, pixels, -1)[np.arange(pixels), np.arange(pixels)] += 5
    mixtures = np.asarray(jax.jit(lambda net, x: net(x))(network, images)).reshape(
        pixels + 1, pixels, -1
    )
    moved = np.abs(mixtures[:-1] - mixtures[-1]).max(axis=2) > 1e-6  # [changed, affected]
    assert not np.tril(moved).any()
    assert np.diag(moved, shape[1]).all() and np.diag(moved, 1).mean() > 0.8


def test_the_logistic_mixture_is_a_distribution():
    random, levels = np.random.default_rng(0), np.linspace(-1, 1, 256, dtype="f")
    mixture = random.normal(size=(3, 10)).astype("f") - [0, 0, 0, 0, 2, 2, 2, 0, 0, 0]
    red, edges = (
        (mixture[:, 1], np.exp(mixture[:, 4])),
        np.r_[-np.inf, levels[1:] - 1 / 255, np.inf],
    )
    weights, chance = special.softmax(mixture[:, 0]), jax.jit(log_probability)
    expected = np.diff(stats.logistic.cdf(edges[:, None], *red), axis=0)
    grey = np.exp(chance(levels[:, None], mixture[:, [0, 1, 4]]))
    np.testing.assert_allclose(grey, expected @ weights, rtol=1e-3)
    # Summed over green and blue, a colour's chance is that of its red.
    colours = np.stack(np.meshgrid(levels[100], levels, levels), axis=-1).reshape(-1, 3)
    assert np.exp(chance(colours, mixture)).sum() == pytest.approx(grey[100], rel=1e-3)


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
