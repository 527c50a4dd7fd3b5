import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from PIL import Image

import detect_jax as dj
from detect_jax.checkpoints.classifiers import load_classifier
from detect_jax.models import layers
from detect_jax.models.resnet import ResNet, ResNetSpec
from detect_jax.models.weights import weights_of
from detect_jax.spaces.stylegan2.reader import load_discriminator
from detect_jax.training import gan_losses
from detect_jax.training.augment import augment
from tests import toys

KEY = jax.random.key(0)


def write_bars(path, count=96, names=("left", "right")):
    """A bright bar in the left or the right half."""
    random = np.random.default_rng(0)
    labels = np.arange(count) % 2
    images = random.integers(0, 60, (count, 8, 8, 3)).astype("u1")
    images[np.arange(count), :, 4 * labels + random.integers(0, 4, count)] = (250, 200, 40)
    np.savez(path / "bars.npz", images=images, labels=labels, class_names=names)
    return path / "bars.npz"


@pytest.fixture(scope="module")
def bars(tmp_path_factory):
    return write_bars(tmp_path_factory.mktemp("data"))


def gan_config(bars, images, **changes):
    return {
        "experiment": "train_generator",
        "data": {"path": bars},
        "network": {"channel_max": 8, "latent_size": 8, "conditional": True},
        "training": {
            "batch_size": 8,
            "learning_rate": 0.01,
            "ada_images": 20_000,
            "ada_target": 0.0,
        },
        "images": images,
        "snapshot_images": 1600,
        "quality_samples": 96,
        **changes,
    }


def same_weights(a, b, atol=0.0):
    return all(np.allclose(x, weights_of(b)[name], 0, atol) for name, x in weights_of(a).items())


def test_a_generator_learns_resumes_exactly_and_fine_tunes(bars, tmp_path, caplog):
    start = dj.run(gan_config(bars, 24), tmp_path / "resumed")
    summary = dj.run(gan_config(bars, 6400), tmp_path / "whole")
    assert summary["quality"] < start["quality"] / 2 and len(summary["history"]) == 4
    assert summary["history"][-1]["augment_p"] > 0
    assert Image.open(tmp_path / "whole" / summary["history"][-1]["samples"]).size == (128, 64)
    generator = dj.load_generator(tmp_path / "whole/generator")
    z = np.random.default_rng(0).standard_normal((32, 8))
    red = [generator.synthesize(generator.styles(z, 1.0, [label] * 32))[..., 0] for label in (0, 1)]
    assert (
        red[0][:, :, :4].mean() > red[0][:, :, 4:].mean()
        and red[1][:, :, :4].mean() < red[1][:, :, 4:].mean()
    )

    dj.run(gan_config(bars, 160), tmp_path / "resumed")
    dj.run(gan_config(bars, 160), tmp_path / "unbroken")
    assert same_weights(
        *(dj.load_generator(tmp_path / n / "generator") for n in ("resumed", "unbroken"))
    )

    tuning = gan_config(bars, 8, generator={"path": tmp_path / "whole/generator"})
    assert dj.run(tuning, tmp_path / "tuned")["quality"] == pytest.approx(
        summary["quality"], rel=0.1
    )
    assert same_weights(
        *(load_discriminator(tmp_path / n / "generator") for n in ("tuned", "whole")), atol=0.03
    )
    assert "discriminator" not in caplog.text
    dj.save_generator(generator, tmp_path / "alone")
    dj.run(gan_config(bars, 8, generator={"path": tmp_path / "alone"}), tmp_path / "fresh")
    assert "has no discriminator" in caplog.text


def test_regularisers_on_linear_maps():
    slope = np.random.default_rng(0).standard_normal((4, 4, 3), np.float32)
    penalty = gan_losses.r1_penalty(
        lambda x: (x * slope).sum(axis=(1, 2, 3)), jnp.ones((2, 4, 4, 3))
    )
    assert penalty == pytest.approx(np.sum(slope**2) / 2)
    # An image that is three times W: each of the 2 layers gets 9 * (32 unit normals / 16 pixels).
    lengths = gan_losses.path_lengths(
        KEY, lambda w: 3 * w.reshape(-1, 4, 4, 4), jnp.ones((2000, 2, 32))
    )
    assert np.mean(lengths**2) == pytest.approx(18, rel=0.03)
    assert gan_losses.discriminator_loss(jnp.zeros(1), jnp.zeros(1)) == pytest.approx(2 * np.log(2))


def test_style_mixing_switches_once_in_the_given_share():
    ws = np.asarray(
        gan_losses.mixed_styles(KEY, jnp.zeros((2000, 1)), jnp.ones((2000, 1)), 6, 0.9)
    )[..., 0]
    assert (np.diff(ws) >= 0).all() and not ws[:, 0].any()
    assert ws[:, -1].mean() == pytest.approx(0.9, abs=0.03)


def test_augmentation_is_the_identity_at_zero_and_follows_p():
    images = np.random.default_rng(0).uniform(-1, 1, (2000, 8, 8, 3)).astype("f")
    augmented = jax.jit(augment)
    np.testing.assert_allclose(augmented(KEY, images, 0.0), images, atol=1e-5)

    def untouched(p):
        return np.mean(np.abs(augmented(KEY, images, p) - images).max(axis=(1, 2, 3)) < 1e-4)

    # Of the twelve transforms, the flips and whole-pixel moves sometimes draw the identity.
    assert untouched(0.1) == pytest.approx(0.9**8 * 0.95**2 * 0.925**2, abs=0.04)
    assert untouched(1.0) == 0


def classifier_config(bars, **changes):
    training = {"epochs": 12, "batch_size": 16, "learning_rate": 0.01, "colour_jitter": 0.1}
    return {
        "experiment": "train_classifier",
        "data": {"path": bars},
        "network": {"size": 8, "widths": (6,)},
        "training": training | changes.pop("training", {}),
        **changes,
    }


def test_a_classifier_learns_resumes_and_is_a_system(bars, tmp_path):
    summary = dj.run(classifier_config(bars), tmp_path / "whole")
    assert summary["accuracy"] == 1 and summary["validation_images"] == 10
    system, data = dj.load_system(tmp_path / "whole/classifier"), np.load(bars)
    assert system.class_names == ("left", "right") and system.has_gradients
    np.testing.assert_array_equal(system(data["images"] / 255)[:, 0] > 0, data["labels"])
    dj.run(classifier_config(bars, training={"epochs": 5}), tmp_path / "resumed")
    assert dj.run(classifier_config(bars), tmp_path / "resumed") == summary
    with pytest.raises(dj.InputError, match="learning_rate was"):
        dj.run(classifier_config(bars, training={"learning_rate": 0.5}), tmp_path / "resumed")


@pytest.mark.parametrize("head_only", [True, False])
def test_fine_tuning_changes_the_head_alone_or_everything(bars, tmp_path, head_only):
    dj.run(classifier_config(bars, training={"epochs": 1}), tmp_path / "first")
    start = {"path": tmp_path / "first/classifier"}
    dj.run(
        classifier_config(bars, classifier=start, training={"head_only": head_only}),
        tmp_path / "second",
    )
    before, after = (
        weights_of(load_classifier(tmp_path / n / "classifier").model) for n in ("first", "second")
    )
    changed = {name for name in before if (before[name] != after[name]).any()}
    assert changed == ({"head.kernel", "head.bias"} if head_only else set(before))


def test_other_classes_get_a_new_head_and_patience_stops_early(bars, tmp_path):
    dj.run(classifier_config(bars, training={"epochs": 1}), tmp_path / "first")
    noise = np.random.default_rng(0).integers(0, 256, (96, 8, 8, 3), np.uint8)
    np.savez(tmp_path / "noise.npz", images=noise, labels=np.arange(96) % 3)
    start, training = {"path": tmp_path / "first/classifier"}, {"epochs": 99, "patience": 2}
    summary = dj.run(
        classifier_config(tmp_path / "noise.npz", classifier=start, training=training),
        tmp_path / "second",
    )
    assert len(summary["history"]) == summary["best_epoch"] + 2
    assert dj.load_system(tmp_path / "second/classifier")(noise / 255).shape == (96, 3)


@pytest.mark.parametrize(("size", "stride"), [(1, 2), (3, 1), (3, 2), (7, 2)])
@pytest.mark.parametrize("shape", [(2, 13, 12, 1), (1, 5, 4, 9)], ids=["wide", "deep"])
def test_the_classifiers_convolution_has_the_usual_gradients(size, stride, shape):
    random = np.random.default_rng(0)
    x, kernel = (random.standard_normal(s, np.float32) for s in (shape, (size, size, shape[3], 3)))

    def results(convolve):
        with jax.default_matmul_precision("highest"):
            return jax.jit(
                jax.value_and_grad(lambda x, k: jnp.sin(convolve(x, k, stride)).sum(), (0, 1))
            )(x, kernel)

    for ours, plain in zip(
        *map(jax.tree.leaves, map(results, (layers.convolve, layers._correlate))), strict=True
    ):
        toys.assert_close(ours, plain)


def test_max_pool_is_flaxs():
    x = np.random.default_rng(0).standard_normal((2, 7, 6, 3), np.float32)
    np.testing.assert_array_equal(
        layers.max_pool(x), nnx.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
    )


def test_resnet50_has_torchvisions_parameter_count():
    def build():
        return ResNet(ResNetSpec(), nnx.Rngs(0))

    parameters = nnx.state(nnx.eval_shape(build), nnx.Param)
    assert sum(leaf.size for leaf in jax.tree.leaves(parameters)) == 25_557_032
