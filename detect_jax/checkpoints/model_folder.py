"""A model as the Hugging Face hub lays it out: weights, with configs that describe them."""

import importlib.util
import json
import os
from pathlib import Path
from typing import Any

from detect_jax.core import limits
from detect_jax.core.errors import InputError, first_line

HUB_PREFIX = "hf:"
WEIGHT_NAMES = ("model.safetensors", "pytorch_model.bin")
CONFIG_NAMES = ("config.json", "preprocessor_config.json")
_PILLOW_KERNELS = {0: "nearest", 2: "bilinear", 3: "bicubic"}


def download(name: str, patterns: tuple[str, ...] = ()) -> Path:
    """The local folder of "hf:OWNER/MODEL" or "hf:OWNER/MODEL@REVISION". No code is fetched."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    repository, _, revision = name.removeprefix(HUB_PREFIX).partition("@")
    for weights in WEIGHT_NAMES:
        try:
            folder = huggingface_hub.snapshot_download(
                repository,
                revision=revision or None,
                allow_patterns=[weights, *CONFIG_NAMES, *patterns],
            )
        except Exception as error:  # the hub's errors share no narrower base
            raise InputError(
                f"Cannot fetch {name} ({first_line(error)}). Check the name, the network and "
                "HF_TOKEN, or give a local folder."
            ) from error
        if Path(folder, weights).exists():
            return Path(folder)
    raise InputError(f"{name} has no {' or '.join(WEIGHT_NAMES)}; download its weights by hand.")


def weights_in(folder: Path) -> Path | None:
    return next((folder / name for name in WEIGHT_NAMES if (folder / name).is_file()), None)


def read_configs(weights: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's and the preprocessor's config. They belong only to weights of a usual name."""

    def read(path: Path) -> dict[str, Any]:
        if weights.name not in WEIGHT_NAMES or not path.is_file():
            return {}
        try:
            return dict(json.loads(limits.read_bytes(path, limits.JSON_BYTES)))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"its {path.name} is damaged ({first_line(error)}); mend it"
            ) from error

    return read(weights.with_name(CONFIG_NAMES[0])), read(weights.with_name(CONFIG_NAMES[1]))


def preprocess_options(config: dict[str, Any], processor: dict[str, Any]) -> dict[str, Any]:
    """Options of `load_system`, or none if the configs do not describe any."""
    if timm := config.get("pretrained_cfg"):
        mode = timm.get("crop_mode", "center")
        if mode != "center":
            raise InputError(f"its crop_mode is {mode!r}, which we lack; remove its config.json")
        return {
            "size": tuple(timm["input_size"][1:]),
            "fit": "crop",
            "crop": timm.get("crop_pct", 0.875),
            "resize": timm.get("interpolation", "bicubic"),
            "mean": tuple(timm["mean"]),
            "std": tuple(timm["std"]),
        }
    return _processor_options(processor) if processor else {}


def class_names(config: dict[str, Any]) -> tuple[str, ...]:
    if labels := config.get("id2label"):
        return tuple(str(labels[key]) for key in sorted(labels, key=int))
    timm = config.get("pretrained_cfg", {})
    if labels := config.get("label_names", timm.get("label_names")):
        return tuple(map(str, labels.values() if isinstance(labels, dict) else labels))
    return _imagenet_names() if str(timm.get("tag")).endswith("in1k") else ()


def _processor_options(processor: dict[str, Any]) -> dict[str, Any]:
    kernel = processor.get("resample", 2)
    options: dict[str, Any] = {"resize": _PILLOW_KERNELS.get(kernel, kernel), "mean": 0, "std": 1}
    if processor.get("do_normalize", True):
        options |= {"mean": tuple(processor["image_mean"]), "std": tuple(processor["image_std"])}
    size = _size(processor["size"])
    if "crop_pct" in processor and size[0] < 384:  # ConvNeXt's processor, which ResNet uses
        return options | {"size": size, "fit": "crop_floor", "crop": processor["crop_pct"]}
    if processor.get("do_center_crop"):
        kept = _size(processor["crop_size"])
        return options | {"size": kept, "fit": "crop_floor", "crop": kept[0] / size[0]}
    return options | {"size": size}


def _size(size: Any) -> tuple[int, int]:
    if not isinstance(size, dict):
        return size, size
    return (size["height"], size["width"]) if "height" in size else _size(size["shortest_edge"])


def _imagenet_names() -> tuple[str, ...]:
    """timm keeps these in its package, not with the weights. Importing it would load PyTorch."""
    spec = importlib.util.find_spec("timm")
    folder = Path(spec.origin).parent / "data/_info" if spec and spec.origin else None
    if folder is None or not (folder / "imagenet_synsets.txt").exists():
        return ()
    lines = (folder / "imagenet_synset_to_lemma.txt").read_text().splitlines()
    lemmas = dict(line.split("\t") for line in lines)
    return tuple(lemmas[synset] for synset in (folder / "imagenet_synsets.txt").read_text().split())
