"""The layouts that Hugging Face, Label Studio, CVAT and Roboflow write."""

import csv
import io
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ml_collections import ConfigDict

from detect_jax import InputError
from detect_jax.data import config
from detect_jax.data.sources import open_dataset
from tests.data.test_layout import classes_of, write


def save(path, records):
    """As its suffix says."""
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    elif path.suffix == ".csv":
        text = io.StringIO()
        writer = csv.DictWriter(text, sorted(set().union(*records)), quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows(records)
        path.write_text(text.getvalue())
    else:
        lines = "".join(f"{json.dumps(record)}\n" for record in records)
        path.write_text(lines if path.suffix == ".jsonl" else json.dumps(records, indent=2))
    return path


def metadata(path, names, **columns):
    rows = zip(names, *columns.values(), strict=True)
    return save(path, [dict(zip(["file_name", *columns], row, strict=True)) for row in rows])


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_hugging_faces_metadata_in_each_split(tmp_path, caplog, suffix, zipped):
    names = ["00/a.png", "00/b.png", "01/a.png"]
    root = write(tmp_path / "d", *(f"train/{n}" for n in names), "train/01/x.png", "test/00/a.png")
    metadata(
        root / f"train/metadata.{suffix}", names, label=["dog", "cat", "dog"], text=["x", "y", "z"]
    )
    metadata(root / f"test/metadata.{suffix}", ["./00/a.png"], label=["cat"], text=["x"])
    path = shutil.make_archive(root, "zip", tmp_path, "d") if zipped else root
    dataset = open_dataset(path)
    assert list(classes_of(dataset).values()) == ["dog", "cat", "dog"]
    assert [dataset.picture(row)[0, 0, 0] for row in range(3)] == [0, 1, 2]
    assert "01/x.png" in caplog.text and "not PNG" not in caplog.text
    test = config.test_split_from(ConfigDict({"data": config.data_section() | {"path": path}}))
    assert test.labels.values.tolist() == [0] and test.picture(0)[0, 0, 0] == 4


def test_a_split_without_metadata_has_no_labels(tmp_path):
    write(tmp_path, "train/a.png", "train/b.png", "test/a.png")
    metadata(tmp_path / "train/metadata.jsonl", ["a.png", "b.png"], label=["x", "y"])
    test = open_dataset(tmp_path, split="test")
    assert test.labels is None and [test.name(0), len(test)] == ["test/a.png", 1]


def test_metadata_beside_class_folders(tmp_path, caplog):
    names = [f"{kind}/{number}.png" for kind in ("cat", "dog") for number in range(3)]
    path, by_folder = write(tmp_path, *names) / "metadata.jsonl", {name: name[:3] for name in names}
    metadata(path, names, text=[f"photo {n}" for n in names], objects=[{"bbox": [[1, 2]]}] * 6)
    assert classes_of(open_dataset(tmp_path)) == by_folder
    metadata(path, names, kind=[name[:3] for name in names])
    assert classes_of(open_dataset(tmp_path)) == by_folder
    metadata(path, names, site=["x", "y"] * 3)
    with pytest.raises(InputError, match=r"either its folders \(cat, dog\) or .*\(site\)"):
        open_dataset(tmp_path)
    assert classes_of(open_dataset(tmp_path, columns=["folder"])) == by_folder
    assert open_dataset(tmp_path, columns=["site"]).labels.values.tolist() == [0, 1] * 3
    save(path, [{"picture": name, "label": "x"} for name in names])
    assert classes_of(open_dataset(tmp_path)) == by_folder and "no column file_name" in caplog.text


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize(
    "way", ["../b.png", "x/../../b.png", "..\\b.png", "{}/b.png", "file://{}/b.png"]
)
def test_no_path_leads_out_of_the_folder(tmp_path, suffix, way):
    write(tmp_path, "data/a.png", "data/b.png", "b.png")
    names = ["a.png", way.format(tmp_path)]
    table = metadata(tmp_path / f"data/metadata.{suffix}", names, label=["x", "y"])
    with pytest.raises(InputError, match="outside its folder"):
        open_dataset(tmp_path / "data")
    dataset = open_dataset(tmp_path / "data", table)
    assert {int(dataset.picture(row)[0, 0, 0]) for row in range(len(dataset))} <= {0, 1}


def task(number, image, *answers, cancelled=False):
    results = [
        [{"from_name": "animal", "to_name": "image", "type": "choices", "value": {"choices": each}}]
        for each in answers
    ]
    guess = {"from_name": "animal", "type": "choices", "value": {"choices": ["bird"]}}
    return {
        "id": number,
        "data": {"image": image},
        "annotations": [{"result": each, "was_cancelled": cancelled} for each in results],
        "predictions": [{"result": [guess]}],
    }


def flat(tasks):
    """As in the exports CSV and JSON-MIN."""
    return [
        {
            "id": each["id"],
            **each["data"],
            "annotator": 1,
            "annotation_id": 7 + at,
            "lead_time": 2.5,
        }
        | {"created_at": "2025-01-01T10:00:00Z", "updated_at": "2025-01-01T10:00:00Z"}
        | {result["from_name"]: result["value"]["choices"][0] for result in annotation["result"]}
        for each in tasks
        for at, annotation in enumerate(each["annotations"] or [{"result": []}])
        if not annotation.get("was_cancelled")
    ]


@pytest.mark.parametrize("export", ["full.json", "min.json", "t.csv"])
@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/a6719c43-{}.png",
        "/data/local-files/?d=my%20photos/{}.png",
        "s3://bucket/photos/{}.png",
        "https://storage.invalid/photos/{}.png?signature=a%2Fb",
    ],
)
def test_label_studio_is_matched_by_the_image_and_not_the_task(tmp_path, caplog, export, address):
    root = write(tmp_path / "my photos", *(f"{number}.png" for number in range(6)))
    answers = [[["cat"]], [["dog"], ["dog"]], [["dog"]], [["cat"], ["dog"]], [], [["cat"]]]
    tasks = [
        task((at + 1) % 6, address.format(at), *own, cancelled=at == 5)
        for at, own in enumerate(answers)
    ]
    table = save(tmp_path / export, tasks if export == "full.json" else flat(tasks))
    assert classes_of(open_dataset(root, table)) == {"0.png": "cat", "1.png": "dog", "2.png": "dog"}
    assert f"annotators disagree in {export}): 3.png" in caplog.text
    assert "4.png, 5.png" in caplog.text


def test_label_studio_renames_uploads_and_may_hold_several_choices(tmp_path):
    root = write(tmp_path / "data", "my cat (1).png", "b.png")
    tasks = [task(1, "/data/upload/1/0123abcd-my_cat_1.png", ["cat", "dog"], ["dog", "cat"])]
    tasks += [task(2, "/data/upload/1/4567abcd-b.png", ["dog"])]
    labels = open_dataset(root, save(tmp_path / "t.json", tasks)).labels
    assert labels.names == ("cat", "dog") and labels.values.tolist() == [[0, 1], [1, 1]]
    for each in tasks:
        for annotation in each["annotations"]:
            annotation["result"][0]["value"] |= {"x": 1, "y": 2}
    with pytest.raises(InputError, match="no column that labels whole images"):
        open_dataset(root, save(tmp_path / "t.json", tasks))


def test_numbers_do_not_stand_in_for_file_names_that_fit_nothing(tmp_path):
    rows = [{"id": at, "image": f"/store/other{at}.png", "choice": "ab"[at]} for at in range(2)]
    table = save(tmp_path / "t.csv", rows)
    with pytest.raises(InputError, match=r"'id' .* 'image' names other files, such as '/store"):
        open_dataset(write(tmp_path / "numbered", "0.png", "1.png"), table)
    with pytest.raises(InputError, match=r"such as 'x\.png', but .* '/store/other0\.png'"):
        open_dataset(write(tmp_path / "named", "x.png"), table)


def cvat(path, *images):
    body = [
        f'<image id="{at}" {about} width="4" height="4">\n<box label="eye" xtl="1"></box>'
        + "".join(f'<tag label="{tag}" source="manual">\n</tag>' for tag in tags)
        + "</image>"
        for at, (about, *tags) in enumerate(images)
    ]
    head = '<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>'
    meta = "<meta><task><labels><label><name>cat</name></label></labels></task></meta>"
    (path / "annotations.xml").write_text("\n".join([head, meta, *body, "</annotations>"]))
    return path


def test_cvats_tags(tmp_path, caplog):
    root = write(tmp_path / "task", "images/a.png", "images/frame_000001.PNG", "images/c.png")
    cvat(root, ('name="a.png"', "cat"), ('name="frame_000001"', "big dog"), ('name="c.png"',))
    assert list(classes_of(open_dataset(root)).values()) == ["cat", "big dog"]
    assert "images/c.png" in caplog.text
    assert len(open_dataset(root / "images", root / "annotations.xml")) == 2
    cvat(root, ('name="a.png"', "cat", "dog"), ('name="c.png"', "dog"))
    assert open_dataset(root).labels.values.tolist() == [[1, 1], [0, 1]]
    assert open_dataset(cvat(root, ('name="a.png"',))).labels is None
    (root / "annotations.xml").write_text('<!DOCTYPE a [<!ENTITY b "c">]><annotations><tag />')
    with pytest.raises(InputError, match="declares an entity"):
        open_dataset(root)


def test_a_cvat_projects_subsets_are_splits(tmp_path):
    write(tmp_path, "images/Train/a.png", "images/Train/b.png", "images/Test/a.png")
    rows = [("a", "Train", "cat"), ("b", "Train", "dog"), ("a", "Test", "dog")]
    cvat(tmp_path, *((f'name="{name}.png" subset="{own}"', tag) for name, own, tag in rows))
    assert open_dataset(tmp_path).labels.values.tolist() == [0, 1]
    assert classes_of(open_dataset(tmp_path, split="test")) == {"images/Test/a.png": "dog"}


@pytest.mark.parametrize("folder", ["no_label", "Unlabeled"])
def test_the_folder_of_unlabelled_images_is_no_class(tmp_path, caplog, folder):
    write(tmp_path, "train/cat/0.png", "train/dog/0.png", f"train/{folder}/0.png")
    assert open_dataset(tmp_path).labels.names == ("cat", "dog") and folder in caplog.text
    assert len(open_dataset(tmp_path, classes=["cat", folder])) == 2


def test_roboflows_tables(tmp_path, caplog):
    a, b, c = (f"{name}_jpg.rf.0f3c.jpg" for name in "abc")
    write(tmp_path, f"train/{a}", f"train/{b}", f"train/{c}", f"valid/{a}")
    train = f"filename, Unlabeled, cat, dog\n{a}, 0, 0, 1\n{b}, 0, 1, 0\n{c}, 1, 0, 0\n"
    (tmp_path / "train/_classes.csv").write_text(train)
    (tmp_path / "valid/_classes.csv").write_text(f"filename, dog, eel\n{a}, 1, 0\n")
    assert classes_of(open_dataset(tmp_path)) == {f"train/{a}": "dog", f"train/{b}": "cat"}
    assert c in caplog.text
    assert classes_of(open_dataset(tmp_path, split="val")) == {f"valid/{a}": "dog"}
    (tmp_path / "train/_classes.csv").write_text(train.replace("0, 0, 1", "0, 1, 1"))
    assert open_dataset(tmp_path).labels.values.tolist() == [[1, 1, 0], [1, 0, 0]]
