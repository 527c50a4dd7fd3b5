"""MobileStyleGAN's share of a probe, beside OpenVINO's whole images on the same cores.

pip install openvino && pip install --no-deps random-face
python -m benchmarks.mobile_stylegan
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags

import detect_jax as dj
from benchmarks.workers import describe_machine
from detect_jax.studies.faces.config import installed_generator

_ROUNDS = flags.DEFINE_integer("rounds", 5, "The contenders take turns this many times.")
_PROBES = flags.DEFINE_integer("probes", 32, "In each round, spread evenly over all channels.")


def openvino_networks(folder: Path, hint: str = "LATENCY") -> list[Any]:
    """The mapping and the synthesis network, in float32."""
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # it sends telemetry
    import openvino

    options = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": hint}
    graphs = (folder / f"{name}Network.xml" for name in ("Mapping", "Synthesis"))
    return [openvino.Core().compile_model(graph, "CPU", options) for graph in graphs]


def _openvino(folder: Path, hint: str, z: np.ndarray) -> Callable[[int], int]:
    mapping, synthesis = openvino_networks(folder, hint)
    w, queue = mapping(z)[0], sys.modules["openvino"].AsyncInferQueue(synthesis)

    def render(turn: int) -> int:
        for _ in range(count := _PROBES.value // 4):
            queue.start_async(w)
        queue.wait_all()
        return count

    return render


def _ours(folder: Path, z: np.ndarray) -> Callable[[int], int]:
    generator = dj.load_generator(folder)
    # The least model that needs every pixel.
    prober = dj.Prober(
        generator, dj.load_system(lambda x: jax.lax.optimization_barrier(x)[:, 0, 0])
    )
    styles, count = np.asarray(generator.styles(z)), _PROBES.value

    def probe(turn: int) -> int:
        places = (np.arange(count) + (turn + 0.5) / _ROUNDS.value) / count
        channels = (places * generator.space.channels).astype(int)
        return len(prober.evaluate(styles, dj.Edits(0 * channels, channels, np.full(count, 10.0))))

    return probe


def main(arguments: list[str]) -> None:
    folder, z = installed_generator(), np.random.default_rng(0).standard_normal((1, 512), "f")
    contenders = {
        "OpenVINO, one image on all cores": _openvino(folder, "LATENCY", z),
        "OpenVINO, tuned for throughput": _openvino(folder, "THROUGHPUT", z),
        "Ours": _ours(folder, z),
    }
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in (0, *range(_ROUNDS.value)):  # the first compiles
        for name, run in contenders.items():
            started = time.perf_counter()
            count = run(turn)
            times[name].append((time.perf_counter() - started) / count)
    print(describe_machine())
    for name, (_, *seconds) in times.items():
        ratio = np.median(seconds) / np.median(times["Ours"][1:])
        spread = f"{min(seconds):.3f} to {max(seconds):.3f}"
        print(f"{name}: {np.median(seconds):.3f} s an image ({spread}), {ratio:.2f}x our time")


if __name__ == "__main__":
    app.run(main)
