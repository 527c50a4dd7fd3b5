"""Subjects whose inputs are 0/1 flags: the words of a review, and what an Android app uses."""

import contextlib
import csv
import gzip
import json
import lzma
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from detect_jax.core.errors import InputError, first_line
from detect_jax.core.files import existing_path
from detect_jax.core.task_settings import make_task
from detect_jax.data.dataset import fixed_order
from detect_jax.models import presets
from detect_jax.selection.retraining import Examples
from detect_jax.selection.study.attacks import with_added_flags
from detect_jax.selection.study.corruptions import corrupted_flags, mistyped
from detect_jax.selection.study.subject import TEST_POOLS, SampleSizes, Subject, sample_of

WORDS = 2000
_KRONODROID_FLAGS = ("execve", "WRITE_VOICEMAIL")  # system calls, then permissions


def reviews(folder: Path, sizes: SampleSizes) -> Subject:
    """IMDb, with reviews of products as the natural shift."""
    from sklearn.feature_extraction.text import CountVectorizer

    training = _texts(folder / "imdb/train.jsonl.xz", sizes.training)
    test = _texts(folder / "imdb/test.jsonl.xz", TEST_POOLS * sizes.pool)
    words = CountVectorizer(max_features=WORDS, binary=True, dtype=np.float32).fit(training.inputs)

    def flags(texts: Any) -> np.ndarray:
        return words.transform(texts).toarray()

    products = _texts(folder / "customer_reviews/CR.train", sizes.pool)
    return Subject(
        make_task("multiclass"),
        presets.perceptron(len(words.vocabulary_), (32, 32), 2),
        epochs=2,
        training=training._replace(inputs=flags(training.inputs)),
        test=test._replace(inputs=flags(test.inputs)),
        corrupted=lambda rows, random: flags([mistyped(t, random) for t in test.inputs[rows]]),
        attack=(with_added_flags, 5),
        foreign={"natural": products._replace(inputs=flags(products.inputs))},
    )


def kronodroid(folder: Path, sizes: SampleSizes) -> Subject:
    """Apps of 2019, with those of 2020 as the temporal shift."""
    apps, later = (_kronodroid(folder / f"kronodroid/Test-set-{y}.csv.gz") for y in (2019, 2020))
    return _android(apps, sizes, {"temporal": sample_of(later, sizes.pool)})


def tuandromd(folder: Path, sizes: SampleSizes) -> Subject:
    with _opened(folder / "tuandromd/TUANDROMD.csv.gz") as file:
        rows = [row for row in csv.reader(file) if row and row[-1] in ("malware", "goodware")]
        labels = np.array([row[-1] == "malware" for row in rows], np.int32)
        apps = Examples(np.array([row[:-1] for row in rows], np.float32), labels)
    return _android(apps, sizes, {})


def _android(apps: Examples, sizes: SampleSizes, foreign: dict[str, Examples]) -> Subject:
    # Many apps share all their flags, and a copy in training would give a test input away.
    distinct = apps.rows(np.sort(np.unique(apps.inputs, axis=0, return_index=True)[1]))
    apps, cut = sample_of(distinct, len(distinct.labels)), len(distinct.labels) * 2 // 5
    test = apps.rows(slice(cut, None))
    return Subject(
        make_task("multiclass"),
        presets.perceptron(apps.inputs.shape[1], (64, 32), 2),
        epochs=30,
        training=apps.rows(slice(min(cut, sizes.training))),
        test=test,
        corrupted=lambda rows, random: corrupted_flags(test.inputs[rows], random),
        attack=(with_added_flags, 5),
        foreign=foreign,
    )


def _kronodroid(path: Path) -> Examples:
    """Other columns, such as the scanners' verdicts, would give the label away."""
    with _opened(path) as file:
        header, *rows = filter(None, csv.reader(file))
        first, last = map(header.index, _KRONODROID_FLAGS)
        columns = [c for c in range(first, last + 1) if header[c] != "nr_syscalls"]
        counts = np.array([[row[c] or 0 for c in columns] for row in rows], np.float32)
        labels = np.array([row[header.index("Malware")] for row in rows], np.int32)
    return Examples((counts > 0).astype(np.float32), labels)


def _texts(path: Path, count: int) -> Examples:
    """JSON lines, or lines of a text, a tab and a label."""
    with _opened(path) as file:
        lines = [line for line in file if line.strip()]
        lines = [lines[index] for index in fixed_order(len(lines))[:count]]
        if ".jsonl" in path.suffixes:
            pairs: list[Any] = [(row["text"], row["label"]) for row in map(json.loads, lines)]
        else:
            pairs = [line.rsplit("\t", 1) for line in lines]
        texts, labels = zip(*pairs, strict=True)
        return Examples(np.array(texts, object), np.array(list(map(int, labels)), np.int32))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[str]]:
    opener: Any = {".gz": gzip.open, ".xz": lzma.open}.get(path.suffix, open)
    source = existing_path(path, "data set")
    try:
        with opener(source, "rt", encoding="utf-8-sig", errors="replace", newline="") as file:
            yield file
    except (
        *(ValueError, LookupError, TypeError, EOFError),
        *(csv.Error, gzip.BadGzipFile, lzma.LZMAError, zlib.error),
    ) as error:
        raise InputError(
            f"{path} is damaged or laid out otherwise ({first_line(error)}). "
            "docs/reference/selection.md describes the files."
        ) from error
