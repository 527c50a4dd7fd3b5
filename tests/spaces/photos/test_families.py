"""Each family of channels, against cues that another library or a closed form has made."""

import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import detect_jax as dj
from detect_jax.spaces.photos import filters
from detect_jax.spaces.photos.backdrop import backdrop_of
from detect_jax.spaces.photos.border import learn_border
from detect_jax.spaces.photos.components import learn_components
from detect_jax.spaces.photos.geometry import GEOMETRY
from detect_jax.spaces.photos.mark_search import learn_marks
from detect_jax.spaces.photos.operators import VIGNETTE, regional_operators
from detect_jax.spaces.photos.own import own_channel
from tests import bars

OPERATORS = {each.wordings[0].title: each for each in (*regional_operators(3), VIGNETTE)}


def scenes(count, side=48, seed=0):
    """Float32 images with detail at every scale, as photos have."""
    noise = np.random.default_rng(seed).normal(size=(3, count, side, side, 3))
    noise = 0.8 * noise[..., :1] + 0.3 * noise
    layers = zip(noise, (0.7, 2, 8), (0.06, 0.5, 3), strict=True)
    mixed = sum(gain * ndimage.gaussian_filter(n, (0, s, s, 0)) for n, s, gain in layers)
    return (0.45 + mixed).clip(0.02, 0.98).astype(np.float32)


def as_bytes(images):
    return np.round(255 * images).astype(np.uint8)


def measured(family, images):
    one = np.ones_like(images[0, ..., :1], np.float32)
    return np.asarray(jax.jit(jax.vmap(lambda x: family.measure(x, one)))(images.astype("f")))


def moved(family, images, amount):
    one = np.ones_like(images[0, ..., :1], np.float32)
    move = jax.vmap(lambda x: family.move(x, one, jnp.array(0), jnp.float32(amount)))
    return np.asarray(jax.jit(move)(images.astype("f")))


def jpeg(image):
    Image.fromarray(as_bytes(image)).save(file := io.BytesIO(), "JPEG", quality=10, subsampling=0)
    return np.asarray(Image.open(file)) / 255


def vignetted(image):
    y, x = np.mgrid[-1:1:48j, -1:1:48j]
    return image * (1 - 0.35 * (y**2 + x**2))[..., None]


PLANTED = {
    "the colour cast (cool or warm)": lambda x: x * (1.2, 1, 0.8),
    "saturation": lambda x: x + 0.7 * (x - x.mean(axis=2, keepdims=True)),
    "brightness": lambda x: 1.3 * x,
    "contrast": lambda x: x + 0.6 * (x - x.mean(axis=(0, 1))),
    "blur": lambda x: ndimage.gaussian_filter(x, (1.5, 1.5, 0)),
    "noise": lambda x: x + 0.1 * np.random.default_rng(0).standard_normal(x.shape, np.float32),
    "JPEG compression": jpeg,
    "vignetting": vignetted,
}


@pytest.mark.parametrize("title", OPERATORS)
def test_an_operator_measures_and_makes_its_cue(title):
    family, images = OPERATORS[title], scenes(6)
    planted = np.stack(list(map(PLANTED[title], images)))
    before, after = np.split(measured(family, np.concatenate([images, planted]))[:, 0], 2)
    assert (after > before).all()
    ours, theirs = (each.ravel() - images.ravel() for each in (moved(family, images, 1), planted))
    assert ours @ theirs > 0.6 * np.linalg.norm(ours) * np.linalg.norm(theirs)


def uprights(count=4):
    """Soft, bright bars that stand on a dark backdrop."""
    images = np.full((count, 40, 40, 3), 0.2, np.float32)
    for width, image in enumerate(images):
        image[10:30, 17 - width : 23 + width] = 0.9
    return ndimage.gaussian_filter(images, (0, 0.8, 0.8, 0))


def zoomed(image):
    return ndimage.affine_transform(image, (0.8, 0.8, 1), (3.9, 3.9, 0), order=1)


CROSS = ndimage.generate_binary_structure(2, 1)[..., None]
WARPS = (
    lambda x: np.roll(x, 4, axis=1),
    lambda x: np.roll(x, 4, axis=0),
    zoomed,
    lambda x: ndimage.rotate(x, -20, reshape=False, order=1, mode="nearest"),
    lambda x: ndimage.grey_dilation(x, footprint=CROSS),
)


@pytest.mark.parametrize(("family", "warp"), list(zip(GEOMETRY, WARPS, strict=True)))
def test_geometry_is_moved_as_scipy_does_and_its_measure_follows(family, warp):
    images = uprights()
    planted = np.stack(list(map(warp, images)))
    np.testing.assert_allclose(moved(family, images, 1), planted, atol=1e-4)
    less, same, more = np.split(
        measured(family, np.concatenate([moved(family, images, -1), images, planted])), 3
    )
    assert (less < same).all() and (same < more).all()


def test_filters_agree_with_scipy():
    image = scenes(1)[0]
    binomial = np.outer([1, 2, 1], [1, 2, 1])[..., None] / 16
    expected = ndimage.convolve(image, binomial, mode="nearest")
    np.testing.assert_allclose(filters.smoothed(image), expected, atol=1e-6)
    expected = ndimage.gaussian_filter(image, (2, 2, 0))[9:-9, 9:-9]
    np.testing.assert_allclose(filters.blurred(image, 2.0)[9:-9, 9:-9], expected, atol=1e-4)
    np.testing.assert_allclose(filters.from_ycc(filters.to_ycc(image)), image, atol=1e-6)


def test_the_backdrop_is_all_but_the_object():
    images = bars.photos(8, agreement=1.0)[0][::2] / np.float32(255)
    masks, grey = np.asarray(jax.vmap(backdrop_of)(images))[..., 0], images.mean(axis=3)
    assert masks[grey > 0.65].max() < 0.1 and masks[grey < 0.35].mean() > 0.9


@pytest.mark.parametrize("widths", [(3, 3), (5, 0)])
def test_a_border_is_learned_measured_put_in_and_taken_out(widths):
    plain = scenes(24)
    inner = np.s_[:, widths[0] : 48 - widths[0], widths[1] : 48 - widths[1]]
    framed = np.broadcast_to(np.float32([0, 0, 1]), plain.shape).copy()
    framed[inner] = plain[inner]
    assert learn_border(as_bytes(plain)) is None
    border = learn_border(as_bytes(np.concatenate([plain, framed])))
    assert measured(border, plain).max() < 0.5 < measured(border, framed).min()
    np.testing.assert_allclose(moved(border, plain, 1), framed, atol=1e-6)
    assert np.abs(moved(border, framed, -1) - plain).mean() < 0.25 * np.abs(framed - plain).mean()


def test_a_straight_object_on_a_plain_backdrop_has_no_border():
    images = np.full((20, 32, 32, 3), 40, np.uint8)
    images[:, 1:-1, 6:-6] = 220
    images[:, 1:4, 10:-10] = images[:, -4:, 10:-10] = 40
    assert learn_border(images) is None


def test_a_translucent_mark_is_found_wherever_it_sits():
    plain, random = scenes(120, 64), np.random.default_rng(1)
    opacity = 0.7 * np.kron(random.random((5, 7)) < 0.5, np.ones((2, 2)))[..., None]
    marked = plain.copy()
    for image in marked:
        top, left = random.integers(50, size=2)
        under = image[top : top + 10, left : left + 14]
        under += opacity * ((1, 1, 0.2) - under)
    assert learn_marks(as_bytes(plain[:80]), 4) is None
    marks = learn_marks(as_bytes(np.concatenate([marked[:40], plain[40:80]])), 4)
    assert [each.title for each in marks.wordings] == ["a recurring mark that moves about"]

    plain, marked = plain[80:], marked[80:]
    assert measured(marks, plain).max() < 0.5 < measured(marks, marked).min()
    assert np.square(moved(marks, marked, -1) - plain).sum() < 0.1 * np.square(marked - plain).sum()
    put_in = moved(marks, plain, 1)
    assert measured(marks, put_in).min() > 0.5
    assert np.square(put_in - plain).sum() == pytest.approx(
        np.square(marked - plain).sum(), rel=0.25
    )


@pytest.mark.parametrize("agreement", [0.93, 0.5])
def test_a_component_holds_the_cue_apart_from_the_label(agreement):
    images, labels, cued = bars.photos(600, agreement)
    components = learn_components(images[:300], labels[:300], 6)
    measures = measured(components, images[300:] / 255)
    best = np.argmax([abs(np.corrcoef(each, cued[300:])[0, 1]) for each in measures.T])
    assert abs(np.corrcoef(measures[:, best], cued[300:])[0, 1]) > 0.99
    energy = np.square(components.patterns[best])
    assert energy[bars.CORNER].sum() > 0.7 * energy.sum()
    unmixed = np.tensordot(components.filters[best], components.patterns[best], 3)
    assert unmixed == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, a: (np.asarray(x) + a, 0.0), "fails .* jax.numpy"),
        (lambda x, a: (x[1:] + a, x.mean()), "returns the shapes"),
        (lambda x, a: (x + a + 0.1, x.mean()), "at an amount of 0"),
        (lambda x, a: (x + a, -x.mean()), "does not rise"),
        ("no_such_module:cue", "Cannot import"),
        ("cue.py", "module:function"),
    ],
)
def test_a_faulty_own_channel_is_refused_with_the_mend(function, message):
    with pytest.raises(dj.InputError, match=message):
        own_channel(function, bars.photos(8)[0])
