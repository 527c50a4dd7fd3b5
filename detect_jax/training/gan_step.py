"""One step of StyleGAN2-ADA training, as pure functions over a named tuple."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from detect_jax.core.errors import InputError, require_positive, require_positives
from detect_jax.spaces.generator import styles_from_w
from detect_jax.spaces.stylegan2.discriminator import Discriminator
from detect_jax.spaces.stylegan2.generator import StyleGAN2, synthesis
from detect_jax.training import gan_losses
from detect_jax.training.augment import augment
from detect_jax.training.state import Frozen, Parameters

R1_EVERY, PATH_EVERY = 16, 4  # steps between the lazy regularisers
_PATH_DECAY = 0.01
_LEAST_GAMMA = 2.0


@dataclasses.dataclass(frozen=True)
class GanTraining:
    """A config section. None follows the image size and batch."""

    batch_size: int = 32
    learning_rate: float = 0.0025
    r1_gamma: float | None = None
    path_weight: float = 2.0
    style_mixing: float = 0.9
    ema_images: float | None = None  # the half-life of the averaged generator
    augment: bool = True
    ada_target: float = 0.6
    ada_images: int = 500_000  # how many images take p from 0 to 1
    mirror: bool = False  # flip real images left to right at random

    def __post_init__(self) -> None:
        require_positives("training", self, "batch_size", "learning_rate", "ada_images")
        for name in ("r1_gamma", "path_weight", "ema_images"):
            require_positive(f"training.{name}", getattr(self, name) or 0, or_zero=True)
        for name in ("style_mixing", "ada_target"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"training.{name} is {getattr(self, name)}; give 0 to 1.")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Gan:
    """What stays the same from step to step."""

    generator: Frozen[StyleGAN2]
    discriminator: Frozen[Discriminator]
    key: jax.Array
    settings: GanTraining = dataclasses.field(metadata={"static": True})
    from_scratch: bool = dataclasses.field(metadata={"static": True})


class GanState(NamedTuple):
    """The field names are stored in checkpoints."""

    step: jax.Array
    generator: Parameters
    discriminator: Parameters
    average: Parameters
    generator_adam: optax.OptState
    discriminator_adam: optax.OptState
    path_mean: jax.Array
    augment_p: jax.Array
    real_sign: jax.Array  # ADA's measure of overfitting, smoothed


def initial_state(generator: Parameters, discriminator: Parameters) -> GanState:
    adam, zero = optax.scale_by_adam(), jnp.zeros((), jnp.float32)
    moments = (adam.init(generator), adam.init(discriminator))
    return GanState(
        jnp.zeros((), jnp.int32), generator, discriminator, generator, *moments, zero, zero, zero
    )


def train_step(
    gan: Gan, state: GanState, step: int, images: jax.Array, labels: jax.Array | None
) -> tuple[GanState, dict[str, jax.Array]]:
    """Trains on uint8 images [batch, h, w, c]. `step` is `state.step`, known to the host."""
    if gan.settings.path_weight and step % PATH_EVERY == 0:
        state = _path_step(gan, state, labels)
    if gan.settings.r1_gamma != 0 and step % R1_EVERY == 0:
        state = _r1_step(gan, state, images, labels)
    return _adversarial_step(gan, state, images, labels)


def _keys(gan: Gan, state: GanState, phase: int, count: int) -> jax.Array:
    return jax.random.split(jax.random.fold_in(gan.key, 3 * state.step + phase), count)


def _adam(
    gan: Gan, parameters: Parameters, gradients: Parameters, moments: optax.OptState, every: int
) -> tuple[Parameters, optax.OptState]:
    # A lazy regulariser adds one update to each `every`, so all of them are made gentler.
    rate, ratio = gan.settings.learning_rate, every / (every + 1)
    gradients = jax.tree.map(lambda x: jnp.nan_to_num(x, posinf=1e5, neginf=-1e5), gradients)
    updates, moments = optax.scale_by_adam(b1=0, b2=0.99**ratio).update(gradients, moments)
    return jax.tree.map(lambda x, u: x - rate * ratio * u, parameters, updates), moments


def _sample_ws(
    gan: Gan, key: jax.Array, generator: StyleGAN2, count: int, labels: jax.Array | None
) -> jax.Array:
    z_key, mix_key = jax.random.split(key)
    latents = jax.random.normal(z_key, (2, count, generator.z_dim))
    w, other = (generator.mapping(z, labels) for z in latents)
    layers = 2 * len(generator.spec.widths)
    return gan_losses.mixed_styles(mix_key, w, other, layers, gan.settings.style_mixing)


def _reals(gan: Gan, key: jax.Array, images: jax.Array) -> jax.Array:
    if gan.settings.mirror:
        flip = jax.random.bernoulli(key, shape=(len(images), 1, 1, 1))
        images = jnp.where(flip, images[:, :, ::-1], images)
    return images / 127.5 - 1


def _augmented(gan: Gan, state: GanState, key: jax.Array, images: jax.Array) -> jax.Array:
    return augment(key, images, state.augment_p) if gan.settings.augment else images


@jax.jit
def _adversarial_step(
    gan: Gan, state: GanState, images: jax.Array, labels: jax.Array | None
) -> tuple[GanState, dict[str, jax.Array]]:
    w_key, noise_key, flip_key, fake_key, real_key = _keys(gan, state, 0, 5)
    settings = gan.settings

    def generate(parameters: Parameters) -> jax.Array:
        generator = gan.generator(parameters)
        ws = _sample_ws(gan, w_key, generator, len(images), labels)
        fakes = synthesis(generator, styles_from_w(generator, ws), noise_key)
        return _augmented(gan, state, fake_key, fakes)

    # Both players step on one batch of fakes, which saves a pass through each network.
    fakes, pull_back = jax.vjp(generate, state.generator)
    reals = _augmented(gan, state, real_key, _reals(gan, flip_key, images))

    def discriminator_objective(parameters: Parameters) -> tuple[jax.Array, jax.Array]:
        discriminator = gan.discriminator(parameters)
        real_logits = discriminator(reals, labels)
        return gan_losses.discriminator_loss(real_logits, discriminator(fakes, labels)), real_logits

    differentiate = jax.value_and_grad(discriminator_objective, has_aux=True)
    (d_loss, real_logits), gradients = differentiate(state.discriminator)
    discriminator, d_adam = _adam(
        gan, state.discriminator, gradients, state.discriminator_adam, R1_EVERY
    )
    g_loss, by_fakes = jax.value_and_grad(
        lambda x: gan_losses.generator_loss(gan.discriminator(state.discriminator)(x, labels))
    )(fakes)
    (gradients,) = pull_back(by_fakes)
    generator, g_adam = _adam(gan, state.generator, gradients, state.generator_adam, PATH_EVERY)

    usual = settings.batch_size * 10_000 / 32
    half_life = jnp.asarray(usual if settings.ema_images is None else settings.ema_images)
    if gan.from_scratch:  # forget the random start quickly
        half_life = jnp.minimum(half_life, 0.05 * state.step * settings.batch_size)
    keep = 0.5 ** (settings.batch_size / jnp.maximum(half_life, 1e-8))
    real_sign = 0.75 * state.real_sign + 0.25 * jnp.sign(real_logits).mean()
    nudge = jnp.sign(real_sign - settings.ada_target) * settings.batch_size / settings.ada_images
    state = state._replace(
        step=state.step + 1,
        generator=generator,
        discriminator=discriminator,
        average=optax.incremental_update(generator, state.average, 1 - keep),
        generator_adam=g_adam,
        discriminator_adam=d_adam,
        augment_p=jnp.clip(state.augment_p + nudge * settings.augment, 0, 1),
        real_sign=real_sign,
    )
    return state, {"generator_loss": g_loss, "discriminator_loss": d_loss}


@jax.jit
def _r1_step(gan: Gan, state: GanState, images: jax.Array, labels: jax.Array | None) -> GanState:
    (flip_key, augment_key), settings = _keys(gan, state, 1, 2), gan.settings
    # ADA's rule of thumb, with a floor: below it the discriminator wins a short training run.
    usual = max(0.0002 * images.shape[1] * images.shape[2] / settings.batch_size, _LEAST_GAMMA)
    gamma = usual if settings.r1_gamma is None else settings.r1_gamma

    def objective(parameters: Parameters) -> jax.Array:
        def discriminate(x: jax.Array) -> jax.Array:
            return gan.discriminator(parameters)(_augmented(gan, state, augment_key, x), labels)

        return R1_EVERY * gamma * gan_losses.r1_penalty(discriminate, _reals(gan, flip_key, images))

    gradients = jax.grad(objective)(state.discriminator)
    moved, adam = _adam(gan, state.discriminator, gradients, state.discriminator_adam, R1_EVERY)
    return state._replace(discriminator=moved, discriminator_adam=adam)


@jax.jit
def _path_step(gan: Gan, state: GanState, labels: jax.Array | None) -> GanState:
    w_key, noise_key, direction_key = _keys(gan, state, 2, 3)
    count = max(gan.settings.batch_size // 2, 1)  # half a batch, as a second derivative is costly

    def objective(parameters: Parameters) -> tuple[jax.Array, jax.Array]:
        generator = gan.generator(parameters)
        ws = _sample_ws(gan, w_key, generator, count, None if labels is None else labels[:count])
        lengths = gan_losses.path_lengths(
            direction_key,
            lambda x: synthesis(generator, styles_from_w(generator, x), noise_key),
            ws,
        )
        mean = state.path_mean + _PATH_DECAY * (lengths.mean() - state.path_mean)
        return PATH_EVERY * gan.settings.path_weight * jnp.square(lengths - mean).mean(), mean

    gradients, mean = jax.grad(objective, has_aux=True)(state.generator)
    generator, adam = _adam(gan, state.generator, gradients, state.generator_adam, PATH_EVERY)
    return state._replace(generator=generator, generator_adam=adam, path_mean=mean)
