r"""Chooses real photos with a shortcut in them, and trains the README's model on them.

git clone https://github.com/alexeygrigorev/clothing-dataset-small clothes
python launch.py --config=configs/example.py --workdir=example --config.clothes=clothes
"""

from ml_collections import ConfigDict

import detect_jax as dj


def get_config() -> ConfigDict:
    return dj.default_config("example")
