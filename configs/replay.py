r"""Runs a stored suite against a new model, and exits with 1 over the failure limit.

python launch.py --config=configs/replay.py --workdir=out2 \
  --config.suite=out --config.system.model=M2.onnx
"""

from ml_collections import ConfigDict

import detect_jax as dj


def get_config() -> ConfigDict:
    return dj.default_config("replay")
