r"""Ranks the 15 selection metrics on four modalities and five shifts.

python launch.py --config=configs/selection_study.py --workdir=study --config.data.path=data
"""

from ml_collections import ConfigDict

import detect_jax as dj


def get_config() -> ConfigDict:
    return dj.default_config("selection_study")
