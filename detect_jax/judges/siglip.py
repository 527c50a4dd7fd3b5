"""A local zero-shot judge: SigLIP's likeness of an image to each class's description."""

import base64
import functools
import time
from collections.abc import Sequence

import numpy as np

from detect_jax.core.batches import slices
from detect_jax.core.errors import InputError
from detect_jax.core.tasks import Binary, Multiclass
from detect_jax.data import png
from detect_jax.encoders import siglip
from detect_jax.judges.answer_cache import AnswerCache
from detect_jax.judges.classifier import ClassifierJudge
from detect_jax.judges.question import Question

DEFAULT_MODEL = siglip.DEFAULT_MODEL
_COLOURS = (
    *("a red", "an orange", "a yellow", "a green", "a blue", "a purple", "a grey", "a brown"),
    *("a black", "a white"),
)
# A change goes from one phrase of a group to another.
_VOCABULARY = (
    [f"{colour} backdrop" for colour in _COLOURS],
    [f"{colour} object" for colour in _COLOURS],
    ["dim light", "bright light", "low contrast", "high contrast"],
    ["a blur", "sharp detail", "a pattern", "a plain surface"],
    ["a wide shape", "a narrow shape", "a close-up", "a distant view"],
)
_BATCH = 32
# In logits. Some pair of phrases always fits best, even for a change that none describes.
_CLEAR_GAIN = 2.5


class Embedder:
    """Unit vectors for texts, and for images, which are kept with the run."""

    def __init__(self, name: str, cache: AnswerCache) -> None:
        # In float32, so that a vote does not depend on the machine that casts it.
        self._model = siglip.Siglip(name, "float32", cached=False)
        self._name, self._cache = name, cache

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """[n, width], scaled so that the product with an image's vector is a logit."""
        return self._model.texts(texts) * self._model.scale

    def images(self, images: np.ndarray) -> np.ndarray:
        """[n, width] of images [n, h, w, c] in [0, 1]."""
        keys = [self._name.encode() + png.pixel_hash(image) for image in images]
        stored = {key: self._cache.get(key) for key in dict.fromkeys(keys)}
        new = list({key: row for row, key in enumerate(keys) if stored[key] is None}.values())
        for part in slices(len(new), _BATCH):
            started = time.perf_counter()
            vectors = self._model.images(png.to_bytes(images[new[part]]))
            seconds = (time.perf_counter() - started) / len(vectors)
            for row, vector in zip(new[part], vectors, strict=True):
                stored[keys[row]] = base64.b64encode(vector.astype("<f4").tobytes()).decode()
                self._cache.put(keys[row], stored[keys[row]], seconds=seconds)
        return np.stack([np.frombuffer(base64.b64decode(stored[key]), "<f4") for key in keys])


class SiglipJudge(ClassifierJudge):
    """A reference classifier whose classes are sentences.

    Args:
        prompts: One for each class, in the order of the task's predictions.
        vocabulary: Groups of phrases. A change is named by two phrases of one group.
    """

    costly = True

    def __init__(
        self,
        embedder: Embedder,
        question: Question,
        prompts: Sequence[str],
        vocabulary: Sequence[Sequence[str]],
        threshold: float,
        min_margin: float,
    ) -> None:
        if prompts and len(prompts) != len(question.names):
            raise InputError(
                f"judge.prompts has {len(prompts)} texts; give one for each of "
                f"{', '.join(question.names[:12])}, in that order."
            )
        self._embedder, self._binary = embedder, question.yes_or_no
        self._classes = embedder.texts(prompts or [_caption(name) for name in question.names])
        self._groups = [*(vocabulary or _VOCABULARY), question.names[:100]]
        super().__init__(
            self._logits, Binary() if self._binary else Multiclass(), threshold, min_margin
        )

    def name_change(self, originals: np.ndarray, edited: np.ndarray) -> str | None:
        """From the phrase that fits the images less after the edit, to the one that fits more."""
        shift = (self._embedder.images(edited) - self._embedder.images(originals)).mean(axis=0)
        gains = [vectors @ shift for vectors in self._group_vectors]
        gain, phrases = max(zip(gains, self._groups, strict=True), key=lambda pair: np.ptp(pair[0]))
        if np.ptp(gain) < _CLEAR_GAIN:
            return None
        return f"{phrases[gain.argmin()]} turning into {phrases[gain.argmax()]}"

    @functools.cached_property
    def _group_vectors(self) -> list[np.ndarray]:
        return [self._embedder.texts(list(map(_caption, group))) for group in self._groups]

    def _logits(self, images: np.ndarray) -> np.ndarray:
        logits = self._embedder.images(images) @ self._classes.T
        if self._binary:
            return logits[:, 1:] - logits[:, :1]
        return logits - logits.mean(axis=1, keepdims=True)  # SigLIP's own have no natural zero


def _caption(phrase: str) -> str:
    return f"a photo with {phrase}."
