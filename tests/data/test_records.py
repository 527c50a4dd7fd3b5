"""Parquet shards, and the properties and limits of the JSON Lines and Parquet readers."""

import contextlib
import io
import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from detect_jax import InputError
from detect_jax.core import limits
from detect_jax.data import parquet_images
from detect_jax.data.batching import dataset_fingerprint
from detect_jax.data.label_table import read_label_table
from detect_jax.data.sources import open_dataset
from tests import needs
from tests.core.test_limits import damaged, sparse
from tests.data.test_layout import write

NAMES = [f"{number}.png" for number in range(10)]


def png(shade):
    Image.new("L", (4, 4), int(shade)).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def shard(path, shades, labels, names=("dog", "cat", "eel"), more=None, **options):
    """As Hugging Face's library writes one. An image's shade says which it is."""
    images = [{"bytes": png(shade), "path": f"{shade}.png"} for shade in shades]
    features = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
    about = {"huggingface": json.dumps({"info": {"features": features}})} if names else None
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table({"image": images, "label": labels, **(more or {})}, metadata=about)
    pq.write_table(table, path, **options)
    return path


def shades_of(dataset):
    return [int(dataset.picture(row)[0, 0, 0]) for row in range(len(dataset))]


@pytest.mark.parametrize(
    "layout", ["data/{}-0000{}-of-00002.parquet", "default/{}/000{}.parquet", "{}_{}.parquet"]
)
def test_shards_have_splits_and_their_own_class_order(tmp_path, caplog, layout):
    first = shard(tmp_path / layout.format("train", 0), [0, 1, 2], [1, 0, -1], row_group_size=2)
    shard(tmp_path / layout.format("train", 1), [3], [2])
    shard(tmp_path / layout.format("validation", 0), [4], [1])
    shard(tmp_path / layout.format("test", 0), [5, 6], [-1, -1])
    train = open_dataset(write(tmp_path, "banner.png"))
    assert shades_of(train) == [0, 1, 3] and train.labels.values.tolist() == [1, 0, 2]
    assert train.labels.names == ("dog", "cat", "eel")
    assert f"{first.name}:2" in caplog.text and "banner.png" in caplog.text
    assert open_dataset(tmp_path, split="val").labels.values.tolist() == [1]
    test = open_dataset(tmp_path, split="test")
    assert test.labels is None and shades_of(test) == [5, 6]
    assert shades_of(open_dataset(first, classes=["dog"])) == [1]
    before = dataset_fingerprint(train)
    assert dataset_fingerprint(open_dataset(tmp_path)) == before
    shard(tmp_path / layout.format("train", 1), [9], [2])
    assert dataset_fingerprint(open_dataset(tmp_path)) != before


def test_shards_with_two_readings_are_refused(tmp_path):
    shard(tmp_path / "en/train.parquet", [0], [0], more={"mask": [png(9)]})
    assert shades_of(open_dataset(tmp_path)) == [0]
    assert shades_of(open_dataset(tmp_path, columns=["mask"])) == [9]
    shard(tmp_path / "fr/train.parquet", [0], [0])
    with pytest.raises(InputError, match="en, fr, which may be different data sets"):
        open_dataset(tmp_path)
    shard(tmp_path / "fr/test.parquet", [0], [0], names=("cat", "dog", "eel"))
    with pytest.raises(InputError, match="numbers the classes of 'label' unlike"):
        open_dataset(tmp_path / "fr")
    with pytest.raises(InputError, match=r"Row 2 of .* from 0 to 2"):
        open_dataset(shard(tmp_path / "x.parquet", [0, 1], [0, 3]))
    (tmp_path / "en/test.parquet").write_text("version https://git-lfs")
    with pytest.raises(InputError, match=r"test\.parquet is not a whole Parquet file"):
        open_dataset(tmp_path / "en")


def test_a_path_in_a_shard_is_never_followed(tmp_path):
    write(tmp_path, "outside.png", "photos/inside.png")
    images = [{"bytes": png(7), "path": None}]
    images += [
        {"bytes": None, "path": str(tmp_path / n)} for n in ("outside.png", "photos/inside.png")
    ]
    pq.write_table(pa.table({"image": images, "label": list("abc")}), tmp_path / "t.parquet")
    dataset = open_dataset(tmp_path / "t.parquet")
    assert [dataset.intact_picture(row) is None for row in range(3)] == [False, True, True]
    assert open_dataset(tmp_path / "photos", tmp_path / "t.parquet").labels.names == ("c",)


def test_any_way_of_writing_shards_gives_the_same_images(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_images, "_GROUP_BYTES", 300)  # so that some groups go to disk
    monkeypatch.setattr(parquet_images, "_HELD_BYTES", 600)
    rng = np.random.default_rng(0)
    for trial in range(20):
        shades, labels = rng.integers(256, size=30), rng.integers(3, size=30)
        for at, rows in enumerate(np.split(np.arange(30), np.sort(rng.choice(29, 2, False) + 1))):
            options = {"row_group_size": int(rng.integers(1, 12)), "use_dictionary": bool(at % 2)}
            options["compression"] = str(rng.choice(["none", "snappy", "zstd"]))
            shard(tmp_path / f"{trial}/part-{at}.parquet", shades[rows], labels[rows], **options)
        order = rng.integers(30, size=60)
        dataset = open_dataset(tmp_path / str(trial)).subset(order)
        assert shades_of(dataset) == shades[order].tolist()
        assert dataset.labels.values.tolist() == labels[order].tolist()


def as_lines(records, rng):
    lines = []
    for record in records:
        keys = rng.permutation(list(record)).tolist()
        lines += [json.dumps({key: record[key] for key in keys}, ensure_ascii=rng.random() < 0.5)]
        lines += [" "] * (rng.random() < 0.1)
    text = str(rng.choice(["\n", "\r\n", "\r"])).join(lines + [""] * rng.integers(2))
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def as_parquet(records, rng):
    table = pa.Table.from_pylist(records)
    kind = [pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())][rng.integers(3)]
    table = table.set_column(0, "file_name", table["file_name"].cast(kind))
    options = {"row_group_size": int(rng.integers(1, 12)), "use_dictionary": rng.random() < 0.5}
    if not options["use_dictionary"] and kind == pa.string():
        encoding = rng.choice(["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
        options["column_encoding"] = {"file_name": str(encoding)}
    pq.write_table(table, content := io.BytesIO(), compression="none", **options)
    return content.getvalue()


FORMATS = [("t.jsonl", as_lines), ("t.parquet", as_parquet)]


@pytest.mark.parametrize(("name", "written"), FORMATS)
def test_any_way_of_writing_records_gives_the_same_labels(tmp_path, name, written):
    rng, words = np.random.default_rng(0), ["cat", "dog, big", 'the "x"', "café", "猫"]
    for trial in range(60):
        sets = [rng.choice(words, rng.integers(1, 2 + trial % 3), False).tolist() for _ in NAMES]
        records = [
            {"file_name": NAMES[at], "label": sets[at] if trial % 3 else sets[at][0]}
            | {"text": "a\u2028b", "objects": {"bbox": [[0.5, 1.5]]}, "embedding": [0.25]}
            for at in rng.permutation(10)
        ]
        (tmp_path / name).write_bytes(written(records, rng))
        positions, labels = read_label_table(tmp_path / name, NAMES)
        names = np.array(labels.names)
        found = [
            names[own == 1] if labels.are_attributes else [names[own]] for own in labels.values
        ]
        assert positions.tolist() == list(range(10)) and list(map(set, found)) == list(
            map(set, sets)
        )


@pytest.mark.parametrize(("name", "written"), FORMATS)
def test_damaged_records_are_read_or_get_our_error(tmp_path, name, written):
    rng = np.random.default_rng(0)
    records = [{"file_name": each, "label": ["a", "b"][: at % 3]} for at, each in enumerate(NAMES)]
    for _ in range(300):
        (tmp_path / name).write_bytes(damaged(written(records, rng), rng))
        with contextlib.suppress(InputError):
            positions, labels = read_label_table(tmp_path / name, NAMES)
            assert len(positions) == len(labels.values) <= 10


def test_a_damaged_shard_is_read_or_gets_our_error(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "t.parquet"
    whole = shard(path, range(4), [0, 1, 2, 0], row_group_size=2, compression="none").read_bytes()
    for _ in range(300):
        path.write_bytes(damaged(whole, rng))
        with contextlib.suppress(InputError):
            assert len(shades_of(open_dataset(path))) <= 4


def test_no_byte_of_a_footer_ends_the_process(tmp_path):
    """Among them are the lengths of the histograms in each column's statistics."""
    path, tags = tmp_path / "t.parquet", {"tags": [["a"], []]}
    whole = shard(path, [0, 1], [0, 1], None, tags, store_schema=False).read_bytes()
    for at in range(len(whole) - int.from_bytes(whole[-8:-4], "little") - 8, len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :])
        with contextlib.suppress(InputError):
            assert len(open_dataset(path)) <= 2


UNDER_A_MEMORY_CAP = """
import pathlib, resource, sys, psutil, pyarrow, detect_jax as dj
from detect_jax.data.label_table import read_label_table
from detect_jax.data.sources import open_dataset
room = psutil.Process().memory_info().data + 2**28
resource.setrlimit(resource.RLIMIT_DATA, (room, room))
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        open_dataset(path).picture(0) if "shard" in path.name else read_label_table(path, ["a.png"])
    except dj.InputError as error:
        print(path.name, error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory cap and sparse files")
def test_records_past_a_limit_are_refused_under_a_memory_cap(tmp_path, monkeypatch):
    def repeated(value, count):
        return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [value])

    def parquet(name, **columns):
        pq.write_table(pa.table(columns), tmp_path / name, compression="zstd", store_schema=False)

    sparse(tmp_path / "large.jsonl", limits.RECORDS_BYTES + 1)
    sparse(tmp_path / "large.parquet", limits.RECORDS_BYTES + 1)
    (tmp_path / "long.jsonl").write_text("{" + " " * limits.LINE_BYTES + "}")
    (tmp_path / "rows.jsonl").write_text("{}\n" * (limits.TABLE_ROWS + 1))
    (tmp_path / "wide.jsonl").write_text("".join(f'{{"{key}": 0}}\n' for key in range(2000)))
    (tmp_path / "deep.jsonl").write_text('{"a":' * 100_000)
    (tmp_path / "deep.xml").write_text("<a>" * 100_000)
    parquet("rows.parquet", label=pa.nulls(limits.TABLE_ROWS + 1))
    parquet("wide.parquet", **{str(key): [0] for key in range(1001)})
    parquet("text.parquet", label=repeated("x" * 10**5, 10**5))
    parquet(
        "list.parquet", label=pa.ListArray.from_arrays([0, 10**5], repeated("x" * 10**5, 10**5))
    )
    parquet("shard.parquet", image=repeated(bytes(10**6), 10**5))
    monkeypatch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")  # the others reserve a large arena
    output = needs.finished(needs.start_python("-c", UNDER_A_MEMORY_CAP, tmp_path))
    said = dict(line.split(" ", 1) for line in output.splitlines() if " " in line)
    for path in tmp_path.iterdir():
        assert ("not JSON" if path.name == "deep.jsonl" else "the limit is") in said[path.name], (
            output
        )
