r"""Fine-tunes a run's model on its counterfactuals. The defaults are the paper's recipe.

python launch.py --config=configs/repair.py --workdir=repair \
  --config.suite=out --config.data.path=train --config.test.path=test
"""

from ml_collections import ConfigDict

import detect_jax as dj


def get_config() -> ConfigDict:
    return dj.default_config("repair")
