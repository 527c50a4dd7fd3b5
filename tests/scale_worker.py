"""Runs in processes of its own for test_scale.py, which sets the devices and hosts."""

import os
import signal
import sys
import time
from pathlib import Path
from unittest import mock

import jax

import detect_jax as dj
from detect_jax import cli
from detect_jax.auditing import image_scores
from detect_jax.core import devices, hosts
from detect_jax.encoders import dinov2, siglip
from detect_jax.methods.detect import experiment, mining
from detect_jax.repair import tuning
from tests import toys


def config(**changes):
    return toys.config(judge={"target": 1}, engine={"memory_gb": 1e-4}, **changes)


def audit(workdir, **changes):
    """Regions, words and operators, with more photos than it tests."""
    from tests.auditing import balls

    settings = balls.QUICK | {"data.path": balls.photos("scene")[:2], "evidence.photos": 250}
    settings |= {"system.model": balls.model(scene=4), "task.class_names": balls.NAMES}
    with (
        mock.patch.object(dinov2, "Dinov2", balls.Patches),
        mock.patch.object(siglip, "Siglip", balls.Words),
        mock.patch.object(image_scores, "_MOST_IN_A_SHARD", 16),
    ):
        dj.run(settings | changes, workdir)


def repair(home):
    from tests import bars
    from tests.repair import cued

    home.mkdir()
    settings = {"data.path": bars.write(home / "photos", *bars.photos()[:2]), "finding_only": True}
    settings["channels"] = {"components": 6, "marks": 0, "operators": False, "geometry": False}
    model = cued.write_onnx(home / "m.onnx", one_logit=True)
    dj.run(settings | {"system.model": model}, home / "suite")
    quick = {"steps": 100, "retest_seeds": 0}
    return dj.run({"experiment": "repair", "suite": home / "suite", **quick}, home / "fix")


def audit_as_one_host(workdir, port, index):
    section = {"coordinator": f"127.0.0.1:{port}", "count": 2, "index": int(index)}
    hosts.connect(**section)
    audit(workdir, hosts=section)


def on_four_devices(workdir, bars):
    from tests.training.bars import classifier_config, gan_config

    assert jax.local_device_count() == 4
    dj.run(config(), Path(workdir, "detect"))
    run, spread = devices.run, set()

    def watched(program, *arguments):
        result = run(program, *arguments)
        name = getattr(program, "__name__", type(program).__name__)
        spread.add((name, len(jax.tree.leaves(result)[0].sharding.device_set)))
        return result

    with mock.patch.object(devices, "run", watched):
        audit(Path(workdir, "audit"))
    assert {name for name, _ in spread} >= {"_answer", "_blended", "_measures", "_moves"}
    assert {count for _, count in spread} == {4}, spread
    by_row, batches = devices.by_row, set()

    def noted(rows):
        batches.add(len((placed := by_row(rows)).sharding.device_set))
        return placed

    with mock.patch.object(tuning, "devices", mock.Mock(wraps=devices, by_row=noted)):
        repair(Path(workdir, "cued"))
    assert batches == {4}
    dj.run(classifier_config(bars), Path(workdir, "classifier"))
    dj.run(gan_config(bars, 16), Path(workdir, "gan"))


def as_one_host(workdir, port, index, shards_before_dying):
    mine_shard, started = mining.mine_shard, []

    def dying(*arguments):
        started.append(1)
        tables = mine_shard(*arguments)
        if len(started) > float(shards_before_dying):
            os.kill(os.getpid(), signal.SIGKILL)
        return tables

    mining.mine_shard = dying
    section = {"coordinator": f"127.0.0.1:{port}", "count": 2, "index": int(index)}
    hosts.connect(**section)  # the toys touch a device as they are built
    dj.run(config(hosts=section), workdir)
    print(f"mined {len(started)} shards")


def late_then_stopped(workdir, port, index):
    """Host 1 comes to a barrier after Gloo's 30 s, and is then sent SIGTERM."""

    def run(config, store):
        time.sleep(35 * int(index))
        hosts.wait_for_all("late")
        print("met", flush=True)
        if int(index):
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(60)
        hosts.wait_for_all("never")

    experiment.run = run
    section = {"coordinator": f"127.0.0.1:{port}", "count": 2, "index": index}
    flags = [f"--config.hosts.{key}={value}" for key, value in section.items()]
    sys.exit(cli.main(["--config=detect", f"--workdir={workdir}", *flags]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
