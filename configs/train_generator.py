r"""Trains StyleGAN2 on your images. Set generator.path to fine-tune a checkpoint.

python launch.py --config=configs/train_generator.py --workdir=gan \
  --config.data.path=images/ --config.network.resolution=64
"""

from ml_collections import ConfigDict

import detect_jax as dj


def get_config() -> ConfigDict:
    return dj.default_config("train_generator")
