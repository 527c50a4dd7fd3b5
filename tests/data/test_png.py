import numpy as np
import pytest

from detect_jax.data import png


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("planes", [1, 3])
def test_pixels_as_saved_are_those_that_the_file_gives(tmp_path, kind, planes):
    image = np.random.default_rng(0).uniform(-0.2, 1.2, (9, 7, planes)).astype(kind)
    image[0, :3, 0] = np.nan, np.inf, -np.inf
    untouched = image.copy()
    (tmp_path / "a.png").write_bytes(png.encode(image))
    saved = png.as_saved(image)
    np.testing.assert_array_equal(saved, png.read(tmp_path / "a.png"), strict=True)
    assert np.abs(saved - np.nan_to_num(image).clip(0, 1)).max() < 0.51 / 255
    np.testing.assert_array_equal(image, untouched)
