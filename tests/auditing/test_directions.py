"""Named directions, with a generator that draws the balls from known channels."""

import types

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from PIL import Image

import detect_jax as dj
from detect_jax.auditing.framing import Framing
from detect_jax.data import png
from detect_jax.engine.reduced_images import ReducedImages, reduction_for
from detect_jax.spaces.base import Footprint
from detect_jax.spaces.channels import ChannelGroup, StyleSpace
from detect_jax.spaces.generator import Generator, LatentSpace, PlainRenderer
from detect_jax.systems.preprocess import Preprocess
from tests import toys
from tests.auditing import balls

CHANNELS, PALE = 48, np.arange(4, 10)
SPEC = types.SimpleNamespace(
    z_dim=CHANNELS,
    classes=0,
    space=StyleSpace((ChannelGroup("b4.conv1", CHANNELS, "b4", 4),)),
    image_shape=(balls.SIDE, balls.SIDE, 3),
    footprint=Footprint(4 * CHANNELS, 12 * balls.SIDE**2),
)


class Mapping(nnx.Module):
    def __init__(self):
        self.w_mean = nnx.Param(jnp.zeros(CHANNELS))

    def __call__(self, z, labels):
        """The channels of paleness rise together, and somewhat with that of red."""
        return z.at[:, PALE].set(0.4 * z[:, PALE] + z[:, 4:5] + 0.3 * z[:, :1])


class Balls(Generator):
    """Channel 0 is the colour, and 1 the scene. No one of the `PALE` ones does much alone."""

    spec = SPEC

    def __init__(self):
        self.mapping = Mapping()

    def _affines(self):
        return [lambda w: w]

    def _fast_renderer(self, platform):
        return PlainRenderer(self)

    def _synthesis(self, styles):
        red, forest, pale = (
            nnx.sigmoid(8 * x)[:, None, None, None]
            for x in (styles[:, 0], styles[:, 1], styles[:, PALE].mean(axis=1))
        )
        ball = red * np.array((0.7, 0, -0.7)) + np.array((0.1, 0.1, 0.8)) + 0.12 * pale
        scene = np.array((0.6, 0.6, 0.1)) - forest * np.array((0.5, 0, 0))
        inside = np.hypot(*np.mgrid[: balls.SIDE, : balls.SIDE] - 24)[..., None] < 12
        blotches = jnp.kron(styles[:, 12:].reshape(-1, 6, 6, 1), np.ones((1, 8, 8, 1)))
        return 2 * (jnp.where(inside, ball, scene) + 0.004 * blotches) - 1


def audited(folder, model, **more):
    settings = {"generator.path": Balls(), "system.model": model, "task.class_names": balls.NAMES}
    dj.run(balls.QUICK | settings | {"seeds": 4} | more, folder)
    return dj.load_run(folder)


def test_a_generator_alone_names_the_shortcut_and_spares_a_fair_model(stand_ins, tmp_path):
    judge = {"judge.model": balls.model()}
    run = audited(tmp_path / "biased", balls.model(attribute=2), **judge)
    lead, *others = run.features.to_pylist()
    assert run.finding.level == "shortcut" and lead["description"] == "faded colours"
    assert {f"b4.conv1:{channel}" for channel in PALE} <= set(lead["names"])
    assert "spurious" not in [each["verdict"] for each in others]
    ends = png.read_all([tmp_path / "biased" / lead["frames"][end] for end in (0, -1)])
    red, _, _, pale = np.abs(np.diff(balls.meanings(ends), axis=0))[0]
    assert pale > 1 and red < 0.2
    assert audited(tmp_path / "fair", balls.model(), **judge).finding.level == "unsure"


@pytest.mark.slow
def test_an_attribute_of_the_photos_is_confirmed_by_its_edit(stand_ins, tmp_path):
    data = {"data.path": balls.photos("attribute")[:2]}
    run = audited(tmp_path / "biased", balls.model(attribute=3), **data)
    lead = run.features.to_pylist()[0]
    assert lead["verdict"] == "spurious" and lead["description"] == "faded colours"
    assert lead["edited"]["low"] > 0.15 and lead["observed"]["low"] > 0
    assert lead["frames"] and any(group["examples"] for group in lead["groups"])
    assert "generated images" in " ".join(run.finding.details)
    assert audited(tmp_path / "fair", balls.model(), **data).finding.level != "shortcut"


@pytest.mark.parametrize("wanted", [Framing(), Framing(0.75, 0.08, 0), Framing(1.4, 0, -0.1)])
def test_the_framing_of_aligned_photos_is_found(wanted):
    random, face = np.random.default_rng(0), np.zeros((96, 96, 3), np.uint8)
    face[24:72, 24:72] = np.kron(random.integers(256, size=(6, 6, 3)), np.ones((8, 8, 1)))
    side, photo = round(96 * wanted.size), Image.new("RGB", (96, 96))
    corner = (round(96 * (0.5 + shift) - side / 2) for shift in (wanted.right, wanted.down))
    photo.paste(Image.fromarray(face).resize((side, side)), tuple(corner))
    found = Framing.between(face[None], np.asarray(photo)[None])
    np.testing.assert_allclose(found, wanted, atol=0.03)
    assert np.abs(found(face[None])[0] - np.asarray(photo, int)).mean() < 8
    assert Framing.between(face[None], random.integers(256, size=(9, 96, 96, 3))) == Framing()


def test_reduced_images_are_the_means_of_whole_ones_and_are_drawn_once(generator, styles):
    space, whole = LatentSpace(generator), dj.Prober(generator).render(styles)
    expected = whole.reshape(len(styles), 4, 2, 4, 2, 3).mean(axis=(2, 4))
    np.testing.assert_allclose(ReducedImages(space, 2)(styles), 255 * expected, atol=0.51)
    (again := ReducedImages(space, 2))._render = None
    np.testing.assert_allclose(again(styles[::-1]), 255 * expected[::-1], atol=0.51)
    other = LatentSpace(toys.generator(seed=1))
    assert (ReducedImages(other, 2)(styles) != again(styles)).any()


def test_images_are_never_reduced_below_what_the_model_sees():
    space = types.SimpleNamespace(image_shape=(1024, 1024, 3))
    kinds = ({"size": (128, 128)}, {"size": (384, 384)}, {}, {"size": (64, 64), "rows": (8, 900)})
    assert [reduction_for(space, Preprocess(**each)) for each in kinds] == [4, 2, 1, 1]
