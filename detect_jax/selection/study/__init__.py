"""Compares the selection metrics across objectives, modalities and shifts."""
