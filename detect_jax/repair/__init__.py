"""Repairs a model with the cases that DETECT found (paper, 4.4 and 5.4)."""
