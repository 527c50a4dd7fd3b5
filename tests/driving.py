"""A real detector and a generator for it, made from the shared driving frames."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import optax
import safetensors.numpy
from flax import nnx
from PIL import Image

from detect_jax.models.weights import normal_sampler
from detect_jax.spaces.generator import styles_from_w
from detect_jax.spaces.stylegan2.generator import StyleGAN2, synthesis
from detect_jax.spaces.stylegan2.spec import GeneratorSpec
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
    """A 64 px generator of the oncoming car, at one of three distances by its latent's signs."""
    crops = frames(shared, (12, 13, 14))[:, 160:288, :128].reshape(3, 64, 2, 64, 2, 3).mean((2, 4))
    spec = GeneratorSpec(z_dim=2, mapping_widths=(16, 16), widths=(24, 24, 16, 12, 8))
    # The noise planes learn too, which gives sharp detail within a few hundred steps.
    frozen, parameters = split(StyleGAN2(spec, normal_sampler(0)), nnx.Variable)
    optimiser = optax.adam(optax.cosine_decay_schedule(0.05, steps), b2=0.99)

    def loss(parameters, z, target):
        generator = frozen(parameters)
        styles = styles_from_w(generator, generator.mapping(z, None))
        return jnp.square((synthesis(generator, styles) + 1) / 2 - target).mean()

    @jax.jit
    def step(parameters, state, z, target):
        updates, state = optimiser.update(jax.grad(loss)(parameters, z, target), state)
        return optax.apply_updates(parameters, updates), state

    state = optimiser.init(parameters)
    latents = np.random.default_rng(0).standard_normal((steps, 1, 2), np.float32)
    for z in latents:
        parameters, state = step(parameters, state, z, crops[(z > 0).sum()])
    generator = frozen(parameters)
    generator.mapping.w_mean[...] = generator.mapping(latents[:, 0], None).mean(axis=0)
    return generator
