"""One contract for every kind of judge. Each is asked whether an image is red."""

import numpy as np
import pytest

from detect_jax.encoders.siglip import Siglip
from detect_jax.judges import siglip
from detect_jax.judges.answer_cache import AnswerCache
from detect_jax.judges.base import Vote
from detect_jax.judges.question import Question
from detect_jax.judges.siglip import SiglipJudge
from tests import servers, toys
from tests.encoders import tiny
from tests.judges.test_judges import judge, looks_at_redness

RED, BLUE = np.eye(3, dtype="f")[[0, 2], None, None] * np.ones(toys.SHAPE, "f")


class MeanColours:
    """Embeds as SigLIP would if it knew only red from blue."""

    def texts(self, texts):
        return np.array([[0, 0, 9] if "no red" in text else [9, 0, 0] for text in texts], "f")

    def images(self, images):
        return images.mean(axis=(1, 2))


def redness(images):
    return 9 * (images[..., :1] - images[..., 2:]).mean(axis=(1, 2))


@pytest.fixture(params=["classifier", "compare", "single", "siglip"])
def asked(request, tmp_path):
    if request.param == "classifier":
        yield judge(tmp_path, model=redness, returns="logits")
    elif request.param == "siglip":
        question = Question("red", {"yes": 1.0, "no": 0.0}, ("no red", "red"))
        yield SiglipJudge(MeanColours(), question, (), (), 0.4, 1.0)
    else:
        with servers.mock(looks_at_redness) as (url, _):
            yield judge(tmp_path, url=url, task="red", mode=request.param)


def test_labels_are_predictions_whatever_the_batch(asked):
    images = np.stack([RED, BLUE, RED])
    assert asked.label(images).tolist() == [1, 0, 1]
    assert asked.label(images[1:2]).tolist() == [0]
    assert asked.label(images[:0]).shape == (0,)


def test_only_an_edit_that_changes_the_answer_is_relevant(asked):
    originals, edited = np.stack([RED, RED, BLUE]), np.stack([BLUE, RED, BLUE + RED / 100])
    assert asked.relevance(originals, edited) == [Vote.RELEVANT, Vote.IRRELEVANT, Vote.IRRELEVANT]
    assert asked.relevance(originals[:0], edited[:0]) == []


def test_a_change_gets_words_or_none_and_the_cost_is_declared(asked):
    name = asked.name_change(BLUE[None], RED[None])
    assert name is None or name.strip()
    assert asked.costly in (True, False)


def test_siglip_embeds_an_image_once_for_a_run_and_scales_texts_to_logits(tmp_path):
    folder, answers = tiny.write_siglip(tmp_path / "model"), AnswerCache(tmp_path)
    model, photos = Siglip(folder, "float32", cached=False), tiny.photos(3)
    siglip.Embedder(str(folder), answers).images(photos[:2] / 255)
    embedder = siglip.Embedder(str(folder), answers)
    logits = embedder.images(photos[[2, 0, 1, 2]] / 255) @ embedder.texts(["a hat"]).T
    expected = model.scale * model.images(photos[[2, 0, 1, 2]]) @ model.texts(["a hat"]).T
    toys.assert_close(logits, expected)
    assert answers.usage()["calls"] == 3
