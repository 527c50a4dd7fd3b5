"""Texts to token numbers, as SigLIP was trained: in lower case, and all padded to one length."""

import string
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import sentencepiece
import tokenizers

from detect_jax.checkpoints import model_folder
from detect_jax.core.errors import InputError, first_line

# transformers saves SigLIP's tokenizer as the first, and SigLIP 2's as the second.
FILES = ("spiece.model", "tokenizer.json")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)

Tokenizer = Callable[[Sequence[str]], np.ndarray]  # to int32 [n, length]


def read_tokenizer(folder: Path, length: int) -> Tokenizer:
    pieces, described = (folder / name for name in FILES)
    if pieces.is_file():
        return _of_pieces(pieces, length)
    if described.is_file():
        return _of_description(described, length)
    raise InputError(f"it has no {' or '.join(FILES)}; save its tokenizer there too")


def _of_pieces(path: Path, length: int) -> Tokenizer:
    model = sentencepiece.SentencePieceProcessor(model_proto=path.read_bytes())

    def tokenize(texts: Sequence[str]) -> np.ndarray:
        rows = np.full((len(texts), length), model.eos_id(), np.int32)
        for row, text in zip(rows, texts, strict=True):
            words = text.lower().translate(_NO_PUNCTUATION).split()
            numbers = model.encode(" ".join(words))[: length - 1]
            row[: len(numbers)] = numbers
        return rows

    return tokenize


def _of_description(path: Path, length: int) -> Tokenizer:
    try:
        model = tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # it raises nothing narrower
        raise InputError(f"its {path.name} is damaged ({first_line(error)}); mend it") from error
    pad = model_folder.read_json(path.with_name("tokenizer_config.json")).get("pad_token")
    pad = pad["content"] if isinstance(pad, dict) else pad
    if pad is None or model.token_to_id(pad) is None:
        raise InputError("it has no tokenizer_config.json with a pad_token; copy that there too")
    model.enable_truncation(length)
    model.enable_padding(pad_id=model.token_to_id(pad), pad_token=pad, length=length)
    return lambda texts: np.array(
        [model.encode(text.lower()).ids for text in texts], np.int32
    ).reshape(-1, length)
