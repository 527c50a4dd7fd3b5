"""The time and memory of a repair, from the command line and with nothing compiled.

python -m benchmarks.repair.cost SUITE PHOTOS.zip WORKDIR [COUNT]

The photos are repeated up to COUNT, which is 2,000.
"""

import itertools
import sys
import tempfile
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from benchmarks.commands import launched


def main(suite: str, photos: str, workdir: str, count: str = "2000") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        with ZipFile(photos) as source, ZipFile(Path(scratch, "photos.zip"), "w") as repeated:
            names = itertools.cycle(np.random.default_rng(0).permutation(source.namelist()))
            for number, name in zip(range(int(count)), names, strict=False):
                repeated.writestr(str(Path(name).with_stem(str(number))), source.read(name))
        settings = {"suite": suite, "data.path": repeated.filename, "retest_seeds": 0}
        print(launched("repair", Path(workdir), settings, Path(scratch)))


if __name__ == "__main__":
    main(*sys.argv[1:])
