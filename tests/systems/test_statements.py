"""What an exported model's files state is followed, and its translation is held to onnxruntime."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
from ml_collections import ConfigDict

import detect_jax as dj
from detect_jax.core.task_settings import make_task
from detect_jax.systems.config import fitted_task, system_section
from detect_jax.systems.onnx.operators.table import OPERATORS, Operator
from detect_jax.systems.system import pull_back, system_fingerprint
from detect_jax.systems.trainable.loading import network_of
from tests.systems.onnx.graphs import IMAGES, written
from tests.toys import assert_close

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PROCESSOR = {
    "image_processor_type": "ViTImageProcessor",
    "size": {"height": 4, "width": 4},
    "image_mean": MEAN,
    "image_std": STD,
}
CONFIG = {"model_type": "vit", "id2label": {"1": "green", "0": "red", "2": "blue"}}
COLOURS = IMAGES.mean(axis=(1, 2))


def colours(path, shape="n, 3, 4, 4", **details):
    """A graph that returns the mean of each of its channels."""
    path.parent.mkdir(exist_ok=True)
    body = "a = GlobalAveragePool (x) b = Flatten (a) logits = MatMul (b, w)"
    text = f"g (float[{shape}] x) => (float[n, 3] logits) {{ {body} }}"
    return written(path, text, w=np.eye(3, dtype="f"), **details)


def export(folder, name="model.onnx", processor=PROCESSOR):
    """As Optimum writes it, with every side of the input left open."""
    folder.mkdir()
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return colours(folder / name, "n, c, h, w")


@pytest.mark.parametrize("name", ["model.onnx", "onnx/model.onnx", "best.onnx"])
def test_the_configs_beside_a_graph_are_followed_and_stay_beside_its_repair(tmp_path, name):
    path = export(folder := tmp_path / "export", name)
    network = network_of(folder, dj.load_system(folder))
    for model in (path, folder, network.write({}, tmp_path / "repaired")):
        system = dj.load_system(model)
        assert_close(system(IMAGES), (COLOURS - MEAN) / STD)
        assert system.class_names == ("red", "green", "blue")
    assert_close(dj.load_system(folder, mean=0, std=1)(IMAGES), COLOURS)


def test_other_configs_make_another_model(tmp_path):
    paths = [export(tmp_path / "a"), export(tmp_path / "b", processor=PROCESSOR | {"image_std": 1})]
    paths += [export(tmp_path / "c")]
    systems = [dj.load_system(path, runtime="onnxruntime") for path in paths]
    a, b, c = (system_fingerprint(system, (4, 4, 3)) for system in systems)
    assert a == c != b


def test_configs_that_cannot_be_followed_or_are_someone_elses(tmp_path):
    path = export(tmp_path / "a", processor={"image_processor_type": "MobileViTImageProcessor"})
    with pytest.raises(dj.InputError, match=r"model\.onnx: its preprocessor_config\.json"):
        dj.load_system(path)
    assert_close(dj.load_system(path, mean=0, std=1)(IMAGES), COLOURS)
    path = colours(tmp_path / "b/one.onnx")
    (tmp_path / "b/config.json").write_text('{"label_names": ["labels"]}')
    assert not dj.load_system(path).class_names
    colours(tmp_path / "b/two.onnx")
    with pytest.raises(dj.InputError, match=r"holds one\.onnx.*two\.onnx; name one"):
        dj.load_system(tmp_path / "b")


@pytest.mark.parametrize(
    ("pixels", "span", "expected"),
    [
        ("Bgr8", "NominalRange_0_255", 255 * COLOURS[:, ::-1]),
        ("RGB8", "normalized_1_1", 2 * COLOURS - 1),
        ("Rgb8", "NominalRange_16_235", 16 + 219 * COLOURS),
        ("Rgb8", "Normalized_0_1", COLOURS),
    ],
)
def test_onnxs_own_image_metadata(tmp_path, pixels, span, expected):
    metadata = {"Image.BitmapPixelFormat": pixels, "Image.NominalPixelRange": span}
    path = colours(tmp_path / "m.onnx", metadata=metadata)
    assert_close(dj.load_system(path)(IMAGES), expected)
    assert_close(dj.load_system(path, bgr=False, mean=0, std=1)(IMAGES), COLOURS)
    with pytest.raises(dj.InputError, match="BitmapPixelFormat = 'Yuv'"):
        dj.load_system(colours(path, metadata={"Image.BitmapPixelFormat": "Yuv"}))


def framed(images):
    return np.pad(images, ((0, 0), (0, 0), (3, 3), (0, 0)))


def test_an_ultralytics_classifier_sees_the_centre(tmp_path):
    path = colours(tmp_path / "m.onnx", metadata={"task": "classify", "imgsz": [4, 4]})
    assert_close(dj.load_system(path)(framed(IMAGES)), COLOURS)


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore")
def test_an_ultralytics_torchscript_export_too(torch, tmp_path):
    model = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    config = json.dumps({"task": "classify", "imgsz": [4, 4], "names": dict(enumerate("rgb"))})
    torch.jit.script(model).save(tmp_path / "m", _extra_files={"config.txt": config})
    system = dj.load_system(tmp_path / "m")
    assert_close(system(framed(IMAGES)), COLOURS)
    assert system.class_names == tuple("rgb")


@pytest.mark.torch
def test_a_module_that_writes_to_its_input_has_gradients(torch):
    class InPlace(torch.nn.Module):
        def forward(self, x):
            x -= 0.5
            return (x * x).sum((1, 2, 3))

    inputs = IMAGES.transpose(0, 3, 1, 2)
    slopes = pull_back(dj.load_system(InPlace()), inputs, np.tile([0, -1], (len(inputs), 1)))
    assert_close(slopes, 2 * (inputs - 0.5))


def test_several_outputs_name_the_setting(tmp_path):
    text = "g (float[n, 4, 4, 3] x) => (float[n, 4, 4, 3] a, float[n, 4, 4, 3] b)"
    with pytest.raises(dj.InputError, match=r"outputs a, b; .* system\.output"):
        dj.load_system(written(tmp_path / "m.onnx", text + "{ a = Abs (x) b = Neg (x) }"))


@pytest.mark.parametrize("opset", [10, 13])
def test_nearest_resizing_picks_onnxruntimes_pixels(tmp_path, opset):
    random = np.random.default_rng(opset)
    images = random.random((1, 30, 31, 3), "f")
    for scales in [(0.4, 0.7), (0.3, 1.5), (0.6, 2.2), *random.uniform(0.2, 3, (3, 2)).round(1)]:
        inputs = "x, scales" if opset == 10 else "x, , scales"
        text = f"g (float[n, 3, 30, 31] x) => (float[n, 3, ?, ?] y) {{ y = Resize ({inputs}) }}"
        path = written(tmp_path / "m.onnx", text, opset=opset, scales=np.float32([1, 1, *scales]))
        ours, theirs = (dj.load_system(path, runtime=x)(images) for x in ("jax", "onnxruntime"))
        np.testing.assert_array_equal(ours, theirs)


def saturated(path, monkeypatch, wrong):
    """A softmax that is sure of all but nearly black images, after a faulty translation."""
    monkeypatch.setitem(OPERATORS, "Abs", Operator(wrong, (), "plain", False, frozenset()))
    name = f"t{id(wrong)}"  # or another test's compiled program would be used
    body = f"""{name} = Abs (x) a = ReduceMean <axes = [1, 2], keepdims = 0> ({name})
        b = Mul (a, gain) y = Softmax (b)"""
    text = f"g (float[n, 4, 4, 3] x) => (float[n, 3] y) {{ {body} }}"
    return written(path, text, gain=np.float32([50, 0, -10]))


def test_a_saturated_softmax_does_not_hide_a_faulty_translation(tmp_path, monkeypatch):
    path = saturated(tmp_path / "m.onnx", monkeypatch, lambda x: 1.1 * x)
    assert not dj.load_system(path).traceable


@pytest.mark.parametrize("is_faulty", [True, False])
def test_the_translation_is_checked_on_the_users_images(tmp_path, monkeypatch, caplog, is_faulty):
    def of_dark_images(x):
        return x * jnp.where(x.max() < 0.2, 2 if is_faulty else 1, 1)

    path, dark = saturated(tmp_path / "m.onnx", monkeypatch, of_dark_images), IMAGES / 6
    system, section = dj.load_system(path), ConfigDict(system_section() | {"model": path})
    assert system.traceable
    fitted_task(make_task("multiclass"), system, section, dark)
    assert system.traceable != is_faulty and ("on your images" in caplog.text) == is_faulty
    assert_close(system(dark), dj.load_system(path, runtime="onnxruntime")(dark))
