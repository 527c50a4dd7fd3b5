"""A repaired file comes back as it came, and its own library loads it."""

import argparse
import json
import pickle

import numpy as np
import pytest
import safetensors.numpy

import detect_jax as dj
from detect_jax.checkpoints.classifiers import load_classifier, save_like_source
from detect_jax.systems.trainable.loading import network_of
from tests import needs
from tests.toys import assert_close

ARRAYS = {
    name: np.random.default_rng(0).normal(size=shape).astype("f")
    for name, shape in {
        "conv1.weight": (2, 3, 3, 3),
        "conv1.bias": (2,),
        "head.weight": (3, 8),
        "head.bias": (3,),
    }.items()
}
DOUBLED = ARRAYS | {"head.weight": 2 * ARRAYS["head.weight"]}


def doubled(path, folder):
    """Saves the model with twice its head's kernel."""
    stored = load_classifier(path)
    stored.model.head.kernel[...] *= 2
    return save_like_source(stored, folder)


def assert_holds(table, arrays):
    assert table.keys() == arrays.keys()
    for name, expected in arrays.items():
        np.testing.assert_array_equal(np.asarray(table[name]), expected)


@pytest.mark.torch
@pytest.mark.parametrize("zipped", [True, False])
def test_a_training_checkpoint_keeps_all_that_is_around_its_weights(
    torch, tmp_path, zipped, caplog
):
    def table():
        return {f"module.{name}": torch.tensor(x) for name, x in ARRAYS.items()}

    content = {"epoch": 7, "args": argparse.Namespace(lr=0.1), "moments": torch.arange(3.0)}
    content |= {"state_dict": table(), "model_ema": table()}
    content["state_dict"]["module.head.weight"] = torch.tensor(ARRAYS["head.weight"].T.copy()).T
    torch.save(content, path := tmp_path / "last.pth", _use_new_zipfile_serialization=zipped)
    (tmp_path / "last.pth.json").write_text('{"weights_key": "state_dict"}')
    before, saved = path.read_bytes(), doubled(path, tmp_path / "new")
    again = torch.load(saved, weights_only=False, mmap=zipped)
    assert (again["epoch"], again["args"].lr, again["moments"].tolist()) == (7, 0.1, [0, 1, 2])
    for key, arrays in (("state_dict", DOUBLED), ("model_ema", ARRAYS)):
        assert_holds(again[key], {f"module.{name}": x for name, x in arrays.items()})
    assert not zipped or all(x.data_ptr() % 64 == 0 for x in again["state_dict"].values())
    assert_close(load_classifier(saved).model.head.kernel[...].sum(), DOUBLED["head.weight"].sum())
    assert path.read_bytes() == before
    (tmp_path / "last.pth.json").unlink()
    doubled(path, tmp_path / "average")
    assert "under 'model_ema'. Load that, since 'state_dict' is as it was" in caplog.text


@pytest.mark.torch
def test_a_pickled_module_stays_a_module_of_its_type(torch, tmp_path):
    nn, model = torch.nn, torch.nn.Module()
    layers = {"conv1": nn.Conv2d(3, 2, 3, 2, 1), "relu": nn.ReLU(), "flat": nn.Flatten()}
    for name, layer in (layers | {"head": nn.Linear(8, 3)}).items():
        model.add_module(name, layer)
    torch.save(model.half(), tmp_path / "m.pt")
    again = torch.load(doubled(tmp_path / "m.pt", tmp_path / "new"), weights_only=False)
    assert torch.equal(again.head.weight, 2 * model.head.weight) and again.head.weight.requires_grad
    assert torch.equal(again.conv1.weight, model.conv1.weight) and str(again) == str(model)


def test_shards_stay_shards_with_their_metadata(tmp_path):
    places = {name: f"model-{1 + ('head' in name)}-of-2.safetensors" for name in ARRAYS}
    for shard in set(places.values()):
        own = {name: x for name, x in ARRAYS.items() if places[name] == shard}
        safetensors.numpy.save_file(own, tmp_path / shard, {"author": "us"})
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    (tmp_path / "config.json").write_text("{}")
    names, saved = {path.name for path in tmp_path.iterdir()}, doubled(tmp_path, tmp_path / "new")
    assert {path.name for path in saved.iterdir()} == names
    for name, shard in places.items():
        with safetensors.safe_open(saved / shard, "numpy") as file:
            assert (file.get_tensor(name) == DOUBLED[name]).all()
            assert file.metadata() == {"author": "us"}


def test_a_plain_pickle_is_said_to_become_a_state_dict(tmp_path, caplog):
    (tmp_path / "m.pkl").write_bytes(pickle.dumps({"state_dict": ARRAYS}))
    kernel = load_classifier(doubled(tmp_path / "m.pkl", tmp_path / "new")).model.head.kernel
    assert_close(kernel[...].sum(), DOUBLED["head.weight"].sum())
    assert "is a bare state dict" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["m.keras", "m.h5"])
def test_a_keras_file_stays_one(tmp_path, monkeypatch, name):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    keras = needs.module("keras")
    layers = [keras.layers.Conv2D(2, 3), keras.layers.Flatten(), keras.layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input((4, 4, 3)), *layers])
    model.save(tmp_path / name)
    again = keras.models.load_model(doubled(tmp_path / name, tmp_path / "new"))
    for new, old, factor in zip(
        again.get_weights(), model.get_weights(), (1, 1, 2, 1), strict=True
    ):
        np.testing.assert_array_equal(new, factor * old)


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["torchscript", "exported"])
def test_a_program_keeps_its_extra_files_and_what_was_frozen(torch, tmp_path, form):
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 2, 4), torch.nn.Flatten()).eval()
    model[0].bias.requires_grad_(False)
    sample, path, extras = torch.rand(2, 3, 4, 4), tmp_path / "m.pt2", {"classes.txt": "cat,dög"}
    if form == "torchscript":
        torch.jit.trace(model, sample).save(path, _extra_files=extras)
    else:
        torch.export.save(torch.export.export(model, (sample,)), path, extra_files=extras)
    network, found = network_of(path, dj.load_system(path)), {"classes.txt": ""}
    saved = network.write({"0.bias": np.ones(2, "f")}, tmp_path / "new")
    if form == "torchscript":
        again = torch.jit.load(saved, _extra_files=found)
        found = {name: text.decode() for name, text in found.items()}
    else:
        again = torch.export.load(saved, extra_files=found)
    weights = dict(again.named_parameters())
    assert found == extras and weights["0.bias"].tolist() == [1, 1]
    assert weights["0.weight"].requires_grad and not weights["0.bias"].requires_grad
