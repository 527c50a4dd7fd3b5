"""Independent components of how photos vary within their classes.

The classes' means are taken out first. Otherwise a cue that goes with the label would merge with
the object into one component.
"""

import dataclasses
import warnings

import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.core import devices
from detect_jax.core.batches import map_in_batches
from detect_jax.metrics.threshold import DISTINCT, otsu, separation_of
from detect_jax.spaces.photos.backdrop import backdrop_of
from detect_jax.spaces.photos.family import Place, Scale, Wording
from detect_jax.spaces.photos.filters import Image
from detect_jax.systems.resize import resize

_SIDE = 32
_PHOTOS_PER_COMPONENT = 8
_TURNS = 12
_FEWEST = 3  # photos of a class on each side of a cue
_AVERAGED, _NEARLY_ALWAYS = 128, 0.85
_ON_BACKDROP = 0.75  # of a component's energy


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Components:
    """An amount counts standard deviations within a class."""

    filters: np.ndarray  # [components, h, w, c] on a thumbnail, which give the measure
    patterns: np.ndarray  # the same shape: what one deviation adds
    on_backdrop: np.ndarray  # bool [components]

    scale = Scale.LINEAR

    @property
    def wordings(self) -> tuple[Wording, ...]:
        places = (Place.SURROUNDINGS if off else Place.SUBJECT for off in self.on_backdrop)
        return tuple(Wording(None, place=place) for place in places)

    def measure(self, photo: Image, region: Image) -> jax.Array:
        return jnp.tensordot(self.filters, _thumbnails(photo[None])[0] - 0.5, 3)

    def move(self, photo: Image, region: Image, index: jax.Array, amount: jax.Array) -> Image:
        pattern = jnp.asarray(self.patterns)[index][None]
        return photo + amount * resize(pattern, photo.shape[:2], "bicubic", True)[0]


def learn_components(photos: np.ndarray, classes: np.ndarray, count: int) -> Components | None:
    """At most `count` components of uint8 photos [n, h, w, c] in classes [n].

    Twice as many are unmixed, so that a small cue is among them. Kept are those that photos either
    have or have not, then those that go most with the class, and then those that vary most.
    """
    from sklearn.decomposition import PCA, FastICA
    from sklearn.exceptions import ConvergenceWarning

    small = _small_photos(photos)
    pixels, (_, classes) = small.reshape(len(small), -1), np.unique(classes, return_inverse=True)
    means = np.stack([pixels[classes == each].mean(axis=0) for each in range(classes.max() + 1)])
    within = (pixels - means[classes]).astype(float)
    rank = min(2 * count, len(photos) // _PHOTOS_PER_COMPONENT, pixels.shape[1])
    if not rank or within.std() < 1e-3:
        return None
    principal = PCA(rank, svd_solver="randomized", random_state=0).fit(within)
    varies = principal.explained_variance_ > 1e-4 * principal.explained_variance_[0]
    axes = principal.components_[varies]
    with warnings.catch_warnings():
        # Gaussian directions never settle, and any rotation of them will do.
        warnings.simplefilter("ignore", ConvergenceWarning)
        independent = FastICA(random_state=0, max_iter=300).fit(within @ axes.T)
    filters, patterns = independent.components_ @ axes, independent.mixing_.T @ axes
    filters, patterns = _with_even_splits(filters, patterns, within, axes)
    basis, distinct = np.concatenate([axes, means - means.mean(axis=0)]), []
    for index, measures in enumerate(filters @ pixels.T):
        if (levelled := _levelled(measures, pixels, classes, basis)) is not None:
            filters[index] = levelled
            distinct.append(index)
    by_class = np.argsort(-np.ptp(means @ filters.T, axis=0))[: count // 2 * (len(means) > 1)]
    by_size = np.argsort(-np.linalg.norm(patterns, axis=1))
    kept = list(dict.fromkeys([*distinct[: count // 2], *by_class, *by_size]))[:count]
    shape = (len(kept), *small.shape[1:])
    filters, patterns = (each[kept].reshape(shape).astype("f") for each in (filters, patterns))
    return _confined(*oriented(filters, patterns, small), small)


def oriented(
    filters: np.ndarray, patterns: np.ndarray, small: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """With the signs that make a cue's presence measure high. Those of ICA are arbitrary.

    A thing that is there has outlines, so it is present at the end that has more of them.
    """
    middle, ends = small.mean(axis=0), np.array([-1, 1])[:, None, None, None, None] * patterns
    slopes = np.gradient(middle + ends, axis=(2, 3))
    low, high = np.square(slopes).sum(axis=(0, 3, 4, 5))
    signs = np.where(high < low, -1, 1).astype("f")[:, None, None, None]
    return signs * filters, signs * patterns


def _with_even_splits(
    filters: np.ndarray, patterns: np.ndarray, within: np.ndarray, axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Adds cues that about half of each class has. ICA finds rare ones, and often misses those.

    From each principal axis, photos are split in two, and the axis is turned towards the
    difference of the halves, as in k-means.
    """
    spread = (within @ axes.T).std(axis=0)
    white = within @ axes.T / spread
    known = [each for each in filters @ within.T if separation_of(each) >= DISTINCT]
    for direction in np.eye(len(axes)):
        for _ in range(_TURNS):
            is_high = white @ direction > otsu(white @ direction).threshold
            direction = white[is_high].mean(axis=0) - white[~is_high].mean(axis=0)
            direction /= np.linalg.norm(direction)
        measures = white @ direction
        is_new = all(abs(np.corrcoef(measures, each)[0, 1]) < 0.8 for each in known)
        if is_new and abs(is_high.mean() - 0.5) < 0.3 and separation_of(measures) >= DISTINCT:
            known.append(measures)
            filters = np.vstack([filters, direction / spread @ axes])
            patterns = np.vstack([patterns, direction * spread @ axes])
    return filters, patterns


def _levelled(
    measures: np.ndarray, pixels: np.ndarray, classes: np.ndarray, basis: np.ndarray
) -> np.ndarray | None:
    """A filter that measures a cue alike in all classes, if two have photos with it and without.

    Variation within classes hardly fixes what a filter makes of the large gap between them. So it
    is fitted again, to tell photos with the cue from those without, with all groups weighed alike.
    """
    cells, gaps = np.full(len(pixels), -1), []
    for each in range(classes.max() + 1):
        own = measures[classes == each]
        is_high = own > (split := otsu(own)).threshold
        if split.separation >= DISTINCT and min(is_high.sum(), (~is_high).sum()) >= _FEWEST:
            cells[classes == each] = 2 * each + is_high
            gaps.append(split.gap)
    if len(gaps) < 2:
        return None
    inputs, cells = pixels[cells >= 0] @ basis.T, cells[cells >= 0]
    root = np.bincount(cells)[cells, None] ** -0.5
    inputs, wanted = np.c_[inputs, np.ones(len(cells))], np.mean(gaps) * (cells[:, None] % 2)
    return np.linalg.lstsq(root * inputs, root * wanted, rcond=1e-6)[0][:-1, 0] @ basis


def _confined(filters: np.ndarray, patterns: np.ndarray, small: np.ndarray) -> Components:
    """Notes which components lie on the backdrop, and keeps those off the object.

    A backdrop's colour shows only around the object, so its component holds the object's outline
    too. One that photos either have or have not is a thing of its own, and stays whole.
    """
    backdrop, energy = _mean_backdrop(small) > _NEARLY_ALWAYS, np.square(patterns)
    on_backdrop = (energy * backdrop).sum(axis=(1, 2, 3)) > _ON_BACKDROP * energy.sum(
        axis=(1, 2, 3)
    )
    measures = np.tensordot(filters, small, ((1, 2, 3), (1, 2, 3)))
    patterns[on_backdrop & (np.array(list(map(separation_of, measures))) < DISTINCT)] *= backdrop
    return Components(filters, patterns, on_backdrop)


def _small_photos(photos: np.ndarray) -> np.ndarray:
    """uint8 [n, h, w, c] as the thumbnails that are measured."""
    return devices.map_rows(_shrink, None, 32, photos)


def _mean_backdrop(small: np.ndarray) -> np.ndarray:
    """[h, w, 1]: how often each pixel of thumbnails is backdrop."""
    return map_in_batches(_backdrops, 32, small[:_AVERAGED]).mean(axis=0)


_backdrops = jax.jit(jax.vmap(backdrop_of))


def _shrink(_: None, photos: jax.Array) -> jax.Array:
    return _thumbnails(photos / 255)


def _thumbnails(photos: jax.Array) -> jax.Array:
    height, width = photos.shape[1:3]
    return resize(photos, (min(height, _SIDE), min(width, _SIDE)), "bilinear", True)
