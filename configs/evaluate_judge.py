r"""Measures a judge against given answers: agreement, cost and time.

python launch.py --config=configs/evaluate_judge.py --workdir=judges --config.labels=answers.csv \
  --config.judge.kind=siglip --config.judge.task=eyeglasses
"""

from ml_collections import ConfigDict

import detect_jax as dj


def get_config() -> ConfigDict:
    return dj.default_config("evaluate_judge")
