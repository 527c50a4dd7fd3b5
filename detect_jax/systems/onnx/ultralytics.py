"""What Ultralytics' exports say of themselves. Each value of the metadata is a Python literal."""

import ast
import json
from typing import Any

_LONGEST_LITERAL = 2**20
_LARGEST_BATCH = 1024


def as_metadata(config: bytes) -> dict[str, str]:
    """A TorchScript export has the same as JSON, in its extra file `config.txt`."""
    try:
        stated = dict(json.loads(config))
        stated["names"] = [stated["names"][str(index)] for index in range(len(stated["names"]))]
    except (ValueError, TypeError, LookupError, RecursionError):  # it is someone else's
        return {}
    return {key: str(value) for key, value in stated.items()}


def class_names(metadata: dict[str, str]) -> tuple[str, ...]:
    names = _literal(metadata, "names") or ()
    try:
        return tuple(str(names[index]) for index in range(len(names)))
    except (TypeError, LookupError):
        return ()


def preprocessing(metadata: dict[str, str]) -> dict[str, Any]:
    """Options of `load_system`. With `dynamic=True`, only `imgsz` tells the size."""
    size, task = _literal(metadata, "imgsz"), metadata.get("task")
    options: dict[str, Any] = {"size": size}
    if task == "classify":  # only a square is cut from the centre
        is_oblong = isinstance(size, list | tuple) and size[:1] != size[-1:]
        options["fit"] = "stretch" if is_oblong else "crop"
    elif task in ("detect", "segment", "pose", "obb"):
        # Ultralytics stretches RT-DETR's images. Older exports name it only in the description.
        about = f"{metadata.get('head')} {metadata.get('description')}".lower().replace("-", "")
        options |= {"fit": "stretch" if "rtdetr" in about else "letterbox", "antialias": False}
    return options


def box_layout(metadata: dict[str, str]) -> str | None:
    """With suppression inside, or a head that needs none, each row is one object."""
    ends_in_objects = _literal(metadata, "end2end") or _suppresses(metadata)
    return "end_to_end" if metadata.get("task") == "detect" and ends_in_objects else None


def unrolled_batch(metadata: dict[str, str]) -> int | None:
    """Suppression is written out for each image of the sample. Any more would get no boxes."""
    if not _suppresses(metadata):
        return None
    batch = _literal(metadata, "batch")
    return batch if isinstance(batch, int) and 0 < batch <= _LARGEST_BATCH else 1


def _suppresses(metadata: dict[str, str]) -> bool:
    arguments = _literal(metadata, "args")
    return isinstance(arguments, dict) and bool(arguments.get("nms"))


def _literal(metadata: dict[str, str], key: str) -> Any:
    text = metadata.get(key, "None")
    try:
        return ast.literal_eval(text) if len(text) <= _LONGEST_LITERAL else None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
