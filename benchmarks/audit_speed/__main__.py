"""Times audits of photos from the command line, at default settings unless a line says otherwise.

python -m benchmarks.audit_speed DATA WORKDIR [PART ...]

DATA is that of `benchmarks.real`. The parts are sweeps, more_photos and larger_photos.
"""

import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import detect_jax as dj
from benchmarks.audit_speed import material
from benchmarks.audit_speed.peer import in_onnxruntime
from benchmarks.commands import launched
from benchmarks.real.networks import NETWORKS
from benchmarks.workers import describe_machine, in_fresh_process

_PHOTOS, _LARGE_SIDE, _MOST_TESTED = 2000, 512, 3000


def sweeps(data: Path, folder: Path) -> Iterator[str]:
    """The first model of the first sweep is a first audit: nothing is cached."""
    photos, caches = material.photos(data, folder, _PHOTOS), _emptied(folder / "caches")
    for kind in NETWORKS:
        models, workdir = material.checkpoints(photos, kind), _emptied(folder / f"sweep-{kind}")
        started = time.time()
        cost = launched("sweep", workdir, {"data.path": photos, "grid.models": models}, caches)
        rows = dj.load_run(workdir).summary["runs"]
        ends = [(workdir / row["workdir"] / "report.html").stat().st_mtime for row in rows]
        further = (ends[-1] - ends[0]) / (len(rows) - 1)
        queries = np.mean([row["queries"] for row in rows[1:]])
        peer = queries * in_fresh_process(in_onnxruntime, models[-1])
        yield (
            f"{kind}: {cost}. The first model {ends[0] - started:.0f} s; a further one "
            f"{further:.1f} s for {queries:.0f} queries, {further / peer:.2f}x onnxruntime's "
            f"{peer:.1f} s"
        )


def more_photos(data: Path, folder: Path) -> Iterator[str]:
    """Without words, whose fixed cost would hide what grows."""
    model = material.checkpoints(material.photos(data, folder, _PHOTOS), "resnet")[-1]
    for count in (_PHOTOS, 10 * _PHOTOS):
        settings = {"data.path": material.photos(data, folder, count), "encoders.words": "none"}
        yield f"{count} photos: {_cold_audit(folder / f'audit-{count}', model, settings)}"


def larger_photos(data: Path, folder: Path) -> Iterator[str]:
    small = material.photos(data, folder, _PHOTOS)
    model = material.checkpoints(small, "resnet", _LARGE_SIDE)[-1]
    settings = {"data.path": material.photos(data, folder, _MOST_TESTED, _LARGE_SIDE)}
    yield f"{_LARGE_SIDE} px: {_cold_audit(folder / 'audit-large', model, settings)}"


def _cold_audit(workdir: Path, model: Path, settings: dict) -> str:
    caches = _emptied(workdir.with_name(f"{workdir.name}-caches"))
    cost = launched("detect", _emptied(workdir), settings | {"system.model": model}, caches)
    shutil.rmtree(caches)
    run = dj.load_run(workdir)
    read, shape = (run.summary["dataset"][key] for key in ("read", "shape"))
    return f"{cost}; {read} tested at {shape}, {len(run.image_scores)} scored; {run.finding.level}"


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def main(data: str, workdir: str, *wanted: str) -> None:
    parts = {each.__name__: each for each in (sweeps, more_photos, larger_photos)}
    Path(workdir).mkdir(parents=True, exist_ok=True)
    print(in_fresh_process(describe_machine), flush=True)
    for name in wanted or parts:
        for line in parts[name](Path(data), Path(workdir)):
            print(line, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
