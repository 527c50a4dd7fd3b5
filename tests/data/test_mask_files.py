import numpy as np
import pytest
from PIL import Image, ImageDraw

from detect_jax.data.sources import open_dataset
from tests.data.test_layout import classes_of


def photo(rng):
    return Image.fromarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8))


def mask(rng, inside=255):
    picture = Image.new("L", (32, 32))
    ImageDraw.Draw(picture).ellipse((*rng.integers(2, 9, 2), *rng.integers(20, 30, 2)), inside)
    return picture


def fill(root, pattern, draw, classes=("cat", "dog")):
    rng, names = np.random.default_rng(0), {}
    for kind in classes:
        for number in range(5):
            names[name := pattern.format(c=kind, n=number)] = kind
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            draw(rng).save(root / name)
    return names


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        ("{c}/p{n}.png", "{c}/p{n}_mask.png"),
        ("{c}/p{n}.jpg", "{c}/p{n}_mask.jpg"),
        ("{c}/p ({n}).png", "{c}/p ({n})_mask_1.png"),
        ("{c}/p{n}.jpg", "{c}/p{n}_1stHO.png"),
        ("{c}/p{n}.jpg", "{c}/gt-p{n}.png"),
        ("{c}/p{n}.jpg", "{c}/p{n}.png"),
        ("{c}/img{n}.png", "{c}/mask{n}.png"),
        ("{c}/p{n}.png", "{c}/masks/p{n}.png"),
        ("{c}/images/p{n}.png", "{c}/GroundTruth/t{n}.png"),
        ("images/{c}/p{n}.png", "segmentations/{c}/p{n}.png"),
        ("mask_study/train/{c}/p{n}.png", "mask_study/train_masks/{c}{n}.gif"),
    ],
)
def test_masks_are_left_out_and_named(tmp_path, caplog, photos, masks):
    expected = fill(tmp_path, photos, photo)
    left_out = fill(tmp_path, masks, mask)
    assert classes_of(open_dataset(tmp_path)) == expected
    assert "masks, not photos" in caplog.text and all(name in caplog.text for name in left_out)


def test_a_table_names_the_photo_and_not_its_map_of_classes(tmp_path):
    expected = fill(tmp_path / "d", "{c}{n}.jpg", photo)
    fill(tmp_path / "d", "{c}{n}.png", lambda rng: mask(rng, 2))
    rows = [f"{name.removesuffix('.jpg')},{kind}\n" for name, kind in expected.items()]
    (tmp_path / "t.csv").write_text("".join(["id,label\n", *rows]))
    assert classes_of(open_dataset(tmp_path / "d", tmp_path / "t.csv")) == expected


def test_photos_of_masks_and_drawings_are_kept(tmp_path):
    faces = fill(tmp_path / "faces", "{c}/{n}.png", photo, ("mask", "bare"))
    faces |= fill(tmp_path / "faces", "{c}/{n}_mask.png", photo, ("mask",))
    assert classes_of(open_dataset(tmp_path / "faces")) == faces
    drawings = fill(tmp_path / "drawings", "{c}/{c}{n}.png", mask, ("mask", "label", "moon"))
    drawings |= fill(tmp_path / "drawings", "{c}/{c}{n}_turned.png", mask, ("moon",))
    assert classes_of(open_dataset(tmp_path / "drawings")) == drawings


def test_data_classes_keeps_a_folder(tmp_path):
    fill(tmp_path, "{c}/{n}.png", photo)
    fill(tmp_path, "{c}/{n}.png", mask, ("masks",))
    assert (
        len(open_dataset(tmp_path)) == len(open_dataset(tmp_path, classes=["cat", "masks"])) == 10
    )
