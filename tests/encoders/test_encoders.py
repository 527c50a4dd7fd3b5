import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from detect_jax.core.errors import InputError
from detect_jax.encoders import folders
from detect_jax.encoders.dinov2 import Dinov2
from detect_jax.encoders.siglip import Siglip
from tests import needs, toys
from tests.encoders import tiny


def test_a_row_does_not_depend_on_its_batch_and_no_count_compiles_again(dinov2_folder):
    encoder, photos, done = Dinov2(dinov2_folder, cached=False), tiny.photos(70), []
    whole = encoder.features(photos, 168, done.append)
    assert [x.shape for x in whole] == [(70, 32), (70, 12, 12, 32), (70, 12, 12)]
    with toys.compilations() as compiled:
        part = encoder.features(photos[[69, 3, 69]], 170, done.append)
    assert not compiled and sum(done) == 73
    for some, every in zip(part, whole, strict=True):
        np.testing.assert_array_equal(some, every[[69, 3, 69]])
    assert encoder.features(photos[:0], 168).patches.shape == (0, 12, 12, 32)


def test_patches_lie_where_their_pixels_do(dinov2_folder):
    photos = np.full((2, 56, 84, 3), 128, np.uint8)
    photos[1, 14:28, 56:70] = 255
    plain, marked = Dinov2(dinov2_folder).features(photos, (56, 84)).patches.astype("f")
    change = np.linalg.norm(marked - plain, axis=-1)
    assert np.unravel_index(change.argmax(), change.shape) == (1, 4)


def test_grey_alpha_and_mixed_sizes_equal_their_rgb_images(siglip_folder):
    encoder, colour, grey = Siglip(siglip_folder), tiny.photos(1)[0], tiny.photos(1, 9, 70)[0]
    grey = grey[..., :1]
    found = encoder.images([grey, np.dstack([colour, colour[..., 0]])])
    np.testing.assert_array_equal(found, encoder.images([grey.repeat(3, axis=2), colour]))
    with pytest.raises(InputError, match=r"float64 \[40, 52, 3\]; give images as uint8"):
        encoder.images([colour / 255])


def test_bfloat16_is_near_float32_and_not_cached_as_it(siglip_folder):
    exact, quick = (Siglip(siglip_folder, each) for each in ("float32", "bfloat16"))
    for encode in (lambda x: x.images(tiny.photos(4)), lambda x: x.texts(["a hat", "the sea"])):
        first, second = encode(exact), encode(quick)
        assert (first * second).sum(axis=1).min() > 0.999 and (first != second).any()
    assert exact.texts([]).shape == (0, tiny.WIDTH)


def test_features_are_cached_by_pixels_side_and_weights(dinov2_folder, tmp_path, monkeypatch):
    photos = tiny.photos(3)
    first = Dinov2(dinov2_folder).features(photos, 28)
    moved = shutil.copytree(dinov2_folder, tmp_path / "moved")
    monkeypatch.setattr(folders.Checkpoint, "weights", lambda *_: pytest.fail("computed again"))
    for again, before in zip(Dinov2(moved).features(photos[::-1], 28), first, strict=True):
        np.testing.assert_array_equal(again, before[::-1])

    def assert_computed(images, side):
        with pytest.raises(pytest.fail.Exception):
            Dinov2(moved).features(images, side)

    assert_computed(photos, 42)
    assert_computed(photos ^ 1, 28)
    assert_computed(photos.reshape(3, 52, 40, 3), 28)
    (moved / "preprocessor_config.json").unlink()
    assert_computed(photos, 28)
    tiny.write_dinov2(moved, seed=1)
    assert_computed(photos, 28)


@pytest.mark.slow
def test_two_devices_share_a_batch_and_neither_torch_nor_transformers_is_loaded(
    siglip_folder, tmp_path
):
    program = """if True:
        import sys, jax, numpy as np
        from detect_jax.encoders.siglip import Siglip
        from tests.encoders import tiny
        encoder = Siglip(sys.argv[1], "float32", cached=False)
        np.save(sys.argv[2], encoder.images(tiny.photos(70)))
        assert len(encoder._images.weights["probe"].devices()) == 2
        assert not {"torch", "transformers"} & set(sys.modules)
    """
    saved = tmp_path / "vectors.npy"
    needs.finished(needs.start_python("-c", program, siglip_folder, saved, JAX_NUM_CPU_DEVICES="2"))
    toys.assert_close(np.load(saved), Siglip(siglip_folder, "float32").images(tiny.photos(70)))


def change_weight(folder, name, change):
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    weights |= {name: change(weights.pop(name))}
    kept = {name: value for name, value in weights.items() if value is not None}
    safetensors.numpy.save_file(kept, folder / "model.safetensors")


def cut(path):
    path.write_bytes(path.read_bytes()[:-99])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "does not exist"),
        (tiny.write_dinov2, "another model; give one such as hf:google"),
        (lambda x: (x / "model.safetensors").unlink(), "no model.safetensors"),
        (lambda x: (x / "config.json").unlink(), "no config.json"),
        (lambda x: (x / "tokenizer.json").unlink(), "no spiece.model or tokenizer.json"),
        (lambda x: (x / "tokenizer_config.json").unlink(), "pad_token"),
        (lambda x: (x / "spiece.model").write_text("<html>"), "damaged"),
        (lambda x: cut(x / "tokenizer.json"), "tokenizer.json is damaged"),
        (lambda x: cut(x / "model.safetensors"), "cut off"),
        (lambda x: change_weight(x, "text_model.head.bias", lambda _: None), "damaged"),
        (lambda x: change_weight(x, "text_model.head.bias", lambda w: w * np.nan), "not finite"),
    ],
)
def test_a_bad_folder_gets_one_message(siglip_folder, damage, message):
    damage(siglip_folder)
    with pytest.raises(InputError, match=message) as caught:
        Siglip(siglip_folder).texts(["a hat"])
    assert str(siglip_folder) in str(caught.value)
    assert not isinstance(caught.value, folders.EncoderUnavailableError)


def test_a_tokenizer_of_another_model_is_refused(siglip_folder):
    described = json.loads((path := siglip_folder / "tokenizer.json").read_text())
    described["model"]["vocab"]["h"] = 999
    path.write_text(json.dumps(described))
    with pytest.raises(InputError, match="tokenizer is another model's"):
        Siglip(siglip_folder).texts(["a hat"])
