"""Makes a photo's pixels: the original, or its subject with a real scene and real objects."""

import functools
import io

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
        picture = self._square(photo.file)
        for cue, file in zip(self._trial.cues, photo.pasted, strict=False):
            if isinstance(cue.how, Scene):
                picture = self._square(file)
                self._paste(picture, photo.file, _SUBJECT, self._random.uniform(0.25, 0.75, 2))
            elif isinstance(cue.how, Prop) and file:
                # Along the rim, where it leaves the subject in sight.
                place = [self._random.choice([0.02, 0.98]), self._random.uniform()]
                self._paste(picture, file, _PROP, self._random.permutation(place))
        picture.save(content := io.BytesIO(), "JPEG", quality=95)
        return content.getvalue()

    def _square(self, file: str) -> Image.Image:
        return ImageOps.fit(self._sources.image(file), (SIDE, SIDE))

    def _paste(
        self, picture: Image.Image, file: str, sizes: tuple[float, float], place: np.ndarray
    ) -> None:
        side = round(SIDE * self._random.uniform(*sizes))
        thing = ImageOps.contain(self._cut_out(file), (side, side))
        left, top = np.round(place * (SIDE - np.array(thing.size))).astype(int).tolist()
        picture.paste(thing, (left, top), thing)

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
