"""The benchmark's contenders must compute the same thing, or its ratios mean nothing."""

import dataclasses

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


@pytest.mark.slow
@pytest.mark.torch
def test_a_slice_of_the_verdicts_benchmark_is_right(torch, shared, tmp_path):
    from benchmarks.verdicts.__main__ import scores
    from benchmarks.verdicts.trials import TRIALS

    trial = next(each for each in TRIALS if each.name == "digits-light")
    trial = dataclasses.replace(trial, networks=("small_cnn",))
    found = {(rate, hit) for _, rate, hit in scores(trial, shared / "data", tmp_path, ["photos"])}
    right = ("cue shown", "clean called sound", "clean passes", "shortcut fails")
    wrong = ("shortcut called sound", "clean accused")
    assert found == {(rate, rate in right) for rate in right + wrong}
