"""Makes a photo's pixels: the original, or its subject with a real scene and real objects."""

import functools
import io
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageFilter, ImageOps

from benchmarks.real.sampling import Photo
from benchmarks.real.sources import Sources
from benchmarks.real.trials import Prop, Scene, Trial

SIDE = 128
_SUBJECT, _PROP = (0.7, 0.85), (0.36, 0.46)  # their longer sides, as shares of the photo's
_FOREGROUND = (cv2.GC_FGD, cv2.GC_PR_FGD)


class Studio:
    def __init__(self, sources: Sources, trial: Trial, random: np.random.Generator) -> None:
        self._sources, self._trial, self._random = sources, trial, random
        self._cut_out = functools.cache(self._subject_of)

    def jpeg(self, photo: Photo) -> bytes:
        """A photo with nothing pasted in has the same bytes in every trial."""
        return self.shot(photo)[0]

    def shot(self, photo: Photo, tilt: float = 0) -> tuple[bytes, Callable[[], np.ndarray]]:
        """With its subject turned by `tilt` degrees. The function gives its bool mask."""
        picture = plain = self._square(photo.file, tilt)
        subject, hidden = None, np.zeros((SIDE, SIDE), bool)
        for cue, file in zip(self._trial.cues, photo.pasted, strict=False):
            if isinstance(cue.how, Scene):
                picture, place = self._square(file), self._random.uniform(0.25, 0.75, 2)
                subject = self._paste(picture, photo.file, _SUBJECT, place, tilt)
            elif isinstance(cue.how, Prop) and file:
                # Along the rim, where it leaves the subject in sight.
                picture, rim = picture.copy(), self._random.choice([0.02, 0.98])
                place = self._random.permutation([rim, self._random.uniform()])
                hidden |= self._paste(picture, file, _PROP, place)
        picture.save(content := io.BytesIO(), "JPEG", quality=95)

        def mask() -> np.ndarray:
            return (np.asarray(_grab_cut(plain)) > 0 if subject is None else subject) & ~hidden

        return content.getvalue(), mask

    def _square(self, file: str, tilt: float = 0) -> Image.Image:
        image = self._sources.image(file)
        if tilt:  # and cropped to what lies inside at any tilt
            inside = min(image.size) / 2**0.5
            border = tuple(round((side - inside) / 2) for side in image.size)
            image = ImageOps.crop(image.rotate(tilt, Image.Resampling.BICUBIC), border)
        return ImageOps.fit(image, (SIDE, SIDE))

    def _paste(
        self,
        picture: Image.Image,
        file: str,
        sizes: tuple[float, float],
        place: np.ndarray,
        tilt: float = 0,
    ) -> np.ndarray:
        """Returns where it lies, as bool [h, w]."""
        side, thing = round(SIDE * self._random.uniform(*sizes)), self._cut_out(file)
        if tilt:
            thing = thing.rotate(tilt, Image.Resampling.BICUBIC, expand=True)
            thing = thing.crop(thing.getbbox())
        thing, mask = ImageOps.contain(thing, (side, side)), Image.new("L", picture.size)
        left, top = np.round(place * (SIDE - np.array(thing.size))).astype(int).tolist()
        picture.paste(thing, (left, top), thing)
        mask.paste(thing.getchannel("A"), (left, top))
        return np.asarray(mask) > 127

    def _subject_of(self, file: str) -> Image.Image:
        image = self._sources.image(file)
        outline = self._sources.outline(file)
        if outline is None:
            image = ImageOps.contain(image, (SIDE, SIDE))
            outline = _grab_cut(image)
        image.putalpha(outline.convert("L").filter(ImageFilter.GaussianBlur(0.7)))
        return image.crop(outline.getbbox())


def _grab_cut(image: Image.Image) -> Image.Image:
    """Starts from a rectangle, which also stands where the subject is not told from its ground."""
    width, height = image.size
    mask = np.full((height, width), cv2.GC_BGD, np.uint8)
    for inset, kind in ((0.02, cv2.GC_PR_BGD), (0.12, cv2.GC_PR_FGD), (0.47, cv2.GC_FGD)):
        top, left = round(inset * height), round(inset * width)
        mask[top:-top, left:-left] = kind
    rectangle = np.isin(mask, _FOREGROUND)
    cv2.setRNGSeed(0)
    models = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(np.asarray(image), mask, (0, 0, 0, 0), *models, 2, cv2.GC_INIT_WITH_MASK)
    found = np.isin(mask, _FOREGROUND)
    return Image.fromarray((found if found.mean() > 0.05 else rectangle).astype(np.uint8) * 255)
