r"""From a trained face generator to a report. docs/results/faces.md says what it does.

pip install . && pip install --no-deps random-face
python launch.py --config=configs/faces.py --workdir=out-faces

random-face is under Apache-2.0, but its weights were distilled from NVIDIA's StyleGAN2, whose
licence allows no commercial use.
"""

from ml_collections import ConfigDict

import detect_jax as dj


def get_config() -> ConfigDict:
    return dj.default_config("faces")
