"""Config sections that experiments share, and the objects that they describe."""
