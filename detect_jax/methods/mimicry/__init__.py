"""Mimicry."""
