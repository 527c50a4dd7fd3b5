"""What spaces/base.py promises, for every edit space. Add a new one to `SPACES`."""

import dataclasses
import functools
import tempfile
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import detect_jax as dj
from detect_jax.methods.detect import config as detect_config
from detect_jax.spaces.base import Footprint, to_unit_range
from detect_jax.spaces.channels import ChannelGroup, StyleSpace
from detect_jax.spaces.generator import LatentSpace
from detect_jax.spaces.mobile_stylegan import incremental
from detect_jax.spaces.projection import Projector
from tests import needs, toys
from tests.spaces.mobile_stylegan import published
from tests.toys import assert_close


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Patterns:
    """A space with no generator, and names that say nothing: a sum of fixed pictures."""

    pictures: np.ndarray

    channels = StyleSpace((ChannelGroup("one", 5, "", 8), ChannelGroup("two", 2, "", 8, True)))
    image_shape, footprint = toys.SHAPE, Footprint(28, 768)

    def styles(self, seeds):
        return np.array([np.random.default_rng(n).normal(size=7) for n in seeds], "f").reshape(
            -1, 7
        )

    def deviations(self):
        return np.ones(7, "f")

    def fingerprint(self):
        return str(self.pictures.sum())

    def renderer(self, platform, fast):
        return self

    def synthesize(self, styles, dtype):
        return jnp.tensordot(styles, self.pictures, 1)

    def remember(self, styles):
        return self.synthesize(styles, jnp.float32)

    def edit(self, memory, edits, dtype):
        return memory[edits.seed] + edits.delta[:, None, None, None] * self.pictures[edits.channel]


def mobile(seed):
    with tempfile.TemporaryDirectory() as folder:
        published.write_openvino(published.state_dict(seed), Path(folder))
        return dj.load_generator(folder)


class InStrips(LatentSpace):
    """As a 1024 px generator runs on a CPU: its last two blocks a few rows at a time."""

    def renderer(self, platform, fast):
        with mock.patch.multiple(incremental, WHOLE_BYTES=2**12, STRIP_BYTES=2**12):
            renderer = super().renderer(platform, fast)
        assert (
            not fast or platform != "cpu" or (renderer.whole_stages, renderer.strip_rows) == (2, 8)
        )
        return renderer


SPACES = {
    "stylegan2": lambda seed: LatentSpace(toys.generator(seed)),
    "mobile": lambda seed: LatentSpace(mobile(seed)),
    "mobile in strips": lambda seed: InStrips(mobile(seed)),
    "patterns": lambda seed: Patterns(
        np.random.default_rng(seed).normal(0, 0.2, (7, 8, 8, 3)).astype("f")
    ),
}
each_space = pytest.mark.parametrize("name", SPACES)


@functools.cache
def space_of(name, seed=0):
    return SPACES[name](seed)


@jax.jit
def whole(renderer, styles):
    with jax.default_matmul_precision("highest"):
        return renderer.synthesize(styles, jnp.float32)


@each_space
def test_a_seed_is_its_own_row_of_styles(name):
    space = space_of(name)
    styles = space.styles(np.arange(500))
    assert styles.shape == (500, space.channels.channels) and styles.dtype == np.float32
    assert space.styles(np.arange(0)).shape == (0, space.channels.channels)
    assert_close(space.styles(np.array([70, 3])), styles[[70, 3]], 1e-5)
    ratio = styles.std(axis=0) / space.deviations()
    assert (ratio > 0.5).all() and (ratio < 1.2).all()
    assert len(set(space.channels.names)) == len(space.channels.groups)
    assert space.fingerprint() == SPACES[name](0).fingerprint() != space_of(name, 1).fingerprint()


@each_space
def test_an_edit_of_any_channel_is_the_whole_image_of_the_moved_styles(name):
    space, random = space_of(name), np.random.default_rng(0)
    styles, count = space.styles(np.arange(3)), 3 * space.channels.channels
    edits = dj.Edits(
        random.integers(3, size=count), np.arange(count) // 3, random.choice([-3, 0, 0.1, 3], count)
    )
    moved = styles[edits.seed]
    moved[np.arange(count), edits.channel] += edits.delta
    expected = to_unit_range(whole(space.renderer("cpu", fast=False), moved))
    assert expected.shape == (count, *space.image_shape) and 0.05 < expected.std() < 0.45
    # A batch of 5 starts in every group, and also straddles every two neighbours.
    for fast in (True, False):
        assert_close(dj.Prober(space, fast=fast, batch_size=5).render(styles, edits), expected)


@pytest.mark.slow
def test_edits_are_shared_out_among_devices():
    script = (
        "from tests.spaces import test_contract as it; assert it.jax.device_count() == 2;"
        "it.test_an_edit_of_any_channel_is_the_whole_image_of_the_moved_styles('mobile in strips')"
    )
    needs.finished(needs.start_python("-c", script, JAX_NUM_CPU_DEVICES="2"))


@pytest.mark.slow
def test_photos_are_projected_into_a_mobile_stylegan():
    space = space_of("mobile")
    prober = dj.Prober(space)
    photos, others = np.split(prober.render(space.styles(np.arange(4))), 2)
    drawn = prober.render(Projector(space, steps=100)(photos))
    assert np.abs(drawn - photos).mean() < 0.3 * np.abs(others - photos).mean()


@pytest.mark.slow
@each_space
def test_both_renderers_give_the_same_images_and_gradients(name):
    space = space_of(name)
    styles, cotangent = (
        space.styles(np.arange(2)),
        np.random.default_rng(0).normal(size=(2, *space.image_shape)),
    )
    gradient = jax.jit(jax.grad(lambda r, s: jnp.vdot(whole(r, s), cotangent), argnums=1))
    fast, plain = (space.renderer("cpu", fast) for fast in (True, False))
    assert_close(whole(fast, styles), whole(plain, styles))
    assert_close(gradient(fast, styles), gradient(plain, styles))


@each_space
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_footprint_is_true_and_edits_lower_for_accelerators(name, platform):
    space = space_of(name)
    renderer, rows = space.renderer(platform, fast=True), np.zeros(2, np.int32)
    memory = jax.eval_shape(type(renderer).remember, renderer, space.styles(rows))
    assert all(len(leaf) == 2 for leaf in jax.tree.leaves(memory))
    if name != "patterns":
        assert 0.5 < sum(2 * x.size for x in jax.tree.leaves(memory)) / space.footprint.seed < 1.5

    def edit(styles, channel):
        return renderer.edit(
            renderer.remember(styles), dj.Edits(rows, channel, rows + 1.0), jnp.bfloat16
        )

    renderer = jax.tree.map(jnp.asarray, renderer)
    exported = jax.export.export(jax.jit(edit), platforms=[platform])(space.styles(rows), rows)
    assert [(x.shape, x.dtype) for x in exported.out_avals] == [
        ((2, *space.image_shape), "float32")
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mobile", "patterns"])
def test_every_stage_of_detect_runs_on_it(name, tmp_path, monkeypatch):
    space = space_of(name)
    monkeypatch.setattr(detect_config, "space_from", lambda config: space)
    model = {"size": 8}
    summary = dj.run(
        toys.config(system=model, judge=model, seeds=6, confidence={"step": 15}), tmp_path
    )
    assert summary["confidence"]["cases"] and summary["misclassification"]["cases"]
    assert summary["r_relevance"] == 1 and toys.rows(tmp_path, "features")
    assert {case["layer"] for case in toys.rows(tmp_path)} <= set(space.channels.names)
    assert (tmp_path / "report.html").exists()
