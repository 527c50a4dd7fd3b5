"""Late imports of the heavy libraries that only some features need."""

import importlib
from types import ModuleType

from detect_jax.core.errors import InputError, first_line


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Imports `module`, or says which extra brings it for `purpose`, such as "A PyTorch model"."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module} ({first_line(error)}). In the checkout, run "
            f'pip install ".[{extra}]".'
        ) from error
