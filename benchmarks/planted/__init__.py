"""Cues that are drawn into images, and the subjects and networks that they are planted in."""
