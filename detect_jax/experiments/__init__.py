"""One module for each kind of config, with `defaults`, `run` and `closing_lines`."""
