"""An encoder's folder, as transformers saves it: the user's own, or the hub's on first use."""

import functools
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from detect_jax.checkpoints import containers, model_folder
from detect_jax.checkpoints.arrays import arrays_in
from detect_jax.checkpoints.renaming import Rule, renamed
from detect_jax.core import files
from detect_jax.core.errors import InputError, first_line
from detect_jax.models.weights import Weights

_PATIENCE = 10  # seconds for the hub's first answer

logger = logging.getLogger(__name__)


class EncoderUnavailableError(InputError):
    """The hub cannot be reached, or refuses. A damaged or wrong folder is a plain `InputError`."""


def locate(
    name: str | Path, title: str, one_of: tuple[str, ...] = (), also: tuple[str, ...] = ()
) -> Path:
    """The folder `name`, or that of "hf:OWNER/MODEL[@REVISION]". Only a first use asks the hub.

    Args:
        one_of: Further files to fetch, of which the encoder needs one.
        also: Further files to fetch, which it needs all of.
    """
    if not str(name).startswith(model_folder.HUB_PREFIX):
        path = files.existing_path(name, f"{title} folder")
        return path if path.is_dir() else path.parent
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError

    repository, _, at = str(name).removeprefix(model_folder.HUB_PREFIX).partition("@")
    revision = at or None
    try:
        config = hub.try_to_load_from_cache(repository, "config.json", revision=revision)
        if isinstance(config, str) and _is_whole(Path(config).parent, one_of, also):
            return Path(config).parent
        # One request without retries, so that a machine without a network hears of it at once.
        url = hub.hf_hub_url(repository, model_folder.WEIGHT_NAMES[0], revision=revision)
        try:
            size = f" ({(hub.get_hf_file_metadata(url, timeout=_PATIENCE).size or 0) / 1e6:.0f} MB)"
        except EntryNotFoundError:  # its weights are shards, or PyTorch's
            size = ""
        logger.warning("Downloading %s from %s%s. This is needed once.", title, name, size)
        return model_folder.download(str(name), (*one_of, *also))
    except Exception as error:  # the hub's errors share no narrower base
        cause = error.__cause__ if isinstance(error, InputError) and error.__cause__ else error
        raise EncoderUnavailableError(
            f"Cannot fetch {title} from {name} ({first_line(cause)}). Check the name, the network "
            f"and HF_TOKEN. Or run `hf download {repository} --local-dir FOLDER` on a machine that "
            f"reaches the hub, copy FOLDER here, and give it in place of {name}."
        ) from error


def _is_whole(folder: Path, one_of: tuple[str, ...], also: tuple[str, ...]) -> bool:
    """A download that was killed leaves some files out."""
    weights = model_folder.weights_in(folder)
    return (
        weights is not None
        and all(path.is_file() for path in _parts(weights))
        and all((folder / name).is_file() for name in (*model_folder.CONFIG_NAMES, *also))
        and (not one_of or any((folder / name).is_file() for name in one_of))
    )


def _parts(weights: Path) -> list[Path]:
    if not weights.name.endswith(model_folder.INDEX):
        return [weights]
    names = set(model_folder.read_json(weights)["weight_map"].values())
    return [weights.with_name(name) for name in sorted(names)]


class Checkpoint:
    """A folder's configs, and its weights, which are read only when they are asked for."""

    def __init__(self, folder: Path, title: str, model_types: tuple[str, ...], usual: str) -> None:
        self.folder, self._title = folder, title
        with self.reading():
            if (file := model_folder.weights_in(folder)) is None:
                raise InputError(f"it has no model.safetensors; give a folder of one like {usual}")
            self.config, self.processor = model_folder.read_configs(file)
            if not self.config:
                raise InputError("it has no config.json; copy that beside the weights")
            if self.config.get("model_type") not in model_types:
                raise InputError(f"it is another model; give one such as {usual}")
            self._file = file
            if containers.container_of(file) == "safetensors":
                _Tensors(file)  # a cut-off file fails here, before any work is done

    def reading(self) -> Any:
        """A context that turns what goes wrong into one message about the folder."""
        return containers.reading(self.folder, f"{self._title} model")

    def weights(self, rules: Iterable[Rule]) -> Weights:
        lazy = containers.container_of(self._file) == "safetensors"
        found = _Tensors(self._file) if lazy else arrays_in(model_folder.read_weights(self._file))
        return {name: np.asarray(x, np.float32) for name, x in renamed(found, rules).items()}

    @functools.cached_property
    def identity(self) -> str:
        """Of the content, wherever the folder lies."""
        with self.reading():
            return f"{[files.file_hash(path) for path in _parts(self._file)]}"


class _Tensors(Mapping[str, np.ndarray]):
    """SigLIP's file has 0.8 GB, of which a tower needs half."""

    def __init__(self, path: Path) -> None:
        self._file = safetensors.safe_open(path, "numpy")

    def __getitem__(self, name: str) -> np.ndarray:
        return self._file.get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._file.keys())

    def __len__(self) -> int:
        return len(self._file.keys())
