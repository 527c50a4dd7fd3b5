"""A model as the Hugging Face hub lays it out: weights, with configs that describe them."""

import importlib.util
import json
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from detect_jax.checkpoints import containers, image_processors, native
from detect_jax.core import files, limits
from detect_jax.core.errors import InputError, first_line
from detect_jax.core.words import some_of

HUB_PREFIX = "hf:"
INDEX = ".index.json"  # ends the name of a table of shards
WEIGHT_NAMES = (
    *("model.safetensors", f"model.safetensors{INDEX}"),
    *("pytorch_model.bin", f"pytorch_model.bin{INDEX}"),
)
CONFIG_NAMES = ("config.json", "preprocessor_config.json")
GRAPH_NAMES = ("model.onnx", "onnx/model.onnx")
MOST_SHARDS = 1000
_LIBRARY_KEYS = {"model_type", "id2label", "pretrained_cfg", "architecture"}
_SHARD = re.compile(r"(.+)-\d+-of-\d+(\.\w+)")


def download(name: str, patterns: tuple[str, ...] = ()) -> Path:
    """The local folder of "hf:OWNER/MODEL" or "hf:OWNER/MODEL@REVISION". No code is fetched."""
    repository, _, revision = name.removeprefix(HUB_PREFIX).partition("@")
    for weights in (*WEIGHT_NAMES, *GRAPH_NAMES):
        shards = [weights.removesuffix(INDEX).replace(".", "-*-of-*.")] * weights.endswith(INDEX)
        shards += [f"{weights}?data*"] * (weights in GRAPH_NAMES)
        try:
            folder = _hub().snapshot_download(
                repository,
                revision=revision or None,
                allow_patterns=[weights, *shards, *CONFIG_NAMES, *patterns],
            )
        except Exception as error:  # the hub's errors share no narrower base
            raise InputError(
                f"Cannot fetch {name} ({first_line(error)}). Check the name, the network and "
                "HF_TOKEN, or give a local folder."
            ) from error
        if Path(folder, weights).exists():
            return Path(folder)
    wanted = " or ".join([*WEIGHT_NAMES[::2], GRAPH_NAMES[0]])
    raise InputError(f"{name} has no {wanted}; download its weights by hand.")


def cached(repository: str, name: str) -> Path | None:
    """A file of the hub, if it is on this machine already."""
    try:
        found = _hub().try_to_load_from_cache(repository, name)
    except ValueError:  # not a name on the hub
        return None
    return Path(found) if isinstance(found, str) else None


def weights_in(folder: Path) -> Path | None:
    return next((folder / name for name in WEIGHT_NAMES if (folder / name).is_file()), None)


def _graph_in(folder: Path) -> Path | None:
    """An export's ONNX file: the one of the usual name, or the only one."""
    usual = [folder / name for name in GRAPH_NAMES if (folder / name).is_file()]
    graphs = usual[:1] or sorted([*folder.glob("[!.]*.onnx"), *folder.glob("onnx/[!.]*.onnx")])
    if len(graphs) > 1:
        raise InputError(f"it holds {some_of([each.name for each in graphs])}; name one of them")
    return graphs[0] if graphs else None


def whole_of(path: Path) -> Path:
    """The index that `path` is one shard of, the graph in an export's folder, or else `path`."""
    if path.is_dir():
        has_weights = weights_in(path) or (path / native.DESCRIPTION).exists()
        return path if has_weights else _graph_in(path) or path
    shard = _SHARD.fullmatch(path.name)
    index = path.with_name(shard.expand(rf"\1\2{INDEX}")) if shard else path
    if not index.exists():
        raise InputError(f"it is one shard of several; put {index.name} and the others beside it")
    return index


def read_weights(path: Path) -> Any:
    """As `read_container`, with the shards of an index joined."""
    if not path.name.endswith(INDEX):
        return containers.read_container(path)
    places = read_json(path)["weight_map"]
    if len(names := sorted(set(places.values()))) > MOST_SHARDS:
        raise InputError(f"it names more than {MOST_SHARDS:,} shards; check {path.name}")
    for name in names:
        if Path(name).name != name or not path.with_name(name).is_file():
            raise InputError(f"its shard {name!r} is not beside {path.name}; put it there")
    size = sum(path.with_name(name).stat().st_size for name in names)
    limits.require_size(size, limits.CHECKPOINT_BYTES, "it")
    shards = {name: containers.read_container(path.with_name(name)) for name in names}
    return {weight: shards[name][weight] for weight, name in places.items()}


def files_of(weights: Path) -> list[Path]:
    """Those that hold its numbers: an index's shards, or else itself."""
    if not weights.name.endswith(INDEX):
        return [weights]
    return list(map(weights.with_name, sorted(set(read_json(weights)["weight_map"].values()))))


def own_config(weights: Path) -> Path:
    """Where a user states what these weights do not show, whatever their file is called."""
    return weights.with_name(f"{weights.name}.json")


def read_configs(weights: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's and the preprocessor's config. The hub's belong only to weights of its names."""
    config, processor = (
        read_json(weights.with_name(name)) if weights.name in WEIGHT_NAMES else {}
        for name in CONFIG_NAMES
    )
    return _unflattened(config) | read_json(own_config(weights)), processor


def configs_beside(program: Path) -> dict[str, Path]:
    """An exported model's, by name. The hub keeps its graphs in a folder `onnx` below them."""
    folder = program.absolute().parent
    folders = [folder.parent, folder] if folder.name == "onnx" else [folder]
    paths = (each / name for each in folders for name in CONFIG_NAMES)
    found = {path.name: path for path in paths if path.is_file()}
    # Any program may have left a config.json.
    if (config := found.get(CONFIG_NAMES[0])) and not _LIBRARY_KEYS & read_json(config).keys():
        del found[config.name]
    return found


def read_configs_beside(program: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """As `read_configs`, for an ONNX graph or a PyTorch program."""
    found = configs_beside(program)
    config, processor = (read_json(found[name]) if name in found else {} for name in CONFIG_NAMES)
    return _unflattened(config), processor


def copy_into(folder: Path, paths: Iterable[Path]) -> None:
    for path in paths:
        with files.atomic(folder / path.name) as scratch:
            shutil.copyfile(path, scratch)


def _unflattened(config: dict[str, Any]) -> dict[str, Any]:
    """timm's first format was flat."""
    if "architecture" in config and "input_size" in config:
        return {"label_names": config.get("labels"), "pretrained_cfg": config} | config
    return config


def read_json(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    if not path.is_file():
        return {}
    text = limits.read_bytes(path, limits.JSON_BYTES)
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"its {path.name} is damaged ({first_line(error)}); mend it") from error


def preprocess_options(config: dict[str, Any], processor: dict[str, Any]) -> dict[str, Any]:
    """Options of `load_system`, or none if the configs do not describe any."""
    if timm := config.get("pretrained_cfg"):
        return image_processors.of_timm(timm)
    return image_processors.of_transformers(processor)


def class_names(config: dict[str, Any]) -> tuple[str, ...]:
    timm = config.get("pretrained_cfg", {})
    if labels := config.get("id2label") or config.get("label_names") or timm.get("label_names"):
        if isinstance(labels, dict):
            labels = [labels[key] for key in sorted(labels, key=int)]
        return tuple(map(str, labels))
    return _imagenet_names() if str(timm.get("tag")).endswith("in1k") else ()


def _hub() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    return importlib.import_module("huggingface_hub")


def _imagenet_names() -> tuple[str, ...]:
    """timm keeps these in its package, not with the weights. Importing it would load PyTorch."""
    spec = importlib.util.find_spec("timm")
    folder = Path(spec.origin).parent / "data/_info" if spec and spec.origin else None
    if folder is None or not (folder / "imagenet_synsets.txt").exists():
        return ()
    lines = (folder / "imagenet_synset_to_lemma.txt").read_text().splitlines()
    lemmas = dict(line.split("\t") for line in lines)
    return tuple(lemmas[synset] for synset in (folder / "imagenet_synsets.txt").read_text().split())
