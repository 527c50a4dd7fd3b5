"""The encoders beside transformers in PyTorch and in onnxruntime, at the audit's sizes.

pip install -e ".[oracles]"
python -m benchmarks.encoders

Ours are timed from uint8 images or from words, and the peers from prepared tensors.
"""

import functools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers

from benchmarks.workers import describe_machine
from detect_jax.encoders import dinov2, folders, siglip

_COUNT, _BATCHES, _ROUNDS = 32, (4, 16), 3
_PATCHES_SIDE, _WORDS_SIDE, _TOKENS = 168, 160, 64
Job = Callable[[], object]


class _Pooled(torch.nn.Module):
    def __init__(self, tower: torch.nn.Module, **options: Any) -> None:
        super().__init__()
        self.tower, self._options = tower.eval(), options

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.tower(inputs, **self._options).pooler_output


def _towers() -> Iterator[tuple[str, Job, torch.nn.Module, torch.Tensor]]:
    """Each with our job, and transformers' module and its inputs."""
    images = np.random.default_rng(0).integers(0, 256, (_COUNT, 128, 128, 3), np.uint8)
    texts = [f"a photo of {number} things" for number in range(_COUNT)]
    patches, words = dinov2.Dinov2(cached=False), siglip.Siglip(cached=False)
    theirs = transformers.AutoModel.from_pretrained(folders.locate(dinov2.DEFAULT_MODEL, "DINOv2"))
    # Its resize of the positions is not exported, so it is done beforehand, as ours is.
    embeddings, pixels = theirs.embeddings, torch.randn(_COUNT, 3, _PATCHES_SIDE, _PATCHES_SIDE)
    tokens = embeddings.patch_embeddings(pixels[:1])
    tokens = torch.cat([embeddings.cls_token, tokens], dim=1)
    positions = embeddings.interpolate_pos_encoding(tokens, *pixels.shape[2:]).detach()
    embeddings.interpolate_pos_encoding = lambda *_: positions
    yield "DINOv2", lambda: patches.features(images, _PATCHES_SIDE), _Pooled(theirs), pixels
    both = transformers.AutoModel.from_pretrained(folders.locate(siglip.DEFAULT_MODEL, "SigLIP"))
    vision, pixels = both.vision_model, torch.randn(_COUNT, 3, _WORDS_SIDE, _WORDS_SIDE)
    module = _Pooled(vision, interpolate_pos_encoding=True)
    yield "SigLIP, images", lambda: words.images(images, _WORDS_SIDE), module, pixels
    numbers = torch.randint(1000, (_COUNT, _TOKENS))
    yield "SigLIP, texts", lambda: words.texts(texts), _Pooled(both.text_model), numbers


def _peers(module: torch.nn.Module, inputs: torch.Tensor, path: Path) -> dict[str, Job]:
    @torch.inference_mode()
    def in_torch(size: int, is_short: bool) -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=is_short):
            for batch in inputs.split(size):
                module(batch)

    def in_onnxruntime(size: int) -> None:
        for batch in inputs.split(size):
            session.run(None, {"x": batch.numpy()})

    axes = {"x": {0: "batch"}}
    torch.onnx.export(
        module, (inputs[:2],), path, input_names=["x"], dynamic_axes=axes, dynamo=False
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session, jobs = onnxruntime.InferenceSession(path, options), dict[str, Job]()
    for size in _BATCHES:
        jobs[f"onnxruntime, batches of {size}"] = functools.partial(in_onnxruntime, size)
        jobs[f"PyTorch, batches of {size}"] = functools.partial(in_torch, size, False)
        if torch.cpu._is_avx512_bf16_supported():
            jobs[f"PyTorch in bfloat16, batches of {size}"] = functools.partial(
                in_torch, size, True
            )
    return jobs


def _seconds(job: Job) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def main() -> None:
    print(describe_machine())
    for title, ours, module, inputs in _towers():
        with tempfile.TemporaryDirectory() as folder:
            jobs = {"ours": ours} | _peers(module, inputs, Path(folder, "tower.onnx"))
        rounds = [{name: _seconds(job) for name, job in jobs.items()} for _ in range(_ROUNDS)]
        for name in jobs:
            best = min(each[name] for each in rounds)
            print(f"{title}, {name}: {1000 * best / _COUNT:.1f} ms", flush=True)


if __name__ == "__main__":
    main()
