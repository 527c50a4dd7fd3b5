r"""DLFuzz on your images and model. docs/generators.md lists the settings.

python launch.py --config=configs/dlfuzz.py --workdir=out \
  --config.system.model=classifier --config.data.path=test/
"""

from ml_collections import ConfigDict

import detect_jax as dj


def get_config() -> ConfigDict:
    return dj.default_config("dlfuzz")
