"""TorchScript files and exported programs, and the GPU that a PyTorch model runs on."""

import sys
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from detect_jax.checkpoints import containers, exported_program
from detect_jax.core import hosts
from detect_jax.core.errors import InputError, first_line
from detect_jax.core.extras import import_extra


def load_program(path: Path, kind: str) -> Any:
    """A file of the container kind "torchscript" or "exported"."""
    torch = import_extra("torch", "torch", "A TorchScript or exported model")
    with containers.reading(path, "model"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if kind == "exported":
            exported_program.require_inert(path)
        try:
            with path.open("rb") as file:
                if kind == "exported":
                    return torch.export.load(file)
                return torch.jit.load(file, map_location=hosts.torch_device(torch))
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"{first_line(error)}; save it again with this PyTorch") from error


def extra_files(path: Path) -> dict[str, bytes]:
    """Those that were saved with a program. PyTorch loads only the ones that it is asked for."""
    with containers.reading(path, "model"), zipfile.ZipFile(path) as archive:
        places = {name: name.split("/", 2)[1:] for name in archive.namelist()}
        extras = {name: rest[1] for name, rest in places.items() if rest[:-1] == ["extra"]}
        return {own: archive.read(name) for name, own in extras.items()}


def on_own_gpu(module: Any) -> Any:
    """`.cuda()` and a saved program both mean GPU 0, where all ranks of a node would meet."""
    torch = sys.modules["torch"]
    own, exported = hosts.torch_device(torch), isinstance(module, torch.export.ExportedProgram)
    devices = {str(weight.device) for weight in module.parameters()}
    if devices != {"cuda:0"} or own in ("cuda", "cuda:0", "cpu"):
        return module
    if exported:
        from torch.export.passes import move_to_device_pass

        return move_to_device_pass(module, own)
    return module.to(own)


def require_no_dropout(module: Any) -> None:
    """Tracing and exporting write the mode into the graph, where `eval()` no longer reaches it."""
    for arguments in _dropout_calls(module):
        if arguments.get("train") is True and arguments.get("p"):
            raise InputError(
                "The program was traced or exported in training mode: its dropout stays on, so it "
                "answers differently each time. Call `eval()` first, and save it again. To use it "
                "as it is, set its `checks` option to false."
            )


def _dropout_calls(module: Any) -> Iterator[dict[str, Any]]:
    """The constant arguments of each, by name."""
    torch, names = sys.modules["torch"], ("input", "p", "train")
    if isinstance(module, torch.export.ExportedProgram):
        for node in module.graph.nodes:
            if node.op == "call_function" and "dropout" in str(node.target):
                yield dict(zip(names, node.args, strict=False)) | dict(node.kwargs)
    elif isinstance(module, torch.jit.ScriptModule) and hasattr(module, "forward"):
        graph = module.inlined_graph  # its nodes live only as long as it does
        for node in graph.nodes():
            if node.kind().startswith("aten::") and "dropout" in node.kind():
                yield {name: x.toIValue() for name, x in zip(names, node.inputs(), strict=False)}
