"""The benchmark's contenders must compute the same thing, or its ratios mean nothing."""

import numpy as np
import pytest

from benchmarks.engine_contender import Engine
from benchmarks.stages import Sample, Stages
from benchmarks.workloads import Workload
from tests.toys import assert_close


def test_the_needed_work_is_the_published_count():
    for size, whole, differences in ((256, 38, 24), (1024, 157, 93)):
        workload = Workload(size)
        assert workload.needed_flop() / 1e9 == pytest.approx(whole, abs=1)
        channels = workload.finite_differences(1).channel
        assert workload.needed_flop(channels) / 1e9 == pytest.approx(differences, abs=1)


@pytest.mark.torch
def test_all_contenders_agree(torch):
    from benchmarks.torch_contenders import Batched, OneImage

    workload, sample = Workload(32), Sample(8, 4, seeds=2, cases=3, thinning=1)
    ours, one_image, batched = (
        Stages(workload, sample, contender, slice(None))
        for contender in (Engine(workload, "float32"), OneImage(workload), Batched(workload, 3))
    )
    for stage, share in (("finite_difference", 1e-3), ("mining", 1e-3), ("smoothgrad", 1e-2)):
        expected = getattr(one_image, stage)()
        assert np.ptp(expected, axis=0).max() > 0
        for other in (ours, batched):
            assert_close(getattr(other, stage)(), expected, share)
    assert (batched.boundary(batched.strongest_cases(batched.mining())) >= 1).all()
