r"""Which inputs to label. Fill in to_label.csv and run again for faults, accuracy and retraining.

python launch.py --config=configs/selection.py --workdir=out \
  --config.system.model=M.onnx --config.pool.path=images --config.budget=100

With no options it runs on the bundled weights.
"""

from ml_collections import ConfigDict

import detect_jax as dj


def get_config() -> ConfigDict:
    return dj.default_config("selection")
