"""Runs on folders that are damaged, or change."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

import detect_jax as dj
from detect_jax.data.batching import dataset_fingerprint
from detect_jax.data.dataset import fixed_order
from detect_jax.data.sources import open_dataset
from tests import toys
from tests.team import launch, summary_of

TRAINING = {"network__size": 8, "network__widths": "(4,)", "training__batch_size": 16}
TRAINING |= {"training__learning_rate": 0.03}


def write(root, dark="dark", light="light", suffix="png", count=80):
    rng = np.random.default_rng(0)
    for index in range(count):
        path = root / (dark, light)[index % 2] / f"{index:02d}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(128, size=(8, 8, 3), dtype="u1") + 127 * (index % 2)).save(
            path
        )
    return root


def train(workdir, data, epochs, **more):
    settings = {"data__path": data, "training__epochs": epochs, **TRAINING, **more}
    return launch("train_classifier", workdir, **settings)


def test_the_fingerprint_sees_every_image_and_name_but_not_the_place(tmp_path):
    def of(path):
        return dataset_fingerprint(open_dataset(path))

    root = write(tmp_path / "a", suffix="bmp")
    seen = [of(root)]
    assert of(shutil.copytree(root, tmp_path / "b")) == seen[0]
    assert of(shutil.make_archive(root, "zip", tmp_path, "a")) == seen[0]
    for path in sorted(root.glob("dark/*"))[:4]:
        path.write_bytes(path.read_bytes()[:-1] + b"\xff")
        seen.append(of(root))
    (root / "dark").rename(root / "dim")
    images = np.zeros((100, 4, 4), "u1")
    for row in range(3):
        images[row, 0, 0] = 1
        np.savez(tmp_path / "d.npz", images=images)
        seen.append(of(tmp_path / "d.npz"))
    assert len({*seen, of(root)}) == 9


def test_training_skips_a_damaged_image_and_resumes_once_it_is_gone(tmp_path, capsys):
    root = write(tmp_path / "data")
    names = open_dataset(root).file_names
    damaged = [root / names[row] for row in (0, fixed_order(80)[0], fixed_order(80)[-1])]
    for path in damaged:
        os.truncate(path, 60)
    assert train(tmp_path / "whole", root, 3) == train(tmp_path / "parts", root, 1) == 0
    notes = capsys.readouterr().err
    assert "Damaged images skipped: 3." in notes and all(str(path) in notes for path in damaged)
    damaged[0].unlink()
    damaged[1].unlink()
    Image.new("RGB", (8, 8)).save(damaged[2])
    assert train(tmp_path / "parts", root, 3) == 0
    assert summary_of(tmp_path / "parts") == summary_of(tmp_path / "whole")
    (root / names[5]).unlink()
    assert train(tmp_path / "parts", root, 4) == 2


def test_latin_1_names(tmp_path):
    cafe = os.fsdecode(b"caf\xe9")
    root = write(tmp_path / cafe, cafe, "thé")
    workdir = tmp_path / f"{cafe} out"
    assert train(workdir, root, 1) == train(workdir, root, 2) == 0
    assert dj.load_system(workdir / "classifier").class_names == ("café", "thé")
    for name in ("m.onnx", f"{cafe}.onnx"):
        assert dj.load_system(toys.write_onnx(workdir / name))(np.ones((1, *toys.SHAPE))).shape == (
            1,
            3,
        )


@pytest.fixture(scope="module")
def nameless(tmp_path_factory):
    """A model that says 0 for dark images, and photos whose folders sort the other way."""
    home = tmp_path_factory.mktemp("nameless")
    assert train(home, write(home / "own"), 5) == 0
    about = json.loads((path := home / "classifier/checkpoint.json").read_text())
    path.write_text(json.dumps(about | {"class_names": []}))
    root = write(home / "photos", "Short", "long")
    (root / "Short/00.png").write_bytes(b"")
    return home / "classifier", root


def test_fine_tuning_keeps_the_order_of_a_head_without_names(nameless, tmp_path):
    assert train(tmp_path, nameless[1], 1, classifier__path=nameless[0]) == 0
    assert summary_of(tmp_path)["class_names"] == ["Short", "long"]
    assert summary_of(tmp_path)["accuracy"] == 1


def test_seeds_get_the_models_class_order_and_pass_over_damage(nameless, tmp_path):
    settings = {"system__model": nameless[0], "data__path": nameless[1], "task__kind": "binary"}
    assert launch("dlfuzz", tmp_path, **settings, seeds=80, dlfuzz__iterations=1) == 0
    seeds = toys.rows(tmp_path, "seeds")
    assert len(seeds) == 79 and all(row["label"] == row["prediction"] for row in seeds)


def test_a_pool_loses_its_damaged_image(nameless, tmp_path):
    root = shutil.copytree(nameless[1], tmp_path / "pool")
    settings = {"system__model": nameless[0], "pool__path": root, "budget": 80}
    assert launch("selection", tmp_path / "out", **settings) == 0
    (root / "Short/00.png").unlink()
    assert launch("selection", tmp_path / "out", **settings) == 0
    assert summary_of(tmp_path / "out")["pool"] == 79


def test_a_pools_numbered_folders_are_matched_as_image_folder_sorts_them(tmp_path):
    for index, name in enumerate(sorted(map(str, range(12))) * 4):
        (tmp_path / "pool" / name).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), (index % 12,) * 3).save(tmp_path / f"pool/{name}/{index}.png")

    def model(images):
        return -abs(255 * images.mean(axis=(1, 2, 3))[:, None] - np.arange(12)) + 2

    settings = {"system": {"model": model}, "pool": {"path": tmp_path / "pool"}, "labels": "pool"}
    assert dj.run({"experiment": "selection", **settings}, tmp_path / "out")["faults"] == []
