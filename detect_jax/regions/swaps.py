"""A region of a host photo, filled from a donor. Photos are uint8 [n, h, w, c], with their maps."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from detect_jax.core import devices
from detect_jax.core.batches import images_per_batch
from detect_jax.regions.compositing import filled, mask_of, widened

_AT_ONCE = 16


def swapped(
    hosts: np.ndarray,
    host_maps: np.ndarray,
    donors: np.ndarray,
    donor_maps: np.ndarray,
    amounts: np.ndarray,
) -> np.ndarray:
    """Each host's region, from the donor's. The mask and the blend do not depend on the donor."""
    return _each(_swapped, hosts, host_maps, donors, donor_maps, amounts)


def pasted(
    hosts: np.ndarray, donors: np.ndarray, donor_maps: np.ndarray, amounts: np.ndarray
) -> np.ndarray:
    """With the donor's object where the donor has it."""
    return _each(_pasted, hosts, donors, donor_maps, amounts)


def erased(
    hosts: np.ndarray,
    owners: np.ndarray,
    owner_maps: np.ndarray,
    subjects: np.ndarray,
    is_own: np.ndarray,
    amounts: np.ndarray,
) -> np.ndarray:
    """With the place of the owner's object filled from the host's own surroundings.

    A host whose object `is_own` loses it. In any other this is the control of `pasted`.
    """
    return _each(_erased, hosts, owners, owner_maps, subjects, is_own, amounts)


def blanked(photos: np.ndarray, surroundings: np.ndarray) -> np.ndarray:
    """With the mean colour of its surroundings in place of each subject."""
    return _each(_blanked, photos, surroundings, np.ones(len(photos)))


def _swapped(
    host: jax.Array, own: jax.Array, donor: jax.Array, theirs: jax.Array
) -> tuple[jax.Array, jax.Array]:
    mask, foreign = mask_of(host, own), widened(1 - theirs, donor.shape)
    return mask, filled(donor, foreign * (mask > 0.02), 1 - foreign)


def _pasted(host: jax.Array, donor: jax.Array, theirs: jax.Array) -> tuple[jax.Array, jax.Array]:
    return mask_of(donor, theirs), donor


def _erased(
    host: jax.Array, owner: jax.Array, theirs: jax.Array, subject: jax.Array, is_own: jax.Array
) -> tuple[jax.Array, jax.Array]:
    mask, hole = mask_of(owner, theirs), widened(theirs, owner.shape)
    # A pasted object has no fringe to remove, so its control has the very same mask.
    mask = jnp.where(is_own > 0, hole, mask)
    return mask, filled(host, hole, (1 - hole) * (1 - widened(subject, host.shape)))


def _blanked(host: jax.Array, surroundings: jax.Array) -> tuple[jax.Array, jax.Array]:
    hole = widened(1 - surroundings, host.shape)
    return hole, ((1 - hole) * host).sum(axis=(0, 1), keepdims=True) / ((1 - hole).sum() + 1e-6)


def _blended(edit: Callable, hosts: jax.Array, *arrays: jax.Array) -> jax.Array:
    *inputs, amounts = (x / 255 if x.dtype == jnp.uint8 else x for x in (hosts, *arrays))
    masks, fills = jax.vmap(edit)(*inputs)
    images = inputs[0] + amounts[:, None, None, None] * masks * (fills - inputs[0])
    return jnp.round(255 * jnp.clip(images, 0, 1)).astype(jnp.uint8)


def _each(edit: Callable, hosts: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
    arrays = tuple(x if x.dtype == np.uint8 else x.astype(np.float32) for x in arrays)
    if not len(hosts):
        return hosts
    size = images_per_batch(hosts.shape[1:], _AT_ONCE)
    return devices.map_rows(_blended, Partial(edit), size, hosts, *arrays)
