"""Runs that are killed, starved of disk or memory, or cut off from their model, lose nothing."""

import contextlib
import json
import signal
import time

import jax
import numpy as np
import pytest

import detect_jax as dj
from detect_jax.checkpoints import native
from detect_jax.cli import main
from detect_jax.core import http_client
from tests import needs, servers, toys
from tests.selection.study.test_study import data, untimed  # noqa: F401 - a fixture
from tests.training.bars import write_bars

# A shell starts background jobs with Ctrl-C ignored, and children inherit that.
INTERRUPTIBLE = (
    "import signal, sys, detect_jax.cli as cli\n"
    "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    "sys.exit(cli.main())"
)
# Files above this size cannot be written, which is how a full disk looks to one process.
WITH_A_FULL_DISK = (
    "import resource, sys, detect_jax.cli as cli\n"
    "resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)\n"
    "sys.exit(cli.main(sys.argv[2:]))"
)


def flags_of(experiment, **settings):
    flags = [f"--config.{key.replace('__', '.')}={value}" for key, value in settings.items()]
    return [f"--config={experiment}", *flags]


def sweep(folder, request):
    dj.save_generator(toys.generator(), folder / "g")
    models = [str(toys.write_onnx(folder / f"{seed}.onnx", seed)) for seed in range(3)]
    parts = {"generator__path": folder / "g", "judge__model": models[2], "task__target": 0}
    flags = flags_of("sweep", **parts, grid__models=models[:2], seeds=48, engine__memory_gb=1e-4)

    def results(workdir):
        return [toys.rows(run) for run in sorted(workdir.glob("runs/*"))]

    return flags, "runs/*/shards/*/[!.]*", results


def training(folder, request):
    small = {"network__size": 8, "network__widths": 4, "training__batch_size": 8}
    bars = write_bars(folder, 800)
    flags = flags_of("train_classifier", data__path=bars, training__epochs=24, **small)

    def results(workdir):
        weights = native.load(workdir / "classifier", "classifier")[0]
        history = json.loads((workdir / "summary.json").read_text())["history"]
        return history, {name: value.tolist() for name, value in weights.items()}

    return flags, "state/checkpoint.json", results


def study(folder, request):
    small = {"subjects": "kronodroid", "metrics": "random,deepgini,ces", "budgets": "5,35"}
    small |= {"pool_size": 80, "reducer": "pca", "repeats": 12, "retraining__epochs": 1}
    flags = flags_of("selection_study", data__path=request.getfixturevalue("data"), **small)
    return flags, "shards/*/[!.]*", untimed


def stamps(workdir, pattern):
    found = {}
    for path in workdir.glob(pattern):
        with contextlib.suppress(FileNotFoundError):
            found[path] = path.stat().st_mtime_ns
    return found


@pytest.mark.slow
@pytest.mark.parametrize("job", [sweep, training, study])
def test_a_job_that_is_killed_at_random_ends_as_an_unbroken_one(job, tmp_path, request):
    flags, progress, results = job(tmp_path, request)
    assert main([*flags, f"--workdir={tmp_path / 'whole'}"]) == 0
    workdir, random = tmp_path / "broken ü", np.random.default_rng(0)
    flags.append(f"--workdir={workdir}")
    for ending in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
        before, process = stamps(workdir, progress), needs.start_python("-c", INTERRUPTIBLE, *flags)
        while process.poll() is None and not stamps(workdir, progress).items() - before.items():
            time.sleep(0.005)
        time.sleep(random.uniform(0, 0.05))
        process.send_signal(ending)
        output = process.communicate(timeout=300)[0]
        assert (
            process.returncode == (-ending if ending == signal.SIGKILL else 130)
            and "Traceback" not in output
        ), output
    kept = stamps(workdir, progress)
    assert main(flags) == 0
    assert results(workdir) == results(tmp_path / "whole")
    assert job is training or kept.items() <= stamps(workdir, progress).items()
    assert not list(workdir.rglob(".*.part"))


@pytest.mark.slow
@pytest.mark.parametrize(("job", "room"), [(sweep, 20_000), (training, 2000)])
def test_a_full_disk_gets_one_message_and_the_job_resumes(job, room, tmp_path, request):
    flags, _, results = job(tmp_path, request)
    if job is training:  # its data are unpacked into a file, which must fit
        flags.append(f"--config.data.path={write_folder(tmp_path)}")
    assert main([*flags, f"--workdir={tmp_path / 'whole'}"]) == 0
    flags.append(f"--workdir={tmp_path / 'full'}")
    process = needs.start_python("-c", WITH_A_FULL_DISK, room, *flags)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 2 and "resumes" in output and "Traceback" not in output, output
    assert (tmp_path / "full/manifest.json").exists() and main(flags) == 0
    assert results(tmp_path / "full") == results(tmp_path / "whole")


def write_folder(folder):
    from PIL import Image

    bars = np.load(write_bars(folder, 32))
    for index, (image, label) in enumerate(zip(bars["images"], bars["labels"], strict=True)):
        (folder / f"bars/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"bars/{label}/{index}.png")
    return folder / "bars"


@pytest.mark.slow
def test_a_served_model_that_drops_out_costs_one_shard(tmp_path, monkeypatch):
    monkeypatch.setattr(http_client, "_FIRST_WAIT", 0.001)
    healthy, left = servers.kserve(dj.load_system(toys.model())), [np.inf]

    def failing(path, body):
        left[0] -= 1
        return healthy(path, body) if left[0] > 0 else (502, b"")

    with servers.mock(failing) as (url, seen):
        config = toys.config(system={"model": f"{url}/v2/models/toy"}, engine={"memory_gb": 1e-4})
        whole = dj.run(config, tmp_path / "whole")
        left[0] = len(seen) // 2
        with pytest.raises(dj.InputError, match=r"HTTP 502.*resumes"):
            dj.run(config, tmp_path / "broken")
        kept, left[0] = stamps(tmp_path / "broken", "shards/*/*"), np.inf
        assert dj.run(config, tmp_path / "broken")["queries"] == whole["queries"]
    assert kept and kept.items() <= stamps(tmp_path / "broken", "shards/*/*").items()
    assert toys.rows(tmp_path / "broken") == toys.rows(tmp_path / "whole")


def test_running_out_of_memory_halves_the_batch(generator, styles, caplog):
    system, edits = dj.load_system(toys.model()), toys.random_edits(generator, 5, 200)
    expected = dj.Prober(generator, system)
    prober, calls = dj.Prober(generator, system, batch_size=8, fast=False), []

    def scarce(program):
        def run(*arguments):
            calls.append(batch := jax.tree.leaves(arguments[-4])[-1].shape[1])
            if batch > room and len(calls) > 1:
                raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating")
            return program(*arguments)

        return run

    programs, room = prober._programs, 4
    prober._programs = programs._replace(
        probe=scarce(programs.probe), gradient=scarce(programs.gradient)
    )
    toys.assert_close(prober.evaluate(styles, edits), expected.evaluate(styles, edits))
    assert calls[0] == 8 and calls[-1] == 4 and prober.queries == 200
    assert "batches of 4" in caplog.text
    room = 2
    toys.assert_close(prober.gradient(styles), expected.gradient(styles))
    room = 0
    with pytest.raises(dj.InputError, match="One image at a time does not fit"):
        prober.evaluate(styles, edits)
