r"""Finds a planted shortcut, offline, with weights that ship in the package.

python launch.py --config=configs/demo.py --workdir=out
"""

from ml_collections import ConfigDict

import detect_jax as dj


def get_config() -> ConfigDict:
    return dj.default_config("demo")
