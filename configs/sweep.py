r"""DETECT over a grid, with one comparison table. It takes every setting of detect.py too.

python launch.py --config=configs/sweep.py --workdir=sweep \
  --config.generator.path=G.pkl --config.judge.model=J.onnx \
  --config.grid.models=old.onnx,new.onnx --config.grid.targets=15,20
"""

from ml_collections import ConfigDict

import detect_jax as dj


def get_config() -> ConfigDict:
    return dj.default_config("sweep")
