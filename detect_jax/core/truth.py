"""Where the labelled things are in one photo, and where that photo lies in a model's input."""

from typing import NamedTuple

import numpy as np

BACKGROUND, IGNORED = 0, -1  # in a mask


class Truth(NamedTuple):
    boxes: np.ndarray  # [m, 4]: left, top, right and bottom, as shares of the photo
    classes: np.ndarray  # [m], as the model numbers them
    crowd: np.ndarray  # bool [m]: a region in which a box is neither right nor wrong
    mask: np.ndarray  # int16 [h, w]: a class's number plus one, BACKGROUND or IGNORED
    main: int  # the class that covers most of it, or -1 if it has none

    def mirrored(self) -> "Truth":
        boxes = self.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (1, 0, 1, 0)
        return self._replace(boxes=boxes, mask=self.mask[:, ::-1])


class Placement(NamedTuple):
    """Of a picture in a frame, after a crop or between bars. Both are x and y, as shares."""

    corner: tuple[float, float] = (0.0, 0.0)
    extent: tuple[float, float] = (1.0, 1.0)

    def framed(self, boxes: np.ndarray) -> np.ndarray:
        """[m, 4] from shares of the picture to shares of the frame."""
        return boxes * np.tile(self.extent, 2) + np.tile(self.corner, 2)

    def unframed(self, boxes: np.ndarray) -> np.ndarray:
        return (boxes - np.tile(self.corner, 2)) / np.tile(self.extent, 2)

    def inverse(self) -> "Placement":
        left, top, right, bottom = self.unframed(np.array([0.0, 0.0, 1.0, 1.0])).tolist()
        return Placement((left, top), (right - left, bottom - top))

    def sampled(self, mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        """The picture's mask [h, w] on a grid of `size` over the frame. The rest is IGNORED."""
        rows, columns = (
            np.floor(((np.arange(cells) + 0.5) / cells - start) / extent * side).astype(int)
            for cells, start, extent, side in zip(
                size, self.corner[::-1], self.extent[::-1], mask.shape, strict=True
            )
        )
        padded = np.pad(mask, 1, constant_values=IGNORED)
        return padded[np.ix_(rows.clip(-1, len(mask)) + 1, columns.clip(-1, mask.shape[1]) + 1)]


def visible_share(boxes: np.ndarray) -> np.ndarray:
    """[m]: how much of each box [m, 4] lies in the unit square."""
    areas = [(each[:, 2:] - each[:, :2]).prod(axis=1) for each in (boxes.clip(0, 1), boxes)]
    return areas[0] / np.maximum(areas[1], 1e-12)
