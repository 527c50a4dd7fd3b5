r"""Trains a classifier. Set classifier.path to fine-tune one, whole or head only.

python launch.py --config=configs/train_classifier.py --workdir=model \
  --config.data.path=images/ --config.network.size=64
"""

from ml_collections import ConfigDict

import detect_jax as dj


def get_config() -> ConfigDict:
    return dj.default_config("train_classifier")
