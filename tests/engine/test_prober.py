import jax
import jax.numpy as jnp
import numpy as np
import pytest

import detect_jax as dj
from detect_jax.core import devices
from detect_jax.engine import budget, programs
from detect_jax.engine.config import chosen_precision
from detect_jax.engine.precision import PRECISIONS
from detect_jax.engine.tables import tables
from detect_jax.spaces.edits import select
from detect_jax.spaces.generator import LatentSpace
from detect_jax.spaces.stylegan2.spec import GeneratorSpec, block_widths
from detect_jax.systems.system import device_part
from tests import toys
from tests.toys import assert_close


def whole_images(generator, styles, edits):
    edited = styles[edits.seed]
    edited[np.arange(len(edited)), edits.channel] += edits.delta
    return (np.clip(generator.synthesize(edited), -1, 1) + 1) / 2


@pytest.fixture(scope="module")
def prober(generator):
    return dj.Prober(generator, dj.load_system(toys.model()))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"architecture": "orig", "image_channels": 1, "constant_shape": (4, 2)},
        {"architecture": "resnet", "clamp": 0.6, "widths": (5, 4, 3)},
        {"clamp": 0.2},
    ],
    ids=["skip", "orig-grey-oblong", "resnet-clamped", "clamped-rgb"],
)
def test_fast_path_renders_every_channel_like_a_whole_image(changes):
    generator = toys.generator(**changes)
    styles, channels = toys.styles(generator, 3), generator.space.channels
    edits = toys.random_edits(generator, 3, 3 * channels)._replace(
        channel=np.arange(3 * channels) // 3
    )
    # A batch of 5 starts in every layer, and also straddles every two neighbouring layers.
    rendered = dj.Prober(generator, batch_size=5).render(styles, edits)
    assert_close(rendered, whole_images(generator, styles, edits), 2e-5)


def test_the_gradient_of_a_lead_is_the_difference_of_two(styles, prober):
    lead = prober.gradient(styles, 2, rival=0)
    assert_close(lead, prober.gradient(styles, 2) - prober.gradient(styles, 0))


def test_both_paths_agree_with_the_model_on_whole_images(generator, styles, prober):
    edits = toys.random_edits(generator, 5, 200)
    expected = prober.system(whole_images(generator, styles, edits))
    assert_close(prober.evaluate(styles, edits), expected, 2e-5)
    assert_close(
        dj.Prober(generator, prober.system, fast=False).evaluate(styles, edits), expected, 2e-5
    )


def test_gradient_agrees_with_central_differences(generator, styles, prober):
    outputs, channels = np.array([0, 1, 2, 1, 0]), generator.space.channels
    seed, channel = np.divmod(np.arange(5 * channels), channels)
    up, down = (
        prober.evaluate(styles, dj.Edits(seed, channel, 0 * seed + d)) for d in (2e-3, -2e-3)
    )
    slopes = ((up - down) / 4e-3)[np.arange(len(seed)), outputs[seed]].reshape(5, channels)
    gradient = prober.gradient(styles, outputs)
    assert_close(gradient, slopes, 2e-2)
    assert_close(
        gradient, dj.Prober(generator, prober.system, fast=False).gradient(styles, outputs)
    )


@pytest.mark.parametrize("options", [{"batch_size": 5}, {"memory_gb": 1e-9}], ids=["five", "one"])
def test_batch_size_and_order_change_nothing(generator, styles, prober, options):
    other = dj.Prober(generator, prober.system, **options)
    for seed in range(4):
        edits = toys.random_edits(generator, 5, 1 + 37 * seed, seed)
        order = np.random.default_rng(seed).permutation(len(edits.seed))
        expected = prober.evaluate(styles, edits)[order]
        assert_close(other.evaluate(styles, select(edits, order)), expected, 2e-5)


def test_more_seeds_and_edits_cause_no_compilation(generator, styles, prober):
    many = np.concatenate([styles + shift for shift in np.linspace(0, 1, 15, dtype="f")])
    edits = toys.random_edits(generator, len(many), 9000)
    prober.evaluate(styles[:1]), prober.render(styles[:1]), prober.gradient(styles[:1])
    with toys.compilations() as compiled:
        prober.evaluate(many, edits, eight_bit=True)
        prober.render(many, select(edits, slice(700)))
        prober.gradient(many)
        dj.Prober(toys.generator(seed=1), dj.load_system(toys.model(1))).evaluate(styles)
    assert compiled == []
    with toys.compilations() as compiled:
        jax.jit(lambda x: x + 1)(1)
    assert len(compiled) == 1


def test_seeds_are_remembered_by_value(styles, prober):
    mine = styles.copy()
    before = prober.evaluate(mine)
    mine[2] = styles[0]
    assert_close(prober.evaluate(mine), before[[0, 1, 0, 3, 4]], 1e-6)


def test_queries_count_edits_and_not_padding(generator, styles, prober):
    before, seen = prober.queries, []
    prober.evaluate(styles, toys.random_edits(generator, 5, 7), progress=seen.append)
    prober.render(styles)
    prober.gradient(styles[:2])
    assert (prober.queries - before, sum(seen)) == (9, 7)


def test_eight_bit_evaluates_what_a_file_would_hold(generator, styles, prober):
    edits = toys.random_edits(generator, 5, 40)
    expected = prober.system(np.round(prober.render(styles, edits) * 255) / 255)
    rounded = prober.evaluate(styles, edits, eight_bit=True)
    assert (
        np.median(np.abs(rounded - expected))
        < 1e-5
        < np.median(np.abs(prober.evaluate(styles, edits) - expected))
    )


@pytest.mark.parametrize(
    ("backend", "has_bfloat16", "side", "expected"),
    [
        ("cpu", True, 256, "mixed"),
        ("cpu", True, 32, "float32"),
        ("cpu", False, 256, "float32"),
        ("gpu", True, 32, "mixed"),
    ],
)
def test_precision_is_lowered_where_that_gains(monkeypatch, backend, has_bfloat16, side, expected):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(devices, "has_bfloat16", lambda: has_bfloat16)
    spec = GeneratorSpec(z_dim=8, mapping_widths=(8,), widths=block_widths(side, 16384, 512))
    assert chosen_precision("auto", spec) == expected
    assert chosen_precision("float32", spec) == "float32"


def test_mixed_precision_keeps_a_small_step(generator, styles, prober):
    edits = toys.random_edits(generator, 5, 300)._replace(delta=np.full(300, 0.01))
    still = prober.evaluate(styles)[edits.seed]
    exact, mixed, rough = (
        prober.evaluate(styles, edits, precision=name) - still for name in PRECISIONS
    )
    assert 0 < np.std(mixed - exact) < 0.02 * np.std(exact)
    assert np.std(rough - exact) > np.std(exact)  # the model's own rounding does drown it
    assert_close(rough + still, exact + still, 0.03)


def test_no_edits_give_no_rows(styles, prober):
    nothing = dj.Edits([], [], [])
    assert prober.evaluate(styles, nothing).shape == (0, 3)
    assert prober.render(styles, nothing).shape == (0, *toys.SHAPE)


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (([5], [0], [1]), "seed 5.*0 to 4"),
        (([0], [-1], [1]), "channel -1"),
        (([0], [36], [1]), "channel 36.*0 to 35"),
        (([0], [1.5], [1]), "whole number"),
        (([0, 1], [0], [1]), "one length"),
        (([0], [0], [np.nan]), "finite"),
    ],
)
def test_bad_edits_are_refused(styles, prober, edits, message):
    with pytest.raises(dj.InputError, match=message):
        prober.evaluate(styles, dj.Edits(*edits))


def test_tables_hold_every_row_once():
    random = np.random.default_rng(0)
    for _ in range(50):
        count, (batch, length, devices) = random.integers(1, 99), random.integers(1, 6, 3)
        groups = np.split(random.permutation(count), [random.integers(count)])
        made = list(tables(groups, batch, length, devices))
        assert sorted(np.concatenate([t.rows[t.real] for t in made])) == list(range(count))
        for table in made:
            assert table.rows.shape == (length * devices, batch)
            run = (np.arange(length) < table.counts[:, None]).ravel()
            assert not table.real[~run].any()
            assert all(np.isin(rows, groups[0]).mean() in (0, 1) for rows in table.rows[run])


def test_sizes_follow_the_memory_budget():
    from benchmarks.workloads import Workload

    spec = Workload(1024).generator.footprint
    small, large = (budget.choose_sizes(spec, [], gb * budget.GIGABYTE, "gpu") for gb in (6, 60))
    assert 1 <= small.batch < large.batch and 1 <= small.seeds < large.seeds
    assert large.batch * 4 * 32 * 1024**2 * 3 < 60 * budget.GIGABYTE
    assert budget.choose_sizes(spec, [], 1, "cpu") == budget.Sizes(1, 1, 1)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_programs_lower_for_accelerators(generator, styles, platform, precision):
    renderer = LatentSpace(generator).renderer(platform, fast=True)
    model, counts = device_part(dj.load_system(toys.model())), np.ones(1, np.int32)
    memory = jax.eval_shape(type(renderer).remember, renderer, styles[:4])
    table, rows = np.zeros((2, 2), np.int32), styles[:4].reshape(2, 2, -1)
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), (programs.DEVICE_AXIS,))
    static = {"precision": PRECISIONS[precision], "mesh": mesh}
    calls = [
        (programs.remember, (renderer, rows, np.int32(1), memory), {}),
        (
            programs.probe,
            (renderer, model, memory, True, dj.Edits(table, table, table * 1.0), counts),
            static,
        ),
        (programs.gradient, (renderer, model, (rows, np.stack([table] * 2, -1)), counts), static),
    ]
    for program, arguments, options in calls:
        leaves, tree = jax.tree.flatten(arguments)

        def flat(*leaves, program=program, tree=tree, options=options):
            return jax.tree.leaves(program(*tree.unflatten(leaves), **options))

        exported = jax.export.export(jax.jit(flat), platforms=[platform])(*leaves)
        text = exported.mlir_module()
        assert exported.platforms == (platform,)
        assert "stablehlo.convolution" in text and "callback" not in text
        assert all(aval.dtype == jnp.float32 for aval in exported.out_avals)
