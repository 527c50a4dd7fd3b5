"""Repairs a model with a suite's labelled cases (DETECT, 4.4 and 5.4)."""
