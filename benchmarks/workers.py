"""Runs each contender in a process of its own, so that it has the cores and its own peak memory."""

import dataclasses
import functools
import multiprocessing
import os
import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import numpy as np

from benchmarks.engine_contender import Engine
from benchmarks.stages import Cases, Contender, Sample, Stages
from benchmarks.workloads import Workload
from detect_jax.core.compilation_cache import enable_compilation_cache
from detect_jax.spaces.edits import select

BASELINE, BATCHED, AUTOCAST = "pytorch_one_image", "pytorch_batched", "pytorch_bfloat16"


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def describe_machine() -> dict[str, Any]:
    """The device, and the rate of a large float32 matrix product on it."""
    device = jax.devices()[0]
    size = 2048 if device.platform == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size))
    product = jax.jit(functools.partial(jax.numpy.dot, precision="highest"))
    seconds = min(_timed(lambda: product(matrix, matrix).block_until_ready())[0] for _ in range(10))
    return {
        "platform": device.platform,
        "device": device.device_kind,
        "devices": jax.device_count(),
        "cores": os.cpu_count(),
        "jax": jax.__version__,
        "matmul_flops": 2 * size**3 / seconds,
    }


def reference_outputs(
    workload: Workload, sample: Sample, names: Sequence[str]
) -> tuple[dict[str, np.ndarray], Cases]:
    """The plain path's answers on the thinned rows, and the boundary cases that they give."""
    enable_compilation_cache()
    plain = Engine(workload, "float32", fast=False, batch_size=1)
    stages = Stages(workload, sample, plain, slice(None, None, sample.thinning))
    outputs = {name: getattr(stages, name)() for name in ("finite_difference", "mining")}
    if "smoothgrad" in names:
        outputs["smoothgrad"] = dataclasses.replace(stages, rows=slice(1)).smoothgrad()
    return outputs, stages.strongest_cases(outputs["mining"])


def measure(
    name: str, workload: Workload, sample: Sample, cases: Cases, options: dict[str, Any]
) -> dict[str, Any]:
    """Times every stage. `name` is a PyTorch contender, or a precision of our engine."""
    contender = _contender(name, workload, options)
    stages = Stages(workload, sample, contender, slice(None))
    if name == BASELINE:
        thinned = slice(None, None, sample.thinning)
        stages = Stages(workload, sample, contender, thinned, search="hill_climbing")
    results: dict[str, Any] = {
        "compile_seconds": _warm_up(stages, cases, options["stages"]),
        "stages": {},
    }
    for stage in options["stages"]:
        job = getattr(stages, stage)
        job = functools.partial(job, cases) if stage == "boundary" else job
        runs = []
        for _ in range(options["repeats"]):
            stages.prepare(stage)
            runs.append(_timed(job))
        seconds, outputs = min(runs, key=lambda run: run[0])
        results["stages"][stage] = (len(outputs) / seconds, outputs)
    host_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return {**results, "peak_bytes": contender.peak_device_bytes() or host_peak}


def _contender(name: str, workload: Workload, options: dict[str, Any]) -> Contender:
    if name not in (BASELINE, BATCHED, AUTOCAST):
        jax.config.update("jax_enable_compilation_cache", not options["cold"])
        enable_compilation_cache()
        return Engine(workload, name)
    jax.config.update("jax_platforms", "cpu")  # leave the GPU's memory to PyTorch
    from benchmarks import torch_contenders

    if name == BASELINE:
        return torch_contenders.OneImage(workload)
    kind = torch_contenders.Batched if name == BATCHED else torch_contenders.BatchedInBfloat16
    return kind(workload, options["torch_batch"])


def _warm_up(stages: Stages, cases: Cases, names: Sequence[str]) -> float:
    """How much longer the stages' first small calls take than their second."""
    one = dataclasses.replace(stages, rows=slice(1))
    styles, edit = (
        stages.workload.styles(0, 1),
        select(cases.edits, slice(1))._replace(seed=np.zeros(1, int)),
    )

    def boundary() -> None:
        one.contender.evaluate(styles, edit, exact=True)
        one.contender.finish_cases(styles, edit)

    jobs = [boundary if name == "boundary" else getattr(one, name) for name in names]
    return max(sum(_timed(job)[0] - _timed(job)[0] for job in jobs), 0.0)


def _timed(job: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = job()
    return time.perf_counter() - started, result
