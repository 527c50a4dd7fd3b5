"""The preprocessing that timm and transformers describe, as options of `load_system`."""

from typing import Any

import numpy as np

from detect_jax.checkpoints.ports.family import IMAGENET
from detect_jax.core.errors import InputError

Options = dict[str, Any]

# Whoever sets one of these prepares images otherwise than a module's own config says.
OWN_WAY = {"size", "mean", "std"}
_MEND = "remove that, and set the size, fit, mean and std options"
# Pillow's nearest neighbour takes a pixel's centre, where PyTorch's takes its corner.
_KERNELS = {"nearest": "nearest_exact", **{k: k for k in ("lanczos", "bilinear", "bicubic")}}
_PILLOW_NUMBERS = dict(enumerate(_KERNELS))
_TIMM_FITS = {"center": "crop", "squash": "squash"}

_VIT = {"resample": 2, "size": 224, "image_mean": 0.5, "image_std": 0.5}
_CROPPED = {"resample": 3, "do_center_crop": True, "crop_size": 224}
_CLIP = _CROPPED | {
    "size": 224,
    "default_to_square": False,
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
}
_MOBILENET = _VIT | _CROPPED | {"resample": 2, "size": 256, "default_to_square": False}
# What each of transformers' classes takes for a setting that its file leaves out.
_DEFAULTS: dict[str, Options] = {
    "ViT": _VIT,
    "Beit": _VIT | {"resample": 3, "crop_size": 224},
    "DeiT": _VIT | _CROPPED | {"size": 256},
    "ConvNext": _VIT | {"resample": 3, "size": 384, "default_to_square": False, "crop_pct": 0.875},
    "Bit": _CLIP,
    "CLIP": _CLIP,
    "MobileNetV1": _MOBILENET,
    "MobileNetV2": _MOBILENET,
    "Siglip": _VIT | {"resample": 3},
}


def of_timm(config: Options) -> Options:
    """From a `pretrained_cfg`."""
    mode, kernel = config.get("crop_mode") or "center", config.get("interpolation") or "bicubic"
    if mode not in _TIMM_FITS or kernel not in _KERNELS:
        raise InputError(f"its pretrained_cfg resizes by {mode!r} and {kernel!r}; {_MEND}")
    return {
        "size": tuple(config["input_size"][1:]),
        "fit": _TIMM_FITS[mode],
        "crop": config.get("crop_pct") or 0.875,
        "resize": _KERNELS[kernel],
        **{name: tuple(config.get(name) or usual) for name, usual in IMAGENET.items()},
    }


def of_timm_module(config: Options, channels: int, size: Any) -> Options:
    """A module keeps the `pretrained_cfg` of its name, whatever channels and size it was given."""
    options = of_timm(config)
    options.update(channels=channels, size=size or options["size"])
    if len(options["mean"]) != channels:
        options |= {name: (float(np.mean(options[name])),) for name in ("mean", "std")}
    return options


def of_transformers(processor: Options) -> Options:
    """From a `preprocessor_config.json`. An empty one gives no options."""
    if not processor:
        return {}
    usual = "ConvNext" if "crop_pct" in processor else "ViT"
    named = processor.get("image_processor_type") or processor.get("feature_extractor_type")
    kind = str(named or usual).partition("ImageProcessor")[0].removesuffix("FeatureExtractor")
    if kind not in _DEFAULTS:
        raise _unlike_ours(f"is that of a {named}")
    settings = _DEFAULTS[kind] | {k: v for k, v in processor.items() if v is not None}
    if settings.get("do_pad") or settings["resample"] not in _PILLOW_NUMBERS:
        raise _unlike_ours("pads, or has a resample other than 0 to 3")
    kernel = _KERNELS[_PILLOW_NUMBERS[settings["resample"]]]
    return {"resize": kernel, **_geometry(settings, kind), **_normalisation(settings)}


def in_words(options: Options) -> str:
    return ", ".join(f"{name} {value}" for name, value in options.items())


def _normalisation(settings: Options) -> Options:
    """Theirs starts from pixels of 0 to 255, and ours from 0 to 1."""
    scale = 255 * (
        settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    )
    pair = settings["image_mean"], settings["image_std"]
    mean, std = (
        np.ravel(x) / scale for x in (pair if settings.get("do_normalize", True) else (0, 1))
    )
    return {"mean": tuple(mean.tolist()), "std": tuple(std.tolist())}


def _geometry(settings: Options, kind: str) -> Options:
    resizes, crops = settings.get("do_resize", True), settings.get("do_center_crop")
    if crops and (not resizes or kind == "ConvNext"):
        raise _unlike_ours("crops without a resize, or twice")
    if not resizes:
        return {"size": None}
    size, stretches = _size(settings["size"], settings.get("default_to_square", True))
    if kind == "ConvNext":
        cropped = {"fit": "crop_floor", "crop": settings["crop_pct"]} if size[0] < 384 else {}
        return {"size": size, **cropped}
    if not crops:
        return {"size": size} if stretches else {"size": size, "fit": "cover"}
    kept, _ = _size(settings["crop_size"], True)
    share = kept[0] / size[0]
    # The size is found again by a division that rounds down.
    share = share if int(kept[0] / share) == size[0] else float(np.nextafter(share, 0))
    if share > 1 or int(kept[1] / share) != size[1]:
        raise _unlike_ours(
            f"resizes to {size} and crops to {kept}, which pads or has another shape"
        )
    return {"size": kept, "fit": "squash_floor" if stretches else "crop_floor", "crop": share}


def _size(size: Any, square: bool) -> tuple[tuple[int, int], bool]:
    """Height and width, and whether both are forced on an image of another shape."""
    if isinstance(size, int):
        return (size, size), square
    sides = dict(zip(("height", "width"), size, strict=True)) if isinstance(size, list) else size
    sides = {name: side for name, side in sides.items() if side is not None}
    if sides.keys() == {"height", "width"}:
        return (sides["height"], sides["width"]), True
    if sides.keys() != {"shortest_edge"}:
        raise _unlike_ours(f"has the size {size}")
    return _size(sides["shortest_edge"], False)


def _unlike_ours(fault: str) -> InputError:
    return InputError(f"its preprocessor_config.json {fault}, which we cannot follow; {_MEND}")
