"""Edit spaces, each with its network, reader and renderers."""
