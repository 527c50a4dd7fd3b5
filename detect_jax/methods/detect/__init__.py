"""DETECT."""
