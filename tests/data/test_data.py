import gzip
import io
import json
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from PIL import Image

from detect_jax import InputError
from detect_jax.data import pictures
from detect_jax.data.batching import read_batch, read_batches, shuffled
from detect_jax.data.dataset import class_labels
from detect_jax.data.label_table import read_label_table
from detect_jax.data.sources import open_dataset

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 8, 3), np.uint8)
LABELS = np.array([0, 0, 0, 1, 1, 1])
FILES = [f"{('cat', 'dög')[label]}/{index}.PNG" for index, label in enumerate(LABELS)]


def encoded(picture, kind="PNG", **options):
    buffer = io.BytesIO()
    picture.save(buffer, kind, **options)
    return buffer.getvalue()


def contents():
    clutter = dict.fromkeys([".DS_Store", "cat/._0.PNG", "__MACOSX/cat/0.PNG", "notes.txt"], b"x")
    return clutter | {
        name: encoded(Image.fromarray(x)) for name, x in zip(FILES, PIXELS, strict=True)
    }


def folder(path):
    for name, content in contents().items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


def archive(path):
    with zipfile.ZipFile(path, "w") as file:
        for name, content in contents().items():
            file.writestr(f"photos/{name}", content)
    return path


def idx(path):
    path.mkdir()
    for name, array in (("images-idx4", PIXELS), ("labels-idx1", LABELS.astype("u1"))):
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        (path / f"train-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    return path / "train-images-idx4-ubyte.gz"


def npz(path, **arrays):
    with path.open("wb") as file:
        np.savez_compressed(file, **(arrays or {"images": PIXELS, "labels": LABELS}))
    return path


def keras_npz(path):
    images = np.ascontiguousarray(PIXELS.transpose(0, 3, 1, 2)) / 255
    return npz(path, x_train=images, y_train=np.eye(2)[LABELS], x_test=images[:1])


def everything(dataset):
    return read_batch(dataset, np.arange(len(dataset)), (8, 8, 3))


@pytest.mark.parametrize("write", [folder, archive, idx, npz, keras_npz])
def test_every_source_gives_the_same_data(tmp_path, write):
    path = write(tmp_path / "my data")
    dataset = open_dataset(path)
    np.testing.assert_array_equal(everything(dataset).images, PIXELS)
    np.testing.assert_array_equal(everything(dataset).labels, LABELS)
    second = open_dataset(path, classes=[dataset.labels.names[1].upper()])
    np.testing.assert_array_equal(everything(second).images, PIXELS[3:])
    assert everything(second).labels.tolist() == [0, 0, 0]


def test_a_tfds_data_set_built_here(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    class Toy(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {
                "a_mask": tfds.features.Image(),
                "image": tfds.features.Image(),
                "label": tfds.features.ClassLabel(names=["x", "y"]),
                "species": tfds.features.ClassLabel(names=["cat", "dog"]),
            }
            return tfds.core.DatasetInfo(
                builder=self,
                features=tfds.features.FeaturesDict(features),
                supervised_keys=("image", "species"),
            )

        def _split_generators(self, downloads):
            return {"train": self._generate_examples(), "validation": self._generate_examples()}

        def _generate_examples(self):
            for index, label in enumerate(LABELS):
                images = {
                    "image": Image.fromarray(PIXELS[index]),
                    "a_mask": Image.new("RGB", (8, 8)),
                }
                yield index, {**images, "species": label, "label": 0}

    # Otherwise building looks for a prepared copy, and its metadata, in Google's bucket.
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    Toy(data_dir=tmp_path, file_format="array_record").download_and_prepare(download_config=offline)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    for name in ("tfds:toy", tmp_path / "toy/1.0.0"):
        dataset = open_dataset(name)
        found = {
            (image.tobytes(), label) for image, label in zip(*everything(dataset), strict=True)
        }
        assert found == {
            (image.tobytes(), label) for image, label in zip(PIXELS, LABELS, strict=True)
        }
        assert dataset.labels.names == ("cat", "dog")
    other = open_dataset("tfds:toy", columns=["a_mask", "label"], split="train,val")
    assert len(other) == 12 and other.labels.names == ("x", "y") and not other.picture(0).any()
    about = json.loads((path := tmp_path / "toy/1.0.0/dataset_info.json").read_text())
    path.write_text(json.dumps({key: about[key] for key in about if key != "supervisedKeys"}))
    features = path.with_name("features.json")
    features.write_text(features.read_text().replace('"label"', '"kind"'))
    with pytest.raises(InputError, match=r"labels kind, species; name one in data\.columns"):
        open_dataset("tfds:toy")
    with pytest.raises(InputError, match="no split 'test'"):
        open_dataset("tfds:toy", split="test")
    with pytest.raises(InputError, match="tfds build"):
        open_dataset("tfds:other")


def test_an_npz_has_splits_too(tmp_path):
    parts = {"train_images": PIXELS[:4], "train_labels": LABELS[:4]}
    path = npz(tmp_path / "d", **parts, val_images=PIXELS[4:], val_labels=LABELS[4:])
    np.testing.assert_equal(everything(open_dataset(path, split="all")), (PIXELS, LABELS))
    np.testing.assert_equal(everything(open_dataset(path, split="validation")).images, PIXELS[4:])
    with pytest.raises(InputError, match=r"no split 'test'.*train, val"):
        open_dataset(path, split="test")


def test_memory_does_not_grow_with_the_data(tmp_path):
    path = npz(tmp_path / "big", images=np.zeros((4000, 64, 64, 3), np.uint8))
    tracemalloc.start()
    dataset = open_dataset(path)
    seen = sum(
        len(b.images) for b in read_batches(dataset, shuffled(4000, 8, 0, range(500)), (64, 64, 3))
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seen == 4000 and peak < 4000 * 64 * 64 * 3 / 10


def test_batches_follow_from_the_step_and_cover_each_epoch():
    whole = np.concatenate(list(shuffled(10, 4, 0, range(10))))
    np.testing.assert_array_equal(
        np.concatenate(list(shuffled(10, 4, 0, range(3, 10)))), whole[12:]
    )
    assert (np.sort(whole.reshape(4, 10)) == np.arange(10)).all() and (
        whole[:10] != whole[10:20]
    ).any()


def test_pictures_come_out_upright_and_opaque():
    exif = Image.Exif()
    exif[0x0112] = 6
    left_white = Image.fromarray(np.repeat([[255] * 16 + [0] * 16], 16, axis=0).astype("u1"))
    turned = pictures.decode(encoded(left_white, "JPEG", exif=exif), "a")
    assert turned.shape == (32, 16, 1) and turned[2, 8] > 240 > 15 > turned[-2, 8]

    def colour(picture, kind="PNG", **options):
        return pictures.fitted(pictures.decode(encoded(picture, kind, **options), "a"), (2, 2, 3))[
            0, 0
        ]

    np.testing.assert_allclose(
        colour(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"), (255, 0, 0), atol=3
    )
    assert colour(Image.fromarray(np.full((4, 4), 32768, np.uint16))).tolist() == [128] * 3
    assert colour(Image.new("RGBA", (4, 4), (0, 0, 255, 0))).tolist() == [0, 0, 255]
    assert colour(Image.new("P", (4, 4)), transparency=0).tolist() == [0] * 3


NAMES = ["a/001.jpg", "a/002.jpg", "b/003.jpg"]
TABLE = "image_id,Eyeglasses,Male\n001.jpg,1,-1\n002.jpg,-1,-1\n003.jpg,-1,1\n"
SPELLINGS = {
    "plain": TABLE.encode(),
    "celeba": b"3\nEyeglasses Male \n001.jpg  1 -1\n002.jpg -1 -1\n003.jpg -1  1\n",
    "windows": TABLE.replace("\n", "\r\n").replace(",", ";").encode("utf-8-sig"),
    "utf-16-tabs": TABLE.replace(",", "\t").encode("utf-16"),
    "title-and-blanks": ("Labels, 2024\n\n" + TABLE.replace("\n", ",\n,,\n")).encode(),
    "words": TABLE.replace(",-1", ", No").replace(",1", ", TRUE").replace("jpg", "JPG").encode(),
    "pandas": b",file,Eyeglasses,Male\n0,a\\001.jpg,1.0,0.0\n"
    b"1,a\\002.jpg,0.0,0.0\n2,b\\003.jpg,0.0,1.0\n",
    "units-row": TABLE.replace("Male\n", "Male\n-,-,-\n").encode(),
    "more-rows": TABLE.replace("Male\n", "Male\n000.jpg,1,1\n").encode() + b"001.jpg,1,-1\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_label_tables_as_people_save_them(tmp_path, spelling):
    (tmp_path / "t").write_bytes(SPELLINGS[spelling])
    positions, labels = read_label_table(tmp_path / "t", NAMES)
    assert positions.tolist() == [0, 1, 2] and labels.names == ("Eyeglasses", "Male")
    assert labels.values.tolist() == [[1, 0], [0, 0], [0, 1]]
    assert read_label_table(tmp_path / "t", NAMES, ["male"])[1].values.tolist() == [[0], [0], [1]]


def test_one_class_however_it_is_typed():
    labels = class_labels(["Caf\u00e9", "cafe\u0301", " CAF\u00c9.", "bar"])
    assert (labels.values.tolist(), labels.names) == ([1, 1, 1, 0], ("bar", "Caf\u00e9"))


def test_classes_in_a_table_without_a_header(tmp_path, caplog):
    (tmp_path / "t").write_text('003,"Dog, big"\n001,cat\n002,\n')
    positions, labels = read_label_table(tmp_path / "t", NAMES)
    assert (positions.tolist(), labels.values.tolist(), labels.names) == (
        [0, 2],
        [0, 1],
        ("cat", "Dog, big"),
    )
    assert "(no label in t): a/002.jpg" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\nx.jpg,1\n", "No row .* image's name"),
        ("file,label\n001.jpg,cat\n001.jpg,dog\n", "Lines 2 and 3"),
        ("file,kind,age\n001.jpg,cat,3\n", "data.columns"),
        ("file,kind\n001.jpg,cat\n002.jpg,cat\n003.jpg,dog, big\n", "Line 4 .* quotes"),
        ("file,label\n004.jpg,1\n", "fits several"),
    ],
)
def test_unclear_tables_name_the_problem(tmp_path, text, message):
    (tmp_path / "t").write_text(text)
    with pytest.raises(InputError, match=message):
        read_label_table(tmp_path / "t", [*NAMES, "a/004.jpg", "b/004.jpg"])


def test_bad_data_get_a_message(tmp_path):
    with pytest.raises(InputError, match="no images"):
        open_dataset(tmp_path)
    (tmp_path / "all.zip").touch()
    with pytest.raises(InputError, match=r"To read the zip, give .*all\.zip"):
        open_dataset(tmp_path)
    (tmp_path / "broken.png").write_bytes(contents()[FILES[0]][:100])
    with pytest.raises(InputError, match=r"broken\.png.*Replace or remove"):
        everything(open_dataset(tmp_path))
    with pytest.raises(InputError, match="pickled objects"):
        open_dataset(npz(tmp_path / "objects", images=np.array([{}])))
    with pytest.raises(InputError, match="6 images and 2 labels"):
        open_dataset(npz(tmp_path / "short", images=PIXELS, labels=LABELS[:2]))
    with pytest.raises(InputError, match=r"data\.max_value"):
        everything(open_dataset(npz(tmp_path / "floats", images=PIXELS / 128 - 1)))
    cut = idx(tmp_path / "idx")
    cut.write_bytes(cut.read_bytes()[:-200])
    with pytest.raises(InputError, match="cut off"):
        open_dataset(cut)
