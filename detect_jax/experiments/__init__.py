"""One short function per kind of config."""
