"""Parity with outputs that the original PyTorch implementations computed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import detect_jax as dj
from detect_jax.methods.detect import screening
from detect_jax.methods.detect.settings import Screening
from tests import needs, toys
from tests.toys import assert_close

CHECKPOINTS = (
    "ada_conditional_grey.pkl",
    "ada_resnet.pkl",
    "ada_skip.pkl",
    "ada_tight_clamp.pkl",
    "rosinality.pt",
    "stylegan3_repo_stylegan2.pkl",
    "tensorflow_config_f.pkl",
    "trained_sleeves.pkl",
)


def test_every_reference_checkpoint_is_covered(reference):
    found = {path.name for path in (reference / "generators").iterdir() if path.suffix != ".npz"}
    assert found == set(CHECKPOINTS)


@pytest.mark.parametrize("name", needs.first_is_quick(CHECKPOINTS))
def test_generator_matches_on_both_paths(reference, name):
    path = reference / "generators" / name
    generator, expected = dj.load_generator(path), np.load(path.with_suffix(".expected.npz"))
    assert generator.space.names == tuple(expected["layer_names"])
    assert generator.space.sizes == tuple(expected["layer_sizes"])
    styles = generator.styles(expected["z"], float(expected["truncation"]), expected.get("labels"))
    assert_close(styles, expected["styles"])
    assert_close(generator.synthesize(styles), expected["images"])

    channels = expected["edit_channel"]
    edits = dj.Edits(0 * channels, channels, expected["edit_delta"])
    for fast in (True, False):
        prober = dj.Prober(generator, fast=fast)
        assert_close(prober.render(styles, edits), (expected["edit_images"].clip(-1, 1) + 1) / 2)
        with jax.default_matmul_precision("highest"):
            images, gradient = _images_and_gradient(prober._renderer, styles, expected["cotangent"])
        assert_close(images, expected["images"])
        assert_close(gradient, expected["style_gradient"])


@jax.jit
def _images_and_gradient(renderer, styles, cotangent):
    images, pull_back = jax.vjp(lambda s: renderer.synthesize(s, jnp.float32), styles)
    return images, pull_back(jnp.broadcast_to(cotangent, images.shape))[0]


@pytest.mark.parametrize("suffix", needs.first_is_quick(["onnx", "safetensors"]))
def test_first_stages_of_detect(reference, suffix):
    expected = np.load(reference / "detect.expected.npz")
    generator = dj.load_generator(reference / "generators/trained_sleeves.pkl")
    prober = dj.Prober(generator, dj.load_system(reference / f"classifiers/shortcut.{suffix}"))
    styles, output, ones = (
        np.asarray(generator.styles(expected["z"])),
        np.zeros(4, int),
        np.ones(416),
    )
    assert_close(prober.evaluate(styles)[:, 0], expected["logit"])
    slopes = screening.finite_difference(prober, styles, output, 0.1 * ones)
    assert_close(slopes, expected["finite_difference"])

    gradient = prober.gradient(styles)
    assert_close(gradient, expected["gradient"])
    polarity = np.sign(expected["logit"])
    edits = screening.top_candidates(gradient, polarity, ones, generator.space, Screening()).edits(
        10
    )
    np.testing.assert_array_equal(edits.channel, expected["candidate_channel"].ravel())
    np.testing.assert_array_equal(edits.delta, expected["candidate_delta"].ravel())
    assert_close(prober.evaluate(styles, edits)[:, 0], expected["candidate_logit"].ravel())


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["onnx", "safetensors"])
def test_the_shortcut_is_told_from_the_clean_model(reference, tmp_path, suffix):
    ratios = {}
    for name in ("shortcut", "clean"):
        model = reference / f"classifiers/{name}.{suffix}"
        config = {
            "paper": True,
            "generator": {"path": reference / "generators/trained_sleeves.pkl"},
            "system": {"model": model, "runtime": "onnxruntime" if suffix == "onnx" else None},
            "judge": {"kind": "classifier", "model": reference / "classifiers/judge.onnx"},
        }
        ratios[name] = dj.run(config, tmp_path / name)["r_relevance"]
        cases = [c for c in toys.rows(tmp_path / name) if c["oracle"] == "misclassification"]
        onnx = dj.load_system(model.with_suffix(".onnx"), runtime="onnxruntime")
        before, after = (
            onnx(toys.read_images(tmp_path / name, cases, c)) for c in ("original", "image")
        )
        assert len(cases) > 100
        assert (before * after < 0).all()
        assert np.abs(after).mean() <= 0.02
        assert np.mean([case["evaluations"] for case in cases]) <= 6
    assert ratios["clean"] - ratios["shortcut"] >= 0.5
