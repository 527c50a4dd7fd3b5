"""Weights that lie beside a graph: they are found, hashed, and never sought outside its folder."""

import numpy as np
import onnx
import pytest

import detect_jax as dj
from detect_jax.core.files import file_hash
from detect_jax.systems.system import system_fingerprint
from tests import toys
from tests.systems.onnx.graphs import IMAGES, parsed, store_outside
from tests.toys import assert_close

EVERY_PLACE = """
g (float[n, 4, 4, 3] x) => (float[n, 3] y) <float[3] first = {1, 2, 3}> {
    attribute = Constant <value = float[3] {4, 5, 6}> ()
    yes = Constant <value = bool {1}> ()
    branch = If (yes) <
        then_branch = a () => (float[3] p) <float[3] inner = {7, 8, 9}> { p = Identity (inner) },
        else_branch = b () => (float[3] q) { q = Identity (first) }
    >
    mean = ReduceMean <axes = [1, 2], keepdims = 0> (x)
    shifted = local.Shift (mean)
    y = Sum (shifted, first, attribute, branch)
}
<domain: "local", opset_import: ["" : 17]>
Shift (a) => (b) {
    c = Constant <value = float[3] {10, 11, 12}> ()
    b = Add (a, c)
}
"""
PLACES = {
    "initialiser": lambda model: model.graph.initializer[0],
    "attribute": lambda model: model.graph.node[0].attribute[0].t,
    "subgraph": lambda model: model.graph.node[2].attribute[0].g.initializer[0],
    "function": lambda model: model.functions[0].node[0].attribute[0].t,
}
ANSWERS = IMAGES.mean(axis=(1, 2)) + np.array([22, 26, 30])


def with_data(folder, locations):
    model = parsed(EVERY_PLACE)
    for place, location in locations.items():
        store_outside(PLACES[place](model), folder, location)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def fingerprint(path):
    return system_fingerprint(dj.load_system(path), IMAGES.shape[1:])


@pytest.mark.parametrize(
    "locations",
    [
        *({place: "m.data"} for place in PLACES),
        dict.fromkeys(PLACES, "m.data"),
        {place: f"weights/{place}" for place in PLACES},
    ],
    ids="+".join,
)
def test_other_weights_beside_the_same_graph_are_another_model(tmp_path, locations):
    path = with_data(tmp_path, locations)
    assert_close(dj.load_system(path)(IMAGES), ANSWERS)
    seen = [fingerprint(path), file_hash(path)]
    assert seen[0] == fingerprint(path)
    for name in set(locations.values()):
        (np.fromfile(tmp_path / name, "f") + 1).tofile(tmp_path / name)
        seen.append(fingerprint(path))
    assert len(set(seen)) == len(seen)
    assert_close(dj.load_system(path)(IMAGES), ANSWERS + len(locations))


def test_sparse_weights_are_hashed_too(tmp_path):
    model = parsed("g (float[n, 4, 4, 3] x) => (float[n, 4, 4, 3] y) { y = Add (x, w) }")
    parts = np.array([5], "f"), np.array([1])
    sparse = onnx.helper.make_sparse_tensor(*map(onnx.numpy_helper.from_array, parts, "wi"), [3])
    store_outside(sparse.values, tmp_path, "m.data")
    model.graph.sparse_initializer.append(sparse)
    (path := tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    before = fingerprint(path)
    np.array([6], "f").tofile(tmp_path / "m.data")
    assert fingerprint(path) != before
    assert_close(dj.load_system(path)(IMAGES), IMAGES + np.array([0, 6, 0]))


def test_a_graph_with_its_weights_inside_is_known_by_its_file(tmp_path):
    path = with_data(tmp_path, {})
    assert fingerprint(path) == file_hash(path)


def test_a_run_refuses_new_weights_beside_the_same_graph(tmp_path):
    def write(seed):
        model = onnx.load(toys.write_onnx(tmp_path / "m.onnx", seed))
        (tmp_path / "m.data").unlink(missing_ok=True)
        onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data",
                  size_threshold=0)  # fmt: skip

    write(0)
    config = toys.config(system={"model": tmp_path / "m.onnx"}, seeds=2)
    dj.run(config, tmp_path / "run")
    write(1)
    with pytest.raises(dj.InputError, match=r"another run: hashes\.system"):
        dj.run(config, tmp_path / "run")


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("way", ["parent", "detour", "absolute", "link"])
def test_a_path_in_a_graph_cannot_lead_out_of_its_folder(tmp_path, place, way):
    (folder := tmp_path / "model/sub").mkdir(parents=True)
    (folder.parent / "out").symlink_to(tmp_path)
    ways = {"parent": "../w", "detour": "sub/../../w", "absolute": f"{tmp_path}/w", "link": "out/w"}
    path = with_data(folder.parent, {place: ways[way]})
    assert (tmp_path / "w").is_file()
    with pytest.raises(dj.InputError, match=r"m\.onnx.*lies outside its folder"):
        dj.load_system(path)


def test_a_hubs_links_into_one_folder_are_followed(tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    with_data(snapshot, {"initialiser": "m.data"})
    (tmp_path / "blobs").mkdir()
    for number, name in enumerate(("m.onnx", "m.data")):
        (snapshot / name).symlink_to((snapshot / name).rename(tmp_path / f"blobs/{number}"))
    assert_close(dj.load_system(snapshot / "m.onnx")(IMAGES), ANSWERS)


def test_missing_and_short_weights_are_named(tmp_path):
    path = with_data(tmp_path, {"function": "m.data"})
    (tmp_path / "m.data").write_bytes(bytes(8))
    with pytest.raises(dj.InputError, match=r"'m\.data' are cut off"):
        dj.load_system(path)
    (tmp_path / "m.data").unlink()
    with pytest.raises(dj.InputError, match=r"'m\.data', which is missing"):
        dj.load_system(path)
