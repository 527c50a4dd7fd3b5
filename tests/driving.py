"""A real detector and a generator for it, made from the shared driving frames."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import optax
import safetensors.numpy
from PIL import Image

import detect_jax as dj
from detect_jax.models.stylegan2.generator import styles_from_w, synthesis
from detect_jax.models.stylegan2.spec import GeneratorSpec
from detect_jax.models.weights import normal_sampler
from detect_jax.training.state import split

DETECTOR = "data/yolov8n_int8/yolov8n_int8.onnx"


def frames(shared, numbers):
    paths = sorted((shared / "data/udacity_billboard/frames").iterdir())
    return np.stack([np.asarray(Image.open(paths[number]), "f") / 255 for number in numbers])


def write_dequantised(shared, path):
    graph = onnx.load(shared / DETECTOR).graph
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    weights = {name: value for name, value in stored.items() if name.endswith(".bias")}
    for name in (name.removesuffix("_quantized") for name in stored if name.endswith("_quantized")):
        steps = stored[f"{name}_quantized"].astype("f") - stored[f"{name}_zero_point"]
        weights[name] = steps * stored[f"{name}_scale"]
    safetensors.numpy.save_file(weights, path)
    return path


def fitted_generator(shared, steps):
    """A 64 px generator that draws the oncoming car nearer or farther, as its latent rises."""
    crops = frames(shared, range(11, 19))[:, 160:288, :128].reshape(8, 64, 2, 64, 2, 3).mean((2, 4))
    spec = GeneratorSpec(z_dim=2, mapping_widths=(16, 16), widths=(32, 32, 24, 16, 8))
    frame, parameters = split(dj.Generator(spec, normal_sampler(0)))
    z = np.stack([np.linspace(-1.5, 1.5, 8), np.ones(8)], axis=1).astype("f")
    optimiser = optax.adam(optax.cosine_decay_schedule(0.1, steps), b2=0.99)

    def loss(parameters, rows):
        generator = frame(parameters)
        styles = styles_from_w(generator, generator.mapping(jnp.asarray(z)[rows], None))
        return jnp.abs((synthesis(generator, styles) + 1) / 2 - jnp.asarray(crops)[rows]).mean()

    @jax.jit
    def step(parameters, state, rows):
        updates, state = optimiser.update(jax.grad(loss)(parameters, rows), state)
        return optax.apply_updates(parameters, updates), state

    state, random = optimiser.init(parameters), np.random.default_rng(0)
    for _ in range(steps):
        parameters, state = step(parameters, state, random.permutation(8)[:2])
    generator = frame(parameters)
    generator.mapping.w_mean[...] = generator.mapping(z, None).mean(axis=0)
    return generator
