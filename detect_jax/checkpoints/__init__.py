"""Weight readers and our own Orbax format. No reader runs anything from a file."""
