"""The ports against transformers, from the pixels and the words on."""

import io

import numpy as np
import pytest
import sentencepiece
from PIL import Image

from detect_jax.encoders import dinov2, folders, siglip, tokens
from tests import needs
from tests.encoders import tiny

pytestmark = pytest.mark.torch
TEXTS = ["A photo of a Forest.", "a  black-and-white x/ray, <blurred>", "café 試", "", "word " * 80]


@pytest.fixture(scope="module")
def library():
    return needs.module("transformers")


def assert_equal(actual, expected):
    np.testing.assert_allclose(actual, expected.numpy(), rtol=0, atol=1e-3)


def their_pixels(library, folder, images, height, width):
    processor = library.SiglipImageProcessorPil.from_pretrained(folder, do_center_crop=False)
    size = {"height": height, "width": width}
    return processor(list(map(Image.fromarray, images)), size=size, return_tensors="pt")


def assert_same_dinov2(torch, library, folder, sides):
    theirs = library.AutoModel.from_pretrained(folder, attn_implementation="eager").eval()
    ours, images = dinov2.Dinov2(folder, "float32"), tiny.photos(2)
    for height, width in sides:
        with torch.no_grad():
            pixels = their_pixels(library, folder, images, height, width)
            expected = theirs(**pixels, output_attentions=True)
        found = ours.features(images, (height, width), patch_dtype=np.float32)
        grid = (2, height // 14, width // 14)
        cells = grid[1] * grid[2]
        assert_equal(found.token, expected.pooler_output)
        assert_equal(found.patches, expected.last_hidden_state[:, -cells:].reshape(*grid, -1))
        attention = expected.attentions[-1][:, :, 0, -cells:].mean(1).reshape(grid)
        np.testing.assert_allclose(found.attention, attention.numpy(), rtol=1e-3)


def assert_same_siglip(torch, library, folder, tokenizer, sides):
    theirs = library.SiglipModel.from_pretrained(folder).eval()
    ours, images = siglip.Siglip(folder, "float32"), tiny.photos(2)
    padded = {"padding": "max_length", "max_length": 64, "truncation": True}
    numbers = tokenizer([text.lower() for text in TEXTS], return_tensors="pt", **padded)
    for side in sides:
        with torch.no_grad():
            pixels = their_pixels(library, folder, images, side, side)
            expected = theirs(numbers["input_ids"], **pixels, interpolate_pos_encoding=True)
        seen, read = ours.images(images, side), ours.texts(TEXTS)
        assert_equal(seen, expected.image_embeds)
        assert_equal(read, expected.text_embeds)
        assert_equal(ours.scale * seen @ read.T + ours.bias, expected.logits_per_image)


@pytest.mark.parametrize("registers", [0, 4])
def test_dinov2(torch, library, tmp_path, registers):
    folder = tiny.write_dinov2(tmp_path / "model", registers)
    assert_same_dinov2(torch, library, folder, [(224, 224), (70, 252)])


def test_siglip(torch, library, tmp_path):
    folder = tiny.write_siglip(tmp_path / "model", side=70)  # not whole patches, as in so400m
    tokenizer = library.PreTrainedTokenizerFast.from_pretrained(folder)
    assert_same_siglip(torch, library, folder, tokenizer, [70, 48])


def test_a_classifier_that_transformers_saved_in_shards_gives_its_backbone(
    library, dinov2_folder, tmp_path
):
    model = library.AutoModelForImageClassification.from_pretrained(dinov2_folder)
    model.save_pretrained(saved := tmp_path / "saved", max_shard_size="60KB")
    (dinov2_folder / "preprocessor_config.json").unlink()
    assert len(list(saved.glob("*.safetensors"))) > 1
    first, second = (dinov2.Dinov2(x).features(tiny.photos(2), 28) for x in (dinov2_folder, saved))
    np.testing.assert_array_equal(first.patches, second.patches)


def test_a_sentencepiece_tokenizer(library, tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a photo of a forest", "black and white x ray", "blurred word"]),
        model_writer=(model := io.BytesIO()),
        **{"vocab_size": 26, "pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "minloglevel": 2},
    )
    (tmp_path / "spiece.model").write_bytes(model.getvalue())
    theirs = library.SiglipTokenizer(str(tmp_path / "spiece.model"))
    expected = theirs(TEXTS, padding="max_length", truncation=True)["input_ids"]
    assert tokens.read_tokenizer(tmp_path, 64)(TEXTS).tolist() == expected


@pytest.mark.hub
@pytest.mark.slow
def test_the_hubs_encoders_in_both_precisions(torch, library):
    def cosines(a, b):
        a, b = (x / np.linalg.norm(x, axis=-1, keepdims=True) for x in (a, b))
        return (a * b).sum(axis=-1)

    images, precisions = tiny.photos(2), ("float32", "bfloat16")
    exact, quick = (dinov2.Dinov2(precision=each).features(images) for each in precisions)
    assert_same_dinov2(torch, library, folders.locate(dinov2.DEFAULT_MODEL, ""), [(168, 168)])
    assert cosines(exact.token, quick.token).min() > 0.999
    assert cosines(exact.patches.astype("f"), quick.patches.astype("f")).mean() > 0.999
    exact, quick = (siglip.Siglip(precision=each) for each in precisions)
    folder = folders.locate(siglip.DEFAULT_MODEL, "")
    tokenizer = library.AutoTokenizer.from_pretrained(folder)
    assert_same_siglip(torch, library, folder, tokenizer, [224, 160])
    assert cosines(exact.images(images), quick.images(images)).min() > 0.999
    assert cosines(exact.texts(TEXTS), quick.texts(TEXTS)).min() > 0.999
