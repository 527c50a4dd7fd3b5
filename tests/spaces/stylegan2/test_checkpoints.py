import argparse
import dataclasses
import gzip
import json
import os
import pickle
import zipfile

import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import detect_jax as dj
from benchmarks.workloads import random_weights
from detect_jax.checkpoints.arrays import arrays_in
from detect_jax.checkpoints.containers import read_container
from detect_jax.models.weights import weights_of
from detect_jax.spaces.stylegan2 import reader as stylegan2
from detect_jax.spaces.stylegan2.discriminator import Discriminator, DiscriminatorSpec
from tests import checkpoint_writers as writers
from tests import needs, toys
from tests.toys import SPEC

SPECS = {
    "skip": SPEC,
    "resnet": dataclasses.replace(SPEC, architecture="resnet", clamp=3.0, widths=(5, 4, 3)),
    "orig": dataclasses.replace(SPEC, architecture="orig", image_channels=1, mapping_lr=0.1),
    "conditional": dataclasses.replace(SPEC, classes=3, embedding_dim=4),
}


def assert_holds(network, spec, weights):
    assert network.spec == spec
    loaded = weights_of(network)
    assert loaded.keys() == weights.keys()
    for name, value in weights.items():
        np.testing.assert_allclose(loaded[name], value, atol=1e-6, err_msg=name)


def nvidia_pickle(path, spec=SPEC, change=None, **attributes):
    table = writers.nvidia_state_dict(spec, toys.generator_weights(spec)) | (change or {})
    table = {name: value for name, value in table.items() if value is not None}
    attributes |= {"conv_clamp": spec.clamp, "bias_gain": np.float64(spec.mapping_lr)}
    extras = {"G": None, "augment_pipe": writers.Built("a.forks.Class", 1, state={"x": 2})}
    return writers.dump({"G_ema": writers.nvidia_module(table, **attributes), **extras}, path)


@pytest.mark.parametrize(
    "spec", [*SPECS.values(), dataclasses.replace(SPEC, constant_shape=(4, 2))]
)
def test_nvidia_pytorch_pickle(tmp_path, spec):
    path = nvidia_pickle(tmp_path / "no suffix ü", spec)
    assert_holds(dj.load_generator(path), spec, toys.generator_weights(spec))


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)
def test_tensorflow_pickle_gives_the_averaged_generator(tmp_path, spec, protocol):
    raw, averaged = (toys.generator_weights(spec, seed) for seed in (1, 2))
    networks = [writers.tensorflow_generator(spec, each) for each in (raw, averaged)]
    content = (networks[0], writers.tensorflow_network({}), networks[1])
    assert_holds(dj.load_generator(writers.dump(content, tmp_path / "g", protocol)), spec, averaged)


def test_label_concat_normalises_latent_and_label_together(tmp_path):
    spec = dataclasses.replace(SPEC, classes=3, embedding_dim=6, conditioning="concat")
    weights = toys.generator_weights(spec)
    generator = dj.load_generator(
        writers.dump(writers.tensorflow_generator(spec, weights), tmp_path / "g")
    )
    z, labels = np.random.default_rng(0).standard_normal((3, 6), np.float32), np.array([2, 0, 1])
    x = np.concatenate([z, weights["mapping.embed.kernel"][labels] / np.sqrt(3)], axis=1)
    x /= np.sqrt(np.mean(x**2, axis=1, keepdims=True))
    for index in range(2):
        kernel, bias = (weights[f"mapping.layers.{index}.{leaf}"] for leaf in ("kernel", "bias"))
        x = 0.01 * (x @ kernel / np.sqrt(len(kernel)) + bias)
        x = np.sqrt(2) * np.maximum(x, 0.2 * x)
    first = (
        x @ weights["blocks.b4.conv1.affine.kernel"] / np.sqrt(7)
        + weights["blocks.b4.conv1.affine.bias"]
    )
    toys.assert_close(generator.styles(z, 1.0, labels)[:, :8], first)


@pytest.mark.parametrize(
    ("key", "prefix"), [("g_ema", ""), ("g", "module."), ("state_dict", "decoder.")]
)
def test_rosinality_tables(tmp_path, key, prefix):
    weights = toys.generator_weights()
    table = {prefix + k: v for k, v in writers.rosinality_state_dict(SPEC, weights).items()}
    table |= {"encoder.weight": np.ones(2)} if prefix else {}
    path = writers.dump({key: table, "latent_avg": weights["mapping.w_mean"]}, tmp_path / "g")
    assert_holds(dj.load_generator(path), SPEC, weights)


def test_state_dict_as_safetensors(tmp_path):
    weights = toys.generator_weights()
    table = {k: v.copy() for k, v in writers.nvidia_state_dict(SPEC, weights).items()}
    safetensors.numpy.save_file(table, tmp_path / "g")
    assert_holds(dj.load_generator(tmp_path / "g"), SPEC, weights)


def test_missing_noise_and_mean_are_made_up_with_one_warning(tmp_path, caplog):
    table = writers.rosinality_state_dict(SPEC, toys.generator_weights())
    path = writers.dump(
        {"g_ema": {k: v for k, v in table.items() if "noises" not in k}}, tmp_path / "g"
    )
    generator = dj.load_generator(path)
    (warning,) = [record.getMessage() for record in caplog.records]
    assert "noise" in warning and "mean" in warning
    assert_holds(dj.load_generator(path), SPEC, weights_of(generator))
    z = np.random.default_rng(5).standard_normal((4000, 6))
    toys.assert_close(generator.styles(z[:1], 0.0)[0], generator.styles(z, 1.0).mean(axis=0), 0.03)


def test_discriminators_of_every_format(tmp_path):
    spec = DiscriminatorSpec(widths=(5, 4, 3))
    weights = random_weights(lambda: Discriminator(spec, jnp.zeros))
    nvidia, tensorflow, rosinality = writers.discriminator_tables(weights, levels=2)
    for content, expected in [
        ({"D": writers.nvidia_module(nvidia)}, spec),
        (
            (None, writers.tensorflow_network(tensorflow), None),
            dataclasses.replace(spec, mapping_lr=0.1),
        ),
        ({"d": rosinality}, spec),
    ]:
        path = writers.dump(content, tmp_path / "checkpoint")
        assert_holds(stylegan2.load_discriminator(path), expected, weights)
    assert stylegan2.load_discriminator(nvidia_pickle(tmp_path / "alone")) is None


def test_our_own_format(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for spec in (SPECS["resnet"], SPECS["conditional"]):  # the second replaces the first
        dj.save_generator(toys.generator(**dataclasses.asdict(spec)), "saved")
        assert_holds(dj.load_generator("saved"), spec, toys.generator_weights(spec))
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]
    description = tmp_path / "saved/checkpoint.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"format_version": 2}))
    with pytest.raises(dj.InputError, match=r"version 2.*Upgrade"):
        dj.load_generator("saved")


def test_saving_never_replaces_other_files(tmp_path, generator):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(dj.InputError, match="choose another path"):
        dj.save_generator(generator, tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_nothing_in_a_pickle_is_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    nested = writers.Built("torch.storage._load_from_bytes", pickle.dumps(Trap()))
    tensor = writers.Built("torch._utils._rebuild_tensor_v2", nested, 0, (1,), (1,))
    (tmp_path / "plain").write_bytes(pickle.dumps({"G_ema": Trap()}))
    with zipfile.ZipFile(tmp_path / "zipped", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(Trap()))
    nvidia_pickle(tmp_path / "nested", change={"mapping.w_avg": tensor})
    for name in ("plain", "zipped", "nested"):
        with pytest.raises(dj.InputError):
            dj.load_generator(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.slow
def test_loading_imports_neither_torch_nor_tensorflow(reference):
    script = (
        "import sys, detect_jax as dj\n"
        "for path in sys.argv[1:]: dj.load_generator(path)\n"
        "print({'torch', 'tensorflow', 'dnnlib'} & set(sys.modules) or 'none imported')"
    )
    paths = (reference / "generators").glob("*.p[kt]*")
    assert "none imported" in needs.finished(needs.start_python("-c", script, *paths))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        (b"\n<!DOCTYPE html><html>Quota exceeded", "web page"),
        (gzip.compress(b"x"), "gzip"),
        (b"just some text", "not a pickle"),
        (b"PK\x03\x04 and no more", "cut off"),
        (pickle.dumps([1, 2]), "no StyleGAN2 generator"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(tmp_path, content, message):
    (tmp_path / "g.pkl").write_bytes(content)
    with pytest.raises(dj.InputError, match=message):
        dj.load_generator(tmp_path / "g.pkl")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"change": {"synthesis.input.freqs": np.ones(2)}}, "StyleGAN3"),
        ({"change": {"synthesis.b8.attention.weight": np.ones(2)}}, "attention"),
        ({"change": {"synthesis.b8.conv1.bias": None}}, "lacks the weight blocks.b8.conv1.bias"),
        ({"change": {"synthesis.b8.conv1.bias": np.ones(9)}}, r"shape \(9,\)"),
        ({"change": {"synthesis.b8.conv1.bias": np.full(6, np.nan)}}, "NaN"),
        ({"change": {"synthesis.b8.resample_filter": np.ones((3, 3))}}, "filter"),
        ({"activation": "swish"}, "swish"),
    ],
)
def test_other_networks_are_named(tmp_path, options, message):
    with pytest.raises(dj.InputError, match=message):
        dj.load_generator(nvidia_pickle(tmp_path / "g", **options))


def test_tensorflows_box_filter_is_refused(tmp_path):
    network = writers.tensorflow_generator(toys.SPEC, toys.generator_weights())
    network.state["static_kwargs"]["resample_kernel"] = None
    with pytest.raises(dj.InputError, match="resampling filter"):
        dj.load_generator(writers.dump((network,) * 3, tmp_path / "g"))


def test_stylegan1_is_named(tmp_path):
    network = writers.tensorflow_network({"4x4/Const/StyleMod/weight": np.ones(2)})
    with pytest.raises(dj.InputError, match="StyleGAN1"):
        dj.load_generator(writers.dump((network,) * 3, tmp_path / "g"))


def test_a_file_cut_off_anywhere_gets_our_error(tmp_path):
    whole = nvidia_pickle(tmp_path / "g").read_bytes()
    for length in np.random.default_rng(0).integers(1, len(whole), 40):
        (tmp_path / "g").write_bytes(whole[:length])
        with pytest.raises(dj.InputError, match="cut off"):
            dj.load_generator(tmp_path / "g")


@pytest.mark.torch
@pytest.mark.parametrize("container", ["zip", "legacy", "pickle"])
def test_tensors_that_pytorch_wrote(torch, tmp_path, container):
    base = torch.arange(24.0).reshape(2, 3, 4)
    tensors = {
        "view": base[1, 1:, ::2].T,
        "parameter": torch.nn.Parameter(base),
        "scalar": torch.tensor(0.5),
        "empty": torch.zeros(0, 3),
        **{
            str(kind): base.to(kind)
            for kind in (torch.half, torch.bfloat16, torch.double, torch.long)
        },
    }
    content = {**tensors, "args": argparse.Namespace(size=8)}
    if container == "pickle":
        (tmp_path / "t").write_bytes(pickle.dumps(content))
    else:
        torch.save(content, tmp_path / "t", _use_new_zipfile_serialization=container == "zip")
    arrays = arrays_in(read_container(tmp_path / "t"))
    assert arrays.keys() == tensors.keys()
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(arrays[name].astype(float), tensor.detach().double().numpy())
