"""The study, on small made-up data in the real files' formats, and its statistics."""

import csv
import gzip
import io
import json
import lzma
import shutil
import struct
import zipfile

import numpy as np
import pytest
from scipy import stats

import detect_jax as dj
from detect_jax import registry
from detect_jax.data import png
from detect_jax.models import presets
from detect_jax.models.weights import weights_of
from detect_jax.selection.retraining import Examples
from detect_jax.selection.study import attacks, corruptions, fault_clusters, ranking, subject
from detect_jax.selection.study.runner import SUBJECTS
from tests import needs, toys


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("data"), np.random.default_rng(0)

    def put(name, content):
        (folder / name).parent.mkdir(exist_ok=True)
        pack = {"gz": gzip.compress, "xz": lzma.compress}.get(name[-2:], bytes)
        (folder / name).write_bytes(pack(content.encode() if isinstance(content, str) else content))

    digits, shapes = np.arange(200) % 10, random.random((10, 16, 16)) > 0.5
    for name in ("train", "t10k"):
        images = (shapes[digits] * 100 + random.integers(155, size=(200, 16, 16))).astype("B")
        head = struct.pack(">4I", 0x803, 200, 16, 16)
        put(f"mnist/{name}-images-idx3-ubyte.gz", head + images.tobytes())
        put(
            f"mnist/{name}-labels-idx1-ubyte.gz",
            struct.pack(">2I", 0x801, 200) + bytes(list(digits)),
        )
    np.savez(buffer := io.BytesIO(), x_test=images, y_test=digits)
    put("usps/usps.npz", buffer.getvalue())

    angles = random.normal(0, 0.3, 600)
    rows = "".join(f"{100 + index},{angle},0\n" for index, angle in enumerate(angles))
    put("udacity_ch2/CH2_final_evaluation.csv", "frame_id,steering_angle,public\n" + rows)
    with zipfile.ZipFile(folder / "udacity_ch2/frames_160x120.zip", "w") as archive:
        for index, angle in enumerate(angles):
            frame = 0.5 + angle * np.linspace(-1, 1, 8)[:, None] + random.normal(0, 0.1, (6, 8, 3))
            archive.writestr(f"{100 + index}.png", png.encode(frame))

    def flags(width, count=300):
        labels = (random.random(count) < 0.3).astype(int)
        chance = 0.3 + 0.15 * labels[:, None] * (np.arange(width) % 2)
        return zip(
            (random.random((count, width)) < chance).astype(int), labels.tolist(), strict=True
        )

    def texts():
        return [(" ".join(f"word{i}" for i in np.flatnonzero(x)), y) for x, y in flags(30)]

    for name in ("train", "test"):
        lines = (json.dumps({"text": text, "label": label}) for text, label in texts())
        put(f"imdb/{name}.jsonl.xz", "\n".join(lines))
    put("customer_reviews/CR.train", "".join(f"{text}\t{label}\r\n" for text, label in texts()))
    header = ["Package", "Malware", "execve", "nr_syscalls", *map(str, range(28))]
    for year in (2019, 2020):
        rows = [["a\nb", y, 7 * x[0], 99, *x[1:], y] for x, y in flags(30)]
        csv.writer(text := io.StringIO()).writerows(
            [[*header, "WRITE_VOICEMAIL", "Scanners"], *rows]
        )
        put(f"kronodroid/Test-set-{year}.csv.gz", text.getvalue())
    rows = [",".join([*map(str, x), ("goodware", "malware")[y]]) for x, y in flags(30)]
    put("tuandromd/TUANDROMD.csv.gz", "\n".join([*rows, "," * 30, *rows]))
    return folder


def config(data, **changes):
    return {
        "experiment": "selection_study",
        "data": {"path": data},
        "budgets": "5,35",
        "repeats": 2,
        "retraining": {"repeats": 1, "epochs": 1, "replay": 20},
        "pool_size": 80,
        "reducer": "pca",
    } | changes


def untimed(workdir):
    return [row | {"cpu_seconds": 0} for row in toys.rows(workdir, "trials")]


@pytest.mark.slow
def test_a_study_resumes_with_the_results_of_an_unbroken_one(data, tmp_path):
    settings = config(data, subjects="kronodroid", shifts="adversarial,temporal")
    summary = dj.run(settings, tmp_path)
    whole = untimed(tmp_path)
    assert len(whole) == 2 * 2 * 15 * 2 and len(summary["pipelines"]) == 2 * 2 * 4
    assert all((row["retraining_2"] is None) == (row["repeat"] == 1) for row in whole)
    for row in whole:
        assert row["clusters"] <= row["mispredictions"] <= row["budget"]
        plain = abs(1 - row["mispredictions"] / row["budget"] - row["accuracy"])
        assert row["metric"] == "deepest" or row["estimation_error"] == pytest.approx(plain)
    assert (tmp_path / "figures/ranks_by_budget.png").exists()
    assert "Mispredictions found" in "".join(registry.closing_lines("selection_study", tmp_path))

    for lost in ("faults/kronodroid-temporal", "trials/kronodroid-temporal-0000"):
        shutil.rmtree(tmp_path / "shards" / lost)
    assert dj.run(settings, tmp_path)["ranks"] == summary["ranks"] and untimed(tmp_path) == whole
    with pytest.raises(dj.InputError, match="holds another run"):
        dj.run(settings | {"seed": 1}, tmp_path)


@pytest.mark.slow
def test_a_study_of_every_subject_and_shift(data, tmp_path):
    summary = dj.run(config(data, repeats=1, metrics="deepgini,lsa,random", budgets=20), tmp_path)
    accuracy = {(row["subject"], row["shift"]): row["accuracy"] for row in summary["settings"]}
    assert len(accuracy) == 23 and {shift for _, shift in accuracy} == set(subject.SHIFTS)
    assert all(accuracy[name, "adversarial"] < accuracy[name, "original"] for name in SUBJECTS)
    assert {row["metric"] for row in summary["ranks"] if row["value"] == "steering"} == {
        "lsa",
        "random",
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"subjects": "digit"}, "Did you mean 'digits'"),
        ({"subjects": "text", "shifts": "temporal"}, "none of these shifts"),
        ({"budgets": (50, 80)}, "below pool_size"),
        ({"data": {"path": needs.ROOT}}, "mnist does not exist"),
    ],
)
def test_a_study_that_cannot_run_is_refused(data, tmp_path, changes, message):
    with pytest.raises(dj.InputError, match=message):
        dj.run(config(data) | changes, tmp_path)


def test_android_tables_lose_their_copies_and_the_columns_that_leak(data, tmp_path):
    for name in ("kronodroid", "tuandromd"):
        loaded = SUBJECTS[name].load(data, subject.SampleSizes(1000, 1000))
        apps = loaded.training.joined(loaded.test).inputs
        assert apps.shape == np.unique(apps, axis=0).shape == (300, 30) and apps.max() == 1
    shutil.copytree(data / "tuandromd", tmp_path / "tuandromd")
    (tmp_path / "tuandromd/TUANDROMD.csv.gz").write_text("<html>")
    with pytest.raises(dj.InputError, match="damaged"):
        SUBJECTS["tuandromd"].load(tmp_path, subject.SampleSizes(10, 10))


def test_pools_are_half_and_half_and_a_label_shift_favours_the_rare():
    random = np.random.default_rng(0)
    setting = subject.Setting(None, np.arange(130) >= 100)
    assert np.bincount(setting.shifted[setting.pool_rows(100, random)]).tolist() == [24, 24]
    classes, angles = (np.arange(1000) < 300).astype(int), random.normal(size=1000)
    assert classes[subject.skewed_rows(classes, 100, random)].mean() > 0.8
    assert np.abs(angles[subject.skewed_rows(angles, 100, random)]).mean() > 1.1


@pytest.mark.parametrize("kind", attacks.ATTACKS)
def test_attacks_on_a_linear_model_reach_the_known_worst_case(kind):
    model, random = presets.fresh_stack(presets.perceptron(12, (), 2), 0), np.random.default_rng(0)
    system, harm = dj.load_system(model, layout="raw"), np.diff(weights_of(model)["head.kernel"]).T
    x, labels = random.random((6, 12), "f"), np.zeros(6, np.int32)
    found = attacks.perturbed(system, Examples(x, labels), kind, 0.2, random)
    np.testing.assert_allclose(found, np.clip(x + 0.2 * np.sign(harm), 0, 1), atol=1e-6)
    flags = np.float32(x > 0.6)
    added = attacks.with_added_flags(system, Examples(flags, labels), kind, 3, random) - flags
    assert added.min() == 0 and added.sum(axis=1).max() == 3
    best = np.sort(np.maximum(harm * (1 - flags), 0))
    if kind == "pgd":  # one of its flags is random
        assert ((added * harm.clip(0)).sum(axis=1) >= best[:, -2:].sum(axis=1) - 1e-6).all()
    else:
        np.testing.assert_allclose((added * harm).sum(axis=1), best[:, -3:].sum(axis=1), 1e-5)


def test_corruptions_damage_without_destroying():
    random = np.random.default_rng(0)
    image = np.exp(-np.square(np.mgrid[-3:3:16j, -1:1:16j]).sum(axis=0))[..., None]
    for kind in corruptions.IN_PLACE + corruptions.MOVING:
        (damaged,) = corruptions.corrupted_images([image], [kind], random)
        assert np.corrcoef(damaged.ravel(), image.ravel())[0, 1] > 0.3 and damaged.max() <= 1
        assert np.abs(damaged - image).max() > 0.05
    flags = np.float32(random.random((200, 100)) < 0.1)
    damaged = corruptions.corrupted_flags(flags, random)
    np.testing.assert_allclose(
        [damaged[flags > 0].mean(), damaged.sum() / flags.sum()], [0.8, 1], 0.05
    )
    words = corruptions.mistyped("ab " * 1000, random).split()
    assert set(words) == {"ab", "b", "aab", "ba"} and 550 < words.count("ab") < 650


def planted_faults():
    random = np.random.default_rng(0)
    truth = np.arange(90) % 3
    return random.normal(0, 5, (3, 30))[truth] + random.normal(size=(90, 30)), truth


@pytest.mark.parametrize(
    "reducer", ["pca", "projection", pytest.param("umap", marks=pytest.mark.slow)]
)
def test_no_cluster_mixes_planted_faults(reducer):
    features, truth = planted_faults()
    points = fault_clusters.reduced(features, reducer, 0)
    for method in fault_clusters.CLUSTERERS.values():
        labels = method(points, 0)
        kept = labels != fault_clusters.NOISE
        assert kept.mean() > 0.5 and labels.max() >= 2
        assert len({*zip(labels[kept], truth[kept], strict=True)}) == len({*labels[kept]})
    good, bad = (fault_clusters.quality(points, x) for x in (truth, np.arange(90) // 30))
    assert min(good["silhouette"], good["dbcv"]) > 0.5 > 0 > max(bad["silhouette"], bad["dbcv"])
    assert fault_clusters.knee(np.array([1, 1.1, 1.2, 1.3, 5, 9])) == 3


def test_ranks_come_from_places_within_a_pool_and_a_lower_error_wins():
    trials = [
        {"subject": "s", "shift": "x", "repeat": repeat, "budget": 5, "metric": name}
        | dict.fromkeys(ranking.CRITERIA, 1000 * repeat + value)
        for repeat in range(30)
        for name, value in (("low", 0), ("high", 1))
    ]
    assert ranking.ranks_of(trials, "mispredictions") == {"high": 1, "low": 2}
    assert ranking.ranks_of(trials, "estimation_error") == {"low": 1, "high": 2}


def test_the_lead_over_random_is_a_paired_interval_over_settings():
    ours, control = np.random.default_rng(0).random((2, 6, 3))
    trials = [
        {"subject": "s", "shift": shift, "metric": name, "retraining_1": value}
        for name, values in (("mcp", ours), ("random", control))
        for shift, own in enumerate(values)
        for value in own
    ]
    lead = ranking.against_random(trials, "retraining_1")["mcp"]
    paired = stats.ttest_rel(ours.mean(axis=1), control.mean(axis=1)).confidence_interval()
    assert list(lead.values()) == pytest.approx([ours.mean() - control.mean(), *paired])
