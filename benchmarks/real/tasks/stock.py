"""Writes real photos for two stock models, as a user would hold them.

python -m benchmarks.real.tasks.stock DATA FOLDER

`pets/` has COCO boxes of cats and dogs. `clothes/` has a folder for two of ImageNet's classes: one
by a synonym, and one by its WordNet id.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.real.sources import Sources
from detect_jax.data.annotation_writers import Item, write_annotated
from detect_jax.data.annotations import Objects
from detect_jax.data.shapes import Drawing

_EACH, _SPECIES = 120, ("cat", "dog")
_CLOTHES = {"t-shirt": "tee shirt", "pants": "n03594734"}


def _pet(sources: Sources, file: str, species: int) -> Item | None:
    image, outline = sources.image(file), sources.outline(file)
    if outline is None or (corners := outline.getbbox()) is None:
        return None
    box = np.array([corners]) / np.tile(image.size, 2)
    objects = Objects(box, np.array([species]), np.zeros(1, bool))
    return (
        Path(file).stem,
        np.asarray(image),
        objects,
        Drawing(objects, [()]).painted(image.size[::-1]),
    )


def main(data: str, folder: str) -> None:
    sources, random = Sources(Path(data)), np.random.default_rng(0)

    def some(name: str, column: str, value: str) -> list[str]:
        files = [row["source_file"] for row in sources.rows(name) if row[column] == value]
        return random.permutation(files)[:_EACH].tolist()

    pets = (
        _pet(sources, x, n)
        for n, kind in enumerate(_SPECIES)
        for x in some("pets", "species", kind)
    )
    write_annotated(Path(folder, "pets"), "coco", _SPECIES, filter(None, pets))
    for label, name in _CLOTHES.items():
        (place := Path(folder, "clothes", name)).mkdir(parents=True, exist_ok=True)
        for file in some("clothing", "label", label):
            sources.image(file).save(place / Path(file).name, quality=95)


if __name__ == "__main__":
    main(*sys.argv[1:])
