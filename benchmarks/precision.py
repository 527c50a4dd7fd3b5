"""Whether finite differences choose the same candidates in `mixed` as in float32.

python -m benchmarks.precision 256 b8.conv1 b64.conv0

Each of the model's 40 outputs chooses its own, among all channels of each layer that is named.
"""

import sys

import numpy as np

from benchmarks.engine_contender import Engine
from benchmarks.workloads import Workload
from detect_jax.methods.detect.screening import quotas
from detect_jax.methods.detect.settings import Screening
from detect_jax.spaces.edits import select


def main(resolution: str, *layers: str) -> None:
    workload = Workload(int(resolution))
    space, styles = workload.generator.space, workload.styles(0, 1)
    prober = Engine(workload, "float32").prober
    for name in layers:
        place = space.names.index(name)
        edits = select(workload.finite_differences(1), space.slices[place])
        quota, chosen = quotas(space, Screening())[place], []
        for precision in ("float32", "mixed"):
            moved, still = (prober.evaluate(styles, x, precision=precision) for x in (edits, None))
            chosen.append(np.abs(moved - still).argsort(axis=0)[-quota:])
        same = (chosen[0][:, None] == chosen[1]).any(axis=1)
        print(f"{name}: {same.sum()} of {same.size} candidates are the same ({same.mean():.1%})")


if __name__ == "__main__":
    main(*sys.argv[1:])
