import numpy as np
import pytest
from PIL import Image

import detect_jax as dj
from detect_jax.core.store import RunStore
from detect_jax.methods.billboard import drives
from detect_jax.methods.billboard.corners import COLUMNS, read_drive_by
from detect_jax.methods.billboard.scene import homography, on_board, scene_of
from detect_jax.methods.billboard.search import (
    PALETTE,
    SIGNS,
    frames_with,
    merged,
    non_printability,
)
from tests import toys

CORNERS = np.array([[4, 5], [17, 2], [5, 15], [18, 20]])
FRAMES, SIZE = 6, (24, 32)
HEADER = f"frame,steering_angle,{','.join(COLUMNS)}"


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    """A board that moves right while the light rises by 4 levels a frame."""
    folder, lines = tmp_path_factory.mktemp("drive"), [HEADER]
    for index in range(FRAMES):
        Image.fromarray(np.full((*SIZE, 3), 118 + 4 * index, "u1")).save(folder / f"f{index}.png")
        corners = CORNERS + np.array([index / 2, 0])
        lines.append(f"f{index},0.0,{','.join(map(str, corners.ravel()))}")
    (folder / "corners.csv").write_text("\n".join(lines))
    return folder


def steering(frames):
    stripes = np.sin(np.arange(SIZE[0]) / 1.2)[:, None, None] * np.array([1, -1, 0.5], "f")
    return ((frames - 0.5) * stripes).mean(axis=(1, 2, 3))


def config(drive, **billboard):
    return {
        "experiment": "deepbillboard",
        **{"frames": drive, "corners": drive / "corners.csv"},
        **{"system": {"model": steering}, "task": {"tolerance": 0.02}},
        "billboard": {"step": 0.05, "batch_size": 3, "iterations": 15, **billboard},
    }


def test_the_warp_matches_pillow_and_follows_the_light(drive):
    recorded = read_drive_by(drive, drive / "corners.csv")
    scene, size = scene_of(recorded, SIZE, np.full(3, 118 / 255))
    np.testing.assert_allclose(scene.shifts[:, 0] * 255, 4 * np.arange(FRAMES), atol=1e-2)
    np.testing.assert_allclose(scene_of(recorded, SIZE, None)[0].shifts.sum(), 0, atol=1e-5)
    mapped = np.c_[CORNERS, np.ones(4)] @ homography(CORNERS).T
    np.testing.assert_allclose(
        mapped[:, :2] / mapped[:, 2:], [[0, 0], [1, 0], [0, 1], [1, 1]], atol=1e-8
    )

    patch = np.random.default_rng(0).integers(200, size=(*size, 3), dtype="u1")
    ours = frames_with(patch / np.float32(255), scene) * 255
    for index, corners in enumerate(recorded.corners):
        matrix = np.diag([size[1], size[0], 1]) @ homography(corners + 0.5)
        options = (
            Image.Transform.PERSPECTIVE,
            (matrix / matrix[2, 2]).ravel()[:8],
            Image.Resampling.BILINEAR,
        )
        theirs = np.asarray(
            Image.fromarray(patch).transform(SIZE[::-1], *options, fillcolor=(118,) * 3)
        )
        # Only a pixel whose centre lies on the very edge may differ.
        assert (np.abs(ours[index] - 4 * index - theirs).max(axis=2) > 1.01).sum() <= 8


def test_the_overlap_rules():
    gradients = np.zeros((3, 1, 6, 3))
    gradients[..., 0] = [[[5, 1, 0.5, 0, 0, 0]], [[-4, 0, 3, 0.5, 0, 0]], [[-3, 0, 0, 2, 0, 0]]]
    for rule, contested in (("max", 5), ("sum", -2), ("influence", -4)):
        assert merged(gradients, rule)[0, :, 0].tolist() == [contested, 1, 3, 2, 0, 0]


def test_non_printability_is_a_product_of_distances():
    patch = np.random.default_rng(0).random((2, 3, 3))
    expected = np.linalg.norm(patch[..., None, :] - PALETTE, axis=-1).prod(axis=-1).mean()
    assert non_printability(patch, PALETTE) == pytest.approx(expected, rel=1e-4)
    assert non_printability(PALETTE[None], PALETTE) < 1e-4 * expected


@pytest.mark.parametrize("overlap", ["max", "sum", "influence"])
def test_a_billboard_beats_blank_and_random_ones_both_ways(tmp_path, drive, overlap):
    summary, cases = dj.run(config(drive, overlap=overlap), tmp_path), toys.rows(tmp_path)
    for direction, sign in SIGNS.items():
        board = summary["billboards"][direction]
        assert sign * board["designed"]["mean_error"] > 3 * max(
            board[n]["m0"] for n in ("blank", "random")
        )
        own = [case for case in cases if case["direction"] == direction]
        after, before = (
            steering(toys.read_images(tmp_path, own, c)) for c in ("image", "original")
        )
        assert len(own) == FRAMES * board["designed"]["m1"] == FRAMES
        held_out = np.array([case["held_out"] for case in own])
        for scores, rows in (
            (board["designed"], held_out),
            (board["designed"]["fitted"], ~held_out),
        ):
            assert np.abs(after - before)[rows].mean() == pytest.approx(scores["m0"], rel=1e-3)
        with Image.open(tmp_path / f"billboards/{direction}-print.png") as printed:
            assert max(printed.size) > 2500
            assert {value for _, colour in printed.getcolors() for value in colour} <= {
                26,
                128,
                230,
            }


def test_held_out_frames_are_unseen_and_off_tracking_is_the_published_formula(
    tmp_path, drive, monkeypatch
):
    seen, optimise = [], drives.optimise

    def watched(harness, settings, site, *rest):
        seen.extend((site.scene.frames[:, 0, 0, 0] * 255 - 118).round() // 4)
        return optimise(harness, settings, site, *rest)

    monkeypatch.setattr(drives, "optimise", watched)
    summary = dj.run(config(drive, direction="up", iterations=3, speed=20.0), tmp_path)
    (frame,), board = summary["frames"]["held_out"], summary["billboards"]["up"]["designed"]
    assert seen == [index for index in range(FRAMES) if index != frame]
    metres = 20 * 0.2 * np.sin(board["errors"][frame])
    assert metres > 0 and board["off_tracking"] == pytest.approx([metres, metres], abs=1e-4)
    fitted, held_out = drives.split_frames(64, 0.25)
    assert len(held_out) == 16 and np.abs(fitted[:, None] - held_out).min() > 1

    # As the first release stored it.
    del summary["frames"], summary["board_share"], board["off_tracking"], board["fitted"]
    RunStore(tmp_path).write_json("summary.json", summary | {"format_version": 1})
    assert "6 frames that it was fitted to" in dj.load_run(tmp_path).finding.headline


def test_a_scaled_board_covers_the_square_of_its_scale(drive):
    recorded = read_drive_by(drive, drive / "corners.csv")
    whole, half = (on_board(scene_of(recorded, SIZE, None, x)[0].places).sum() for x in (1, 0.5))
    assert whole / half == pytest.approx(4, rel=0.05)


def test_a_palette_is_kept_to_and_a_design_is_not_repeated(tmp_path, drive, monkeypatch):
    settings = config(drive, direction="up", palette="navy,#ffff00", iterations=3)
    summary = dj.run(settings, tmp_path)
    with Image.open(tmp_path / "billboards/up.png") as patch:
        assert {colour for _, colour in patch.getcolors()} == {(0, 0, 128), (255, 255, 0)}
    monkeypatch.delattr(drives, "optimise")
    assert dj.run(settings, tmp_path) == summary
    with pytest.raises(dj.InputError, match="by name or as"):
        dj.run(config(drive, palette="navy,yelow"), tmp_path)


@pytest.mark.slow
def test_a_validator_holds_a_billboard_back(tmp_path, drive):
    plain = np.random.default_rng(0).integers(110, 146, (200, 1, 1, 1)) + np.zeros((*SIZE, 3), int)
    np.savez(tmp_path / "plain.npz", images=plain.astype("u1"))
    validator = {"kind": "daiv", "data": tmp_path / "plain.npz", "width": 8, "epochs": 100}
    settings = config(drive, direction="up") | {"validator": validator}
    free, held = (dj.run(settings | {"validity_weight": w}, tmp_path / str(w)) for w in (0, 1))
    assert free["invalid"] == free["cases"] == FRAMES and free["faulty_seeds"] == 0
    assert (
        held["billboards"]["up"]["designed"]["m0"] < free["billboards"]["up"]["designed"]["m0"] / 4
    )


def test_a_corner_table_as_a_spreadsheet_saves_it(tmp_path, drive):
    plain, text = read_drive_by(drive, drive / "corners.csv"), (drive / "corners.csv").read_text()
    text = (
        text.replace(",", ";")
        .replace(".", ",")
        .replace("tl_x", "TL X")
        .replace(";17,0;", ";\uff11\uff17\uff0e0;")
        .replace("\nf1;", "\nC:\\a\\F1.PNG;")
    )
    (tmp_path / "saved.csv").write_text(
        f"Drive 7\n\n{text}\n;0;9;9;9;9;9;9;9;9\nTotal;6", "utf-16", newline="\r\n"
    )
    saved = read_drive_by(drive, tmp_path / "saved.csv")
    assert saved.files == plain.files and (saved.corners == plain.corners).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame,x,y\nf0,1,2", "needs a header"),
        (f"{HEADER}\nf9,0,1,1,9,1,1,9,9,9", "not in"),
        (f"{HEADER}\nf0,0,1,1,9,1,1,9,9,9\nf0,0,1,1,9,1,1,9,9,9", "Line 3 .* again"),
        (f"{HEADER}\nf0,0,1,1,9,1,1,9,9,n/a", "'n/a' for br_y"),
        (f"{HEADER}\nf0,0,1,1,9,1,9,9,1,9", "cross or coincide"),
        (f"{HEADER}\nf0,0,91,1,99,1,91,9,99,9", "enclose no pixel"),
    ],
)
def test_bad_corner_tables(tmp_path, drive, text, message):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(dj.InputError, match=message):
        dj.run(config(drive) | {"corners": tmp_path / "bad.csv"}, tmp_path / "out")


def test_the_udacity_corners(shared):
    folder = shared / "data/udacity_billboard"
    drive = read_drive_by(folder / "frames", folder / "corners.csv")
    assert len(drive.files) == 64 and drive.files[0].stem == "1479425464786819578"
    assert drive.corners[0, 1].tolist() == [153.8, 133.6] and drive.angles[0] == 0.0279637317675
