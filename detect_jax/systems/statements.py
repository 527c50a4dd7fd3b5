"""What an exported model says of its input and its classes: in its metadata, and beside it."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from detect_jax.checkpoints import containers, image_processors, model_folder
from detect_jax.checkpoints.image_processors import Options
from detect_jax.core import guesses
from detect_jax.core.errors import InputError
from detect_jax.systems import tensor_input
from detect_jax.systems.onnx import ultralytics
from detect_jax.systems.preprocess import Preprocess

# ONNX's standard metadata on images. Keys and values may be in either case.
_STANDARD: dict[str, dict[str, Options]] = {
    "image.bitmappixelformat": {
        "gray8": {"channels": 1},
        "rgb8": {"channels": 3},
        "bgr8": {"channels": 3, "bgr": True},
    },
    "image.nominalpixelrange": {
        "normalized_0_1": {},
        "normalized_1_1": {"mean": 0.5, "std": 0.5},
        "nominalrange_0_255": {"std": 1 / 255},
        "nominalrange_16_235": {"mean": -16 / 219, "std": 1 / 219},
    },
}


@dataclasses.dataclass(frozen=True)
class Statements:
    path: Path
    of_ultralytics: Options
    others: Options  # from the standard metadata, and the configs of transformers and timm
    class_names: tuple[str, ...]
    channels_first: bool  # as those two libraries' models all are

    def preprocess(self, shape: Sequence[Any] | None, dtype: Any, given: Options) -> Preprocess:
        """The user's options hold over the input's declared `shape`, and that over all else."""
        if shape is None:
            declared = Preprocess(channels=3, layout="NCHW")
        else:
            is_open = self.channels_first and not any(map(tensor_input.fixed, shape[1:]))
            layout = given.get("layout", "NCHW" if is_open else None)
            declared = tensor_input.preprocess_for(shape, layout, self.path, dtype)
        settled = {"size"} if declared.size else set()
        settled |= {"channels"} if shape and declared.channels else set()
        if np.dtype(dtype).kind != "f":  # it takes pixels, and normalises them itself
            settled |= {"mean", "std"}
        stated = {k: v for k, v in (self.of_ultralytics | self.others).items() if k not in settled}
        if followed := {k: v for k, v in stated.items() if k in self.others and k not in given}:
            guesses.note(
                f"{self.path.name} gets its images as its metadata and the configs beside it say: "
                f"{image_processors.in_words(followed)}. Its options override that."
            )
        return declared.updated(**stated | given)

    def added_to(self, fingerprint: str, given: Options) -> str:
        """With other statements, the same graph is another model."""
        usual = Preprocess(channels=3)
        open_ones = {key: value for key, value in self.others.items() if key not in given}
        if (steps := usual.updated(**open_ones)) == usual:
            return fingerprint
        changed = [(key, getattr(steps, key)) for key in sorted(open_ones)]
        return hashlib.sha256(f"{fingerprint} {changed}".encode()).hexdigest()


def of_program(path: Path, metadata: dict[str, str], given: Options) -> Statements:
    names, is_raw = ultralytics.class_names(metadata), given.get("layout") == "raw"
    with containers.reading(path, "model"):
        config, processor = model_folder.read_configs_beside(path)
        beside = {} if is_raw else _of_configs(config, processor, given)
        others = beside | ({} if is_raw else _standard(metadata))
        Preprocess().updated(**others)
        names = names or model_folder.class_names(config)
    channels_first = bool(beside or processor or "model_type" in config)
    return Statements(path, ultralytics.preprocessing(metadata), others, names, channels_first)


def _of_configs(config: Options, processor: Options, given: Options) -> Options:
    try:
        options = model_folder.preprocess_options(config, processor)
    except InputError:
        if {"mean", "std"} <= given.keys():  # the user prepares its images
            return {}
        raise
    return options and {"channels": config.get("num_channels", 3), **options}


def _standard(metadata: dict[str, str]) -> Options:
    options: Options = {}
    for key, value in metadata.items():
        if (known := _STANDARD.get(key.lower())) is not None:
            if value.lower() not in known:
                raise InputError(
                    f"its metadata have {key} = {value[:80]!r}, and we follow {', '.join(known)}; "
                    "export it with one of those"
                )
            options |= known[value.lower()]
    return options
