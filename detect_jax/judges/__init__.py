"""Judges decide whether a change mattered to the task, and label images."""
