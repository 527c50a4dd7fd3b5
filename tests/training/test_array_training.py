"""The preset networks, the in-memory training loop and the reader of drives."""

import shutil

import numpy as np
import pytest
from flax import nnx
from PIL import Image

from detect_jax.core.errors import InputError
from detect_jax.data.driving import read_drive, split_by_time
from detect_jax.models import presets
from detect_jax.models.stack import Stack
from detect_jax.models.weights import shapes_of, weights_of
from detect_jax.training.arrays import fit
from detect_jax.training.loop import Hyperparameters, cosine_decay


@pytest.mark.parametrize(
    ("spec", "parameters"),
    [
        (presets.lenet(1), 7_206),
        (presets.lenet(4), 69_362),
        (presets.lenet(5, dropout=0.5), 107_786),
        (presets.dave2(), 252_219),
    ],
)
def test_presets_have_the_published_number_of_parameters(spec, parameters):
    assert sum(map(np.prod, shapes_of(lambda: Stack(spec, nnx.Rngs(0))).values())) == parameters


def test_dave2_fits_a_small_frame():
    model = presets.fresh_stack(presets.dave2((24, 32), dropout=0.1, width=0.25), 0)
    assert nnx.eval_shape(lambda: model(np.zeros((2, 24, 32, 3), "f"))).shape == (2, 1)


def test_a_linear_fit_finds_the_least_squares_solution_and_spares_the_original():
    random = np.random.default_rng(0)
    x = random.normal(size=(50, 3)).astype("f")
    y = (x @ [1, -2, 0.5] + random.normal(0, 0.3, 50)).astype("f")
    start = presets.fresh_stack(presets.perceptron(3, (), 1), 0)
    before = weights_of(start)["head.kernel"].copy()
    # The batch is larger than the data: its padding must not count.
    found = weights_of(fit(start, x, y, Hyperparameters(400, 64, 0.1, cosine_decay)))
    expected = np.linalg.lstsq(np.column_stack([x, np.ones(50)]), y)[0]
    np.testing.assert_allclose(
        [*found["head.kernel"][:, 0], *found["head.bias"]], expected, 0, 1e-3
    )
    assert np.array_equal(weights_of(start)["head.kernel"], before)
    with pytest.raises(InputError, match="diverged"):
        fit(start, x * np.nan, y, Hyperparameters(1))


def test_dropout_is_on_in_training_and_follows_the_seed():
    x = np.random.default_rng(0).integers(256, size=(1, 3), dtype=np.uint8).repeat(64, axis=0)
    start = presets.fresh_stack(presets.perceptron(3, (16,), 2, dropout=0.5), 0)
    # All rows are alike, so only dropout can tell two seeds apart.
    runs = [
        fit(start, x, np.ones(64, int), Hyperparameters(30, 64, 0.02), seed) for seed in (0, 0, 1)
    ]
    a, b, c = (weights_of(run)["head.kernel"] for run in runs)
    assert np.array_equal(a, b) and not np.allclose(a, c)
    assert nnx.jit(lambda model: model(x[:1] / 255).argmax())(runs[0]) == 1


@pytest.mark.parametrize(
    "table",
    [
        "frame_id,public,steering_angle\n10,1,0.5\n9,0,-0.25\n11,1,\n",
        "\ufeffDrive 3\r\n\r\nangle;file\r\n0,5;10.PNG\r\n-0,25;9.png\r\n",
        "C:\\IMG\\10.png, left.png, 0.5, 30\nC:\\IMG\\9.png, left.png, -0.25, 31\n",
    ],
)
def test_a_drive_is_read_in_the_order_of_time(tmp_path, table):
    (tmp_path / "frames").mkdir()
    for number in (9, 10, 11):
        Image.new("L", (8, 6), number).save(tmp_path / "frames" / f"{number}.png")
    (tmp_path / "angles.csv").write_text(table)
    archive = shutil.make_archive(tmp_path / "drive", "zip", tmp_path, "frames")
    for frames in (tmp_path / "frames", archive):
        drive = read_drive(frames, tmp_path / "angles.csv", (3, 5))
        assert drive.angles.tolist() == [-0.25, 0.5] and drive.frames.shape == (2, 3, 5, 3)
        assert drive.frames[:, 0, 0, 0].tolist() == [9, 10]
    (tmp_path / "angles.csv").write_text("frame,angle,public\n9,(0.5),1\n")
    with pytest.raises(InputError, match="plain numbers"):
        read_drive(archive, tmp_path / "angles.csv", (3, 5))
    (tmp_path / "angles.csv").write_text("1.4E+18,0.5\n")
    with pytest.raises(InputError, match="rounds long numbers"):
        read_drive(archive, tmp_path / "angles.csv", (3, 5))


@pytest.mark.parametrize("count", [12, 230, 5614])
def test_test_frames_have_no_neighbour_in_training(count):
    training, test = split_by_time(count)
    assert 0.14 < len(test) / count <= 0.2 and len(training) > 0.7 * count
    assert np.abs(training[:, None] - test).min() > (5 if count > 100 else 0)
