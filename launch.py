"""python launch.py --config=configs/detect.py --workdir=out --config.KEY=VALUE ..."""

import sys

from detect_jax.cli import main

if __name__ == "__main__":
    sys.exit(main())
