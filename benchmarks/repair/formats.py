"""Repairs one small CNN as ONNX, as a PyTorch module and as Flax weights.

python -m benchmarks.repair.formats TRIAL_FOLDER SUITE WORKDIR

SUITE is a run on the trial's small_cnn-biased.onnx.
"""

import sys
from pathlib import Path
from typing import Any

import onnx
import safetensors.numpy
import torch

import detect_jax as dj
from benchmarks.planted import networks
from benchmarks.repair.running import repaired
from benchmarks.repair.scores import Unseen
from detect_jax.core import files
from detect_jax.report.terminal import aligned

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def main(trial: str, suite: str, workdir: str) -> None:
    folder, work = Path(trial), Path(workdir)
    graph = folder / "small_cnn-biased.onnx"
    arrays = {x.name: onnx.numpy_helper.to_array(x) for x in onnx.load(graph).graph.initializer}
    module = torch.nn.Sequential(*networks.small_cnn(1, 0)[:2]).eval()
    module.load_state_dict({name: torch.tensor(arrays[name]) for name in module.state_dict()})
    layers = {"1.0": "conv1", "1.2": "conv2", "1.4": "conv3", "1.7": "head"}
    ported = {layers[name[:3]] + name[3:]: arrays[name] for name in module.state_dict()}
    steps = {
        "pretrained_cfg": {"input_size": (3, 32, 32), "mean": _MEAN, "std": _STD, "crop_pct": 1}
    }
    files.write_json(work / "cnn.safetensors.json", steps)
    safetensors.numpy.save_file(ported, work / "cnn.safetensors")

    unseen, rows = (
        Unseen(folder),
        [["format", "swapped: before", "after", "biased: after", "replay"]],
    )
    for name, model in {"ONNX": graph, "PyTorch": module, "Flax": work / "cnn.safetensors"}.items():
        options = {"runtime": "onnxruntime"} if name == "ONNX" else {}
        before = unseen.of_model(model, **options)
        summary = repaired(Path(suite), work / name, model=model)
        written: Any = work / name / summary["model"]
        if name == "PyTorch":
            module.load_state_dict(torch.load(written))
            written = module
        after = unseen.of_model(written, **options)
        replay = {"experiment": "replay", "suite": suite, "system.model": written}
        passed = dj.run(replay, work / f"{name}-replay")["passed"]
        figures = (before["swapped"], after["swapped"], after["biased"])
        rows.append([name, *(f"{x:.1%}" for x in figures), "passes" if passed else "fails"])
    print(*aligned(rows), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
