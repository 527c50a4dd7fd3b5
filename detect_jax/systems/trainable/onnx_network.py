"""An ONNX graph, trained in its translation to JAX."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
from jax.tree_util import Partial

from detect_jax.checkpoints import model_folder
from detect_jax.models.weights import Weights
from detect_jax.systems.onnx.file import OnnxFile, read_onnx
from detect_jax.systems.onnx.graph import Graph, as_initialisers
from detect_jax.systems.onnx.writer import replaceable, write_onnx
from detect_jax.systems.trainable.traced import TracedNetwork

# A graph does not say which of its constants were learned. These places hold a layer's.
_NORMALISATIONS = ("Batch", "Instance", "Group", "Layer", "RMS")
_LEARNED = {
    **dict.fromkeys(("Conv", "Gemm", "MatMul", "Einsum"), (0, 1, 2)),
    **dict.fromkeys((f"{kind}Normalization" for kind in _NORMALISATIONS), (1, 2)),
}
_PASSES_ON = ("Identity", "Transpose", "Cast", "Reshape")


@dataclasses.dataclass(frozen=True)
class OnnxNetwork(TracedNetwork):
    graph: Graph
    file: OnnxFile

    @classmethod
    def of(cls, translation: Partial, path: Path) -> "OnnxNetwork":
        (graph, feed, arrays), file = translation.args, read_onnx(path)
        learned = _learned(graph, arrays) & replaceable(file)
        weights = {name: x for name, x in arrays.items() if name in learned}
        return cls(functools.partial(translation.func, graph, feed), arrays, weights, graph, file)

    def count_outputs(self, inputs: np.ndarray) -> int:
        return len(self.file.model.graph.output)

    def write(self, changed: Weights, folder: Path) -> Path:
        turned = as_initialisers(self.graph, self.arrays | changed)
        model_folder.copy_into(folder, model_folder.configs_beside(self.file.path).values())
        return write_onnx(self.file, {name: np.asarray(turned[name]) for name in changed}, folder)

    def reopened(self, path: Path) -> Path:
        return path


def _learned(graph: Graph, arrays: Weights) -> set[str]:
    source, found = {name: name for name in arrays}, set()
    for node in graph.nodes:
        for place, name in enumerate(node.inputs):
            if name not in source:
                continue
            if node.kind in _PASSES_ON:
                source[node.outputs[0]] = source[name]
            is_bias = node.kind == "Add" and arrays[source[name]].ndim == 1
            if is_bias or place in _LEARNED.get(node.kind, ()):
                found.add(source[name])
    return {name for name in found if np.isfinite(np.asarray(arrays[name])).all()}
