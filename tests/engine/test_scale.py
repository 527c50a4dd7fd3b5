"""Several devices and several processes give the results of one."""

import json
import signal
import socket

import pytest

import detect_jax as dj
from tests import needs, scale_worker, servers, toys
from tests.training.bars import classifier_config, gan_config, write_bars


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("alone")
    dj.run(scale_worker.config(), workdir)
    return toys.rows(workdir)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    scale_worker.audit(workdir := tmp_path_factory.mktemp("audited"))
    return dj.load_run(workdir)


def assert_same_audit(workdir, expected):
    run = dj.load_run(workdir)
    assert run.finding == expected.finding and run.finding.level == "shortcut"
    assert run.features["verdict"] == expected.features["verdict"]
    assert (
        run.image_scores["name"] == expected.image_scores["name"] and len(run.image_scores) == 300
    )
    toys.assert_close(*(x.image_scores["feature_0"].to_numpy() for x in (run, expected)))


@pytest.mark.slow
def test_two_processes_give_the_audit_of_one(audited, tmp_path):
    arguments = ("-m", "tests.scale_worker", "audit_as_one_host", tmp_path, servers.free_port())
    processes = [needs.start_python(*arguments, index) for index in range(2)]
    try:
        list(map(needs.finished, processes))
    finally:
        for process in processes:
            process.kill()
    assert_same_audit(tmp_path, audited)


@pytest.mark.slow
def test_four_devices(alone, audited, tmp_path):
    bars = write_bars(tmp_path)
    arguments = ("-m", "tests.scale_worker", "on_four_devices", tmp_path, bars)
    needs.finished(needs.start_python(*arguments, JAX_NUM_CPU_DEVICES="4"))
    toys.assert_same_cases(toys.rows(tmp_path / "detect"), alone)
    assert_same_audit(tmp_path / "audit", audited)
    spread, single = dj.load_run(tmp_path / "cued/fix").summary, scale_worker.repair(tmp_path / "1")
    assert (spread["outcome"], spread["recipe"]) == ("repaired", single["recipe"])
    assert spread["after"]["worst_group"] == pytest.approx(single["after"]["worst_group"], abs=0.05)
    for name, config, loss in [
        ("classifier", classifier_config(bars), "loss"),
        ("gan", gan_config(bars, 16), "discriminator_loss"),
    ]:
        spread = json.loads((tmp_path / name / "summary.json").read_text())["history"][-1]
        single = dj.run(config, tmp_path / f"one {name}")["history"][-1]
        assert spread[loss] == pytest.approx(single[loss], rel=1e-2)


def start_hosts(workdir, *lifetimes):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    return [
        needs.start_python("-m", "tests.scale_worker", "as_one_host", workdir, port, index, shards)
        for index, shards in enumerate(lifetimes)
    ]


@pytest.mark.slow
def test_two_processes_resume_after_one_is_killed(alone, tmp_path):
    leader, victim = start_hosts(tmp_path, "inf", 1)
    try:
        output = victim.communicate(timeout=300)[0]
    finally:
        for process in (leader, victim):  # as a scheduler ends a job that has lost a task
            process.kill()
            process.communicate()
    assert victim.returncode == -signal.SIGKILL, output
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("shards/mining/[!.]*")}
    assert kept and not (tmp_path / "summary.json").exists()

    processes = start_hosts(tmp_path, "inf", "inf")
    try:
        outputs = [needs.finished(process) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert all("mined" in output and "mined 0" not in output for output in outputs)
    assert all(path.stat().st_mtime_ns == time for path, time in kept.items())
    assert [row["seed"] for row in toys.rows(tmp_path, "seeds")] == list(range(12))
    toys.assert_same_cases(toys.rows(tmp_path), alone)


@pytest.mark.slow
def test_a_late_host_is_waited_for_and_sigterm_stops_all_in_order(tmp_path):
    arguments = ("-m", "tests.scale_worker", "late_then_stopped", tmp_path, servers.free_port())
    processes = [needs.start_python(*arguments, index) for index in range(2)]
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [2, 130], outputs
    assert all("met" in output and "Traceback" not in output for output in outputs)
    assert "Host 1 has stopped: It was interrupted." in outputs[0]
