r"""Exports a run's cases for people to check, and rebuilds its report from their corrections.

python launch.py --config=configs/review.py --workdir=out
python launch.py --config=configs/review.py --workdir=out --config.verdicts=out/review.csv
"""

from ml_collections import ConfigDict

import detect_jax as dj


def get_config() -> ConfigDict:
    return dj.default_config("review")
