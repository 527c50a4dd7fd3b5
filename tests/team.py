"""A team's finished DETECT run, which it replays, reviews and repairs from the command line."""

import json

import numpy as np
import safetensors.numpy

import detect_jax as dj
from detect_jax.cli import main
from detect_jax.data import png
from tests import toys

NAMES = ("a", '=1+1 <b>"&\x07', "c")


def convnet(path, seed):
    random = np.random.default_rng(seed)
    shapes = {"conv1.weight": (6, 3, 3, 3), "conv1.bias": (6,), "head.weight": (3, 96)}
    weights = {name: random.normal(0, 0.5, shape).astype("f") for name, shape in shapes.items()}
    safetensors.numpy.save_file({**weights, "head.bias": np.zeros(3, "f")}, path)
    # Centred, so that the seeds fall on both sides.
    weights["head.bias"] = -np.median(dj.load_system(path)(real_images()), axis=0)
    safetensors.numpy.save_file({f"module.{k}": v for k, v in weights.items()}, path)
    return path


def real_images():
    generator = toys.generator()
    return dj.Prober(generator).render(toys.styles(generator, 300))


def write_home(home, generator):
    """A suite of model.safetensors, whose judge is judge.safetensors, and data that it labelled."""
    dj.save_generator(generator, home / "g")
    model, judge = convnet(home / "model.safetensors", 0), convnet(home / "judge.safetensors", 1)
    sections = {"generator": {"path": home / "g"}, "system": {"model": model}, "seeds": 24}
    task = {"target": 1, "class_names": NAMES}
    dj.run(
        toys.config(**sections, judge={"model": judge, "threshold": 1.5}, task=task), home / "suite"
    )
    labels = dj.load_system(judge)(real_images())[:, 1] > 0
    np.savez(home / "data.npz", images=png.to_bytes(real_images()), labels=labels)
    return home


def launch(name, workdir, **settings):
    flags = [f"--config.{key.replace('__', '.')}={value}" for key, value in settings.items()]
    return main([f"--config=configs/{name}.py", f"--workdir={workdir}", *flags])


def summary_of(workdir):
    return json.loads((workdir / "summary.json").read_text())
